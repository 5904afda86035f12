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
		"oldest first": {
			servers: []string{"s"},
			claims:  []string{"a", "b " + old},
			want:    "b: s; a: 1 match: 1 reserved",
		},
		"the more specific of equals first": {
			servers: []string{"s " + gpu, "t"},
			claims:  []string{"a", "b " + wantsGPU},
			want:    "b: s; a: t",
		},
		"one that fits nothing blocks none": {
			servers: []string{"s"},
			claims:  []string{"a " + wantsGPU + ", " + old, "b"},
			want:    "a: 0 match: no server has the labels of serverSelector; b: s",
		},
		"a running or unknown host": {
			servers: []string{"s status: {powerState: 'On'}", "t status: {state: Initial}"},
			claims:  []string{"a"},
			want:    "a: 2 match: 1 powered on, 1 not ready",
		},
		"kept for namespaces": {
			servers: []string{"s metadata: {annotations: {berth.dev/claim-namespaces: 'x, ns'}}"},
			claims:  []string{"a metadata: {namespace: aa}", "b"},
			want:    "b: s",
		},
		"an equal toleration": {
			servers: []string{"s " + taint},
			claims:  []string{"a " + tolerates("key: k, value: w"), "b " + tolerates("key: k, value: v")},
			want:    "b: s",
		},
		"no wildcard toleration": {
			servers: []string{"s " + taint},
			claims:  []string{"a " + tolerates("operator: Exists")},
			want:    "a: 1 match: 1 tainted",
		},
		"a toleration of another effect": {
			servers: []string{"s " + taint},
			claims:  []string{"a " + tolerates("key: k, operator: Exists, effect: Evict")},
			want:    "a: 1 match: 1 tainted",
		},
		"Evict keeps nobody away": {
			servers: []string{"s spec: {taints: [{key: k, effect: Evict}]}"},
			claims:  []string{"a"},
			want:    "a: s",
		},
		"servers that are not to be had": {
			servers: []string{"s status: {state: Error}", "t spec: {unclaimable: true}", "u status: {restored: {}}"},
			claims:  []string{"a"},
			want:    "a: 3 match: 1 not yet erased, 1 cordoned, 1 held after a restore",
		},
		"an invalid selector": {
			servers: []string{"s"},
			claims:  []string{"a spec: {serverSelector: {matchExpressions: [{key: k, operator: Near}]}}", "b"},
			want:    "make a new claim; b: s",
		},
		"a live intent is kept": {
			servers: []string{"s", "t"},
			claims:  []string{"a " + intends("t@5"), "b " + old},
			want:    "b: s; a: t",
		},
		"a dead intent is replaced": {
			servers: []string{"s", "t"},
			claims:  []string{"a " + intends("t@4")},
			want:    "a: s",
		},
		"a reservation is finished": {
			servers: []string{"s", "t " + reservedFor("a", "uid-a")},
			claims:  []string{"a " + intends("t@4")},
			want:    "a: t",
		},
		"a namesake's server is not taken": {
			servers: []string{"s " + reservedFor("a", "uid-old")},
			claims:  []string{"a"},
			want:    "a: 1 match: 1 reserved",
		},
		"one server is given back first": {
			servers: []string{"s", "t " + reservedFor("a", "uid-a")},
			claims:  []string{"a spec: {serverRef: {name: s}}"},
			want:    "must be given back first",
		},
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
				defaults := &metalv1.ServerClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", CreationTimestamp: created}}
				claims = append(claims, parse(t, defaults, description))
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
