package ownership

import (
	"cmp"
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

type onePeer Index

func (p onePeer) AreHeard() bool { return p["unheard"] == nil }

func (p onePeer) Users(name string) (sites [][]string) {
	for _, claim := range p[name] {
		sites = append(sites, UsersOf(claim))
	}
	return sites
}

func TestWhatHoldsANameFromTheNamespaceB(t *testing.T) {
	for name, test := range map[string]struct {
		claims                 []string
		atPeer                 string
		zone, zoneAllows, name string
		want                   string
	}{
		"a free name":                {claims: []string{"web.z a serving"}, name: "other.z"},
		"a host":                     {claims: []string{"web.z a serving"}, name: "web.z", want: "web.z"},
		"its challenge":              {claims: []string{"web.z a serving"}, name: "_acme-challenge.web.z", want: "web.z"},
		"an account's challenge":     {claims: []string{"web.z a serving"}, name: "_abc._acme-challenge.web.z", want: "web.z"},
		"its target name":            {claims: []string{"web.z a serving"}, name: "localtargets-web.z", want: "web.z"},
		"the wildcard below it":      {claims: []string{"web.z a serving"}, name: "*.web.z", want: "web.z"},
		"a name below a host":        {claims: []string{"web.z a serving"}, name: "api.web.z"},
		"a name under a wildcard":    {claims: []string{"*.apps.z a serving"}, name: "x.y.apps.z", want: "*.apps.z"},
		"the wildcard's challenge":   {claims: []string{"*.apps.z a serving"}, name: "_acme-challenge.apps.z", want: "apps.z"},
		"a challenge above a host":   {claims: []string{"web.z a serving"}, name: "_acme-challenge.z", want: "web.z"},
		"a younger host below":       {claims: []string{"web.z b serving", "x.web.z a serving"}, name: "_acme-challenge.web.z"},
		"an older host below":        {claims: []string{"x.web.z a serving", "web.z b serving"}, name: "_acme-challenge.web.z", want: "x.web.z"},
		"served before a wildcard":   {claims: []string{"*.z a serving", "web.z b serving"}, name: "web.z"},
		"new under a wildcard":       {claims: []string{"x.apps.z b new", "*.apps.z a serving"}, name: "x.apps.z", want: "*.apps.z"},
		"new under the zone's":       {claims: []string{"*.z a serving", "web.z b new"}, name: "web.z"},
		"which the zone allows":      {claims: []string{"*.z a serving", "web.z b new"}, zoneAllows: "a", name: "web.z", want: "*.z"},
		"a record under the zone's":  {claims: []string{"*.z a serving", "web.z b static"}, name: "web.z", want: "*.z"},
		"a wildcard above the zone":  {claims: []string{"*.z a new"}, zone: "sub.z", name: "web.sub.z"},
		"a peer's host":              {atPeer: "web.z a serving", name: "_acme-challenge.web.z", want: "web.z"},
		"a peer's wildcard":          {claims: []string{"x.apps.z b new"}, atPeer: "*.apps.z a serving", name: "x.apps.z", want: "*.apps.z"},
		"a peer's, of the zone":      {claims: []string{"web.z b new"}, atPeer: "*.z a serving", name: "web.z"},
		"its own at the peer":        {atPeer: "web.z b serving", name: "web.z"},
		"and wanted by another here": {claims: []string{"web.z a new", "web.z b new"}, atPeer: "web.z b serving", name: "web.z"},
		"allowed at the peer":        {atPeer: "web.z a serving *", name: "web.z"},
		"served here already":        {claims: []string{"web.z b serving"}, atPeer: "web.z a serving", name: "web.z"},
		"a peer that is unheard":     {claims: []string{"web.z b new"}, atPeer: "unheard a new", name: "web.z", want: "web.z"},
		"which drops no record":      {claims: []string{"web.z b static"}, atPeer: "unheard a new", name: "web.z"},
		"an older Gslb that is new":  {claims: []string{"web.z b new", "web.z a static"}, name: "web.z", want: "web.z"},
		"an older record":            {claims: []string{"web.z b static", "web.z a serving"}, name: "web.z", want: "web.z"},
		"the older of two records":   {claims: []string{"web.z b static", "web.z a static"}, name: "web.z"},
		"the holder allows it":       {claims: []string{"*.apps.z a serving c,b"}, name: "x.apps.z"},
		"the holder allows another":  {claims: []string{"*.apps.z a serving c"}, name: "x.apps.z", want: "*.apps.z"},
		"the zone allows it":         {claims: []string{"web.z a serving"}, zoneAllows: "b", name: "_acme-challenge.web.z"},
	} {
		zone := &metav1.ObjectMeta{Annotations: map[string]string{api.AllowedNamespacesAnnotation: test.zoneAllows}}
		rules := Rules{Names: indexOf(test.claims), Zone: zone, ZoneName: cmp.Or(test.zone, "z")}
		if test.atPeer != "" {
			rules.Peers = onePeer(indexOf([]string{test.atPeer}))
		}
		if got := rules.HeldByOther(test.name, "b"); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
