package assign

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
)

func TestOnlyAsManyServersAreErasedAsClaimsNeed(t *testing.T) {
	const (
		used    = " status: {usedBy: other}"
		erasing = " status: {usedBy: other, state: Erasing}"
		failed  = " status: {usedBy: other, conditions: [{type: DrivesErased, status: 'False', reason: EraseFailed}]}"
	)
	for name, c := range map[string]struct {
		servers, claims []string
		want            string
	}{
		"a clean server first":       {[]string{"s" + used, "t"}, []string{"a"}, "a gets t"},
		"its own data":               {[]string{"s status: {usedBy: ns}"}, []string{"a"}, "a gets s"},
		"one for each claim":         {[]string{"s" + used, "t" + used, "u" + used}, []string{"a", "b"}, "a erases s, b erases t"},
		"one that is under way":      {[]string{"s" + used, "t" + erasing}, []string{"a"}, ""},
		"which serves only one":      {[]string{"s" + used, "t" + erasing}, []string{"a", "b"}, "b erases s"},
		"and not one that is barred": {[]string{"s" + used, "t" + erasing + ", spec: {unclaimable: true}"}, []string{"a"}, "a erases s"},
		"its user's claim first":     {[]string{"s" + used}, []string{"a", "b metadata: {namespace: other}"}, "b gets s"},
		"by name":                    {[]string{"s" + used, "t" + used}, []string{"a spec: {serverRef: {name: t}}"}, "a erases t"},
		"not after a failure":        {[]string{"s" + failed}, []string{"a"}, ""},
		"not after a restore":        {[]string{"s status: {usedBy: (unknown)}"}, []string{"a"}, ""},
		"not one that runs":          {[]string{"s status: {usedBy: other, powerState: 'On'}"}, []string{"a"}, ""},
		"not one that is tainted":    {[]string{"s" + used + ", spec: {taints: [{key: k}]}"}, []string{"a"}, ""},
		"not one that is kept":       {[]string{"s" + used + ", metadata: {annotations: {berth.dev/claim-namespaces: x}}"}, []string{"a"}, ""},
		"an intent that its writer made up": {
			[]string{"s" + used + ", metadata: {resourceVersion: '7'}"}, []string{"a metadata: {annotations: {" + IntentAnnotation + ": s@7}}"}, "",
		},
		"turned off": {[]string{"s" + used + ", spec: {erasePolicy: Never}"}, []string{"a"}, "a gets s"},
	} {
		servers := map[string]*metalv1.Server{}
		for _, text := range c.servers {
			server := parse(t, &metalv1.Server{Status: metalv1.ServerStatus{State: metalv1.ServerAvailable, PowerState: "Off"}}, text)
			servers[server.Name] = server
		}
		var claims []*metalv1.ServerClaim
		for _, text := range c.claims {
			claims = append(claims, parse(t, &metalv1.ServerClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "ns"}}, text))
		}
		var got []string
		for _, step := range Plan(servers, claims) {
			if step.Server != nil {
				got = append(got, step.Claim.Name+" gets "+step.Server.Name)
			}
			if step.Erase != nil {
				got = append(got, step.Claim.Name+" erases "+step.Erase.Name)
			}
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
