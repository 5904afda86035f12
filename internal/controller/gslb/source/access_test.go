package source_test

import (
	"fmt"
	"testing"

	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/gslb/source/sourcetest"
)

func TestAccessToAServiceOfAnotherNamespace(t *testing.T) {
	const (
		inUse   = "source: {kind: Service, namespace: infra, name: lb}"
		allows  = "berth.dev/allowed-namespaces: shop"
		refuses = "berth.dev/allowed-namespaces: blog"
	)
	for name, test := range map[string]struct {
		status, annotations string
		// want says whether it is read, and then whether that is recorded as granted.
		want string
	}{
		"not allowed":                      {"", "", "false false"},
		"allowed":                          {"", allows, "true true"},
		"in use since an earlier release":  {inUse, "", "true false"},
		"and now allowed":                  {inUse, allows, "true true"},
		"and now refused":                  {inUse, refuses, "false false"},
		"allowed once, and not any longer": {inUse + ", accessGranted: true", "", "false true"},
	} {
		objects := sourcetest.NewCluster(t,
			gslb("k8gb.io/hostname: lb.z.test", "resourceRef: {kind: Service, namespace: infra, name: lb}", test.status),
			"{apiVersion: v1, kind: Service, spec: {type: LoadBalancer}, "+
				"metadata: {name: lb, namespace: infra, annotations: {"+test.annotations+"}}}",
		).Snapshot()
		observed, err := source.Observe(objects, source.AllGslbs(objects)[0], nil)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(observed.Source != nil, observed.AccessGranted); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
