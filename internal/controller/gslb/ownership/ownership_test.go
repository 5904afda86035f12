package ownership

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/api"
)

// indexOf reads claims as "NAME NAMESPACE STANDING [ALLOWED]", the oldest first.
func indexOf(claims []string) Index {
	standings := map[string]Standing{"serving": Serving, "static": Static, "new": New}
	x := Index{}
	for age, text := range claims {
		fields := append(strings.Fields(text), "")
		object := &metav1.ObjectMeta{
			Namespace:         fields[1],
			CreationTimestamp: metav1.NewTime(time.Unix(int64(age), 0)),
			Annotations:       map[string]string{api.AllowedNamespacesAnnotation: fields[3]},
		}
		x[fields[0]] = append(x[fields[0]], Claim{Object: object, Standing: standings[fields[2]]})
	}
	return x
}

func TestWhatHoldsANameFromTheNamespaceB(t *testing.T) {
	for name, test := range map[string]struct {
		claims           []string
		zoneAllows, name string
		want             string
	}{
		"a free name":               {claims: []string{"web.z a serving"}, name: "other.z"},
		"a host":                    {claims: []string{"web.z a serving"}, name: "web.z", want: "web.z"},
		"its challenge":             {claims: []string{"web.z a serving"}, name: "_acme-challenge.web.z", want: "web.z"},
		"an account's challenge":    {claims: []string{"web.z a serving"}, name: "_abc._acme-challenge.web.z", want: "web.z"},
		"its target name":           {claims: []string{"web.z a serving"}, name: "localtargets-web.z", want: "web.z"},
		"the wildcard below it":     {claims: []string{"web.z a serving"}, name: "*.web.z", want: "web.z"},
		"a name below a host":       {claims: []string{"web.z a serving"}, name: "api.web.z"},
		"a name under a wildcard":   {claims: []string{"*.apps.z a serving"}, name: "x.y.apps.z", want: "*.apps.z"},
		"the wildcard's challenge":  {claims: []string{"*.apps.z a serving"}, name: "_acme-challenge.apps.z", want: "apps.z"},
		"a challenge above a host":  {claims: []string{"web.z a serving"}, name: "_acme-challenge.z", want: "web.z"},
		"a younger host below":      {claims: []string{"web.z b serving", "x.web.z a serving"}, name: "_acme-challenge.web.z"},
		"an older host below":       {claims: []string{"x.web.z a serving", "web.z b serving"}, name: "_acme-challenge.web.z", want: "x.web.z"},
		"served before a wildcard":  {claims: []string{"*.z a serving", "web.z b serving"}, name: "web.z"},
		"new under a wildcard":      {claims: []string{"web.z b new", "*.z a serving"}, name: "web.z", want: "*.z"},
		"an older Gslb that is new": {claims: []string{"web.z b new", "web.z a static"}, name: "web.z", want: "web.z"},
		"an older record":           {claims: []string{"web.z b static", "web.z a serving"}, name: "web.z", want: "web.z"},
		"the older of two records":  {claims: []string{"web.z b static", "web.z a static"}, name: "web.z"},
		"the holder allows it":      {claims: []string{"*.apps.z a serving c,b"}, name: "x.apps.z"},
		"the holder allows another": {claims: []string{"*.apps.z a serving c"}, name: "x.apps.z", want: "*.apps.z"},
		"the zone allows it":        {claims: []string{"web.z a serving"}, zoneAllows: "b", name: "_acme-challenge.web.z"},
	} {
		zone := &metav1.ObjectMeta{Annotations: map[string]string{api.AllowedNamespacesAnnotation: test.zoneAllows}}
		if got := (Rules{Names: indexOf(test.claims), Zone: zone}).HeldByOther(test.name, "b"); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
