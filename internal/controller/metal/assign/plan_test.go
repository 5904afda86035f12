package assign

import (
	"cmp"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
)

// parse reads "NAME FIELDS" over the defaults in the object.
func parse[T metav1.Object](t *testing.T, object T, description string) T {
	name, fields, _ := strings.Cut(description, " ")
	if err := yaml.UnmarshalStrict([]byte("{"+fields+"}"), object); err != nil {
		t.Fatal(err)
	}
	object.SetName(name)
	object.SetUID(types.UID("uid-" + name))
	return object
}

func TestPlan(t *testing.T) {
	const (
		gpu      = "metadata: {labels: {gpu: big}}"
		wantsGPU = "spec: {serverSelector: {matchLabels: {gpu: big}}}"
		old      = "metadata: {creationTimestamp: '2001-01-01T00:00:00Z'}"
		taint    = "spec: {taints: [{key: k, value: v}]}"
	)
	intends := func(intent string) string {
		return "metadata: {annotations: {" + IntentAnnotation + ": " + intent + "}}"
	}
	reservedFor := func(name, uid string) string {
		return "spec: {serverClaimRef: {namespace: ns, name: " + name + ", uid: '" + uid + "'}}"
	}
	tolerates := func(toleration string) string { return "spec: {tolerations: [{" + toleration + "}]}" }

	for name, c := range map[string]struct {
		servers, claims []string
		want            string
	}{
		"oldest first":                      {[]string{"s"}, []string{"a", "b " + old}, "b: s; a: 1 match: 1 reserved"},
		"the choosier of equals first":      {[]string{"s " + gpu, "t"}, []string{"a", "b " + wantsGPU}, "b: s; a: t"},
		"one that fits nothing blocks none": {[]string{"s"}, []string{"a " + wantsGPU + ", " + old, "b"}, "a: 0 match: no server has the labels of serverSelector; b: s"},
		"a running or unknown host":         {[]string{"s status: {powerState: 'On'}", "t status: {state: Initial}"}, []string{"a"}, "a: 2 match: 1 powered on, 1 not ready"},
		"kept for namespaces":               {[]string{"s metadata: {annotations: {berth.dev/claim-namespaces: 'x, ns'}}"}, []string{"a metadata: {namespace: aa}", "b"}, "b: s"},
		"an equal toleration":               {[]string{"s " + taint}, []string{"a " + tolerates("key: k, value: w"), "b " + tolerates("key: k, value: v")}, "b: s"},
		"no wildcard toleration":            {[]string{"s " + taint}, []string{"a " + tolerates("operator: Exists")}, "a: 1 match: 1 tainted"},
		"a toleration of another effect":    {[]string{"s " + taint}, []string{"a " + tolerates("key: k, operator: Exists, effect: Evict")}, "a: 1 match: 1 tainted"},
		"Evict keeps nobody away":           {[]string{"s spec: {taints: [{key: k, effect: Evict}]}"}, []string{"a"}, "a: s"},
		"an invalid selector":               {[]string{"s"}, []string{"a spec: {serverSelector: {matchExpressions: [{key: k, operator: Near}]}}", "b"}, "make a new claim; b: s"},
		"a live intent is kept":             {[]string{"s", "t"}, []string{"a " + intends("t@5"), "b " + old}, "b: s; a: t"},
		"a dead intent is replaced":         {[]string{"s", "t"}, []string{"a " + intends("t@4")}, "a: s"},
		"a reservation is finished":         {[]string{"s", "t " + reservedFor("a", "uid-a")}, []string{"a " + intends("t@4")}, "a: t"},
		"a namesake's server is not taken":  {[]string{"s " + reservedFor("a", "uid-old")}, []string{"a"}, "a: 1 match: 1 reserved"},
		"one server is given back first":    {[]string{"s", "t " + reservedFor("a", "uid-a")}, []string{"a spec: {serverRef: {name: s}}"}, "must be given back first"},
	} {
		t.Run(name, func(t *testing.T) {
			servers := map[string]*metalv1.Server{}
			for _, description := range c.servers {
				server := parse(t, &metalv1.Server{
					ObjectMeta: metav1.ObjectMeta{ResourceVersion: "5"},
					Status:     metalv1.ServerStatus{State: metalv1.ServerAvailable, PowerState: "Off"},
				}, description)
				servers[server.Name] = server
			}
			var claims []*metalv1.ServerClaim
			for _, description := range c.claims {
				created := metav1.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
				claims = append(claims, parse(t, &metalv1.ServerClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", CreationTimestamp: created}}, description))
			}
			var steps []string
			for _, step := range Plan(servers, claims) {
				steps = append(steps, step.Claim.Name+": "+cmp.Or(step.Server, &metalv1.Server{}).Name+step.Wait.Message)
			}
			if got := strings.Join(steps, "; "); !strings.HasSuffix(got, c.want) {
				t.Errorf("got %q, want it to end in %q", got, c.want)
			}
		})
	}
}
