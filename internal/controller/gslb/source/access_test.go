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

func TestARouteToAServiceOfAnotherNamespace(t *testing.T) {
	const route = `
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: web}
spec: {hostnames: [web.z.test], parentRefs: [{name: edge, namespace: infra}], rules: [{backendRefs: [{name: api, namespace: blog}]}]}`
	for name, test := range map[string]struct {
		annotations, from, to string
		want                  bool
	}{
		"a grant for another namespace": {"", "kind: HTTPRoute, namespace: news", "name: api", false},
		"a grant for another kind":      {"", "kind: GRPCRoute, namespace: shop", "name: api", false},
		"a grant for another Service":   {"", "kind: HTTPRoute, namespace: shop", "name: admin", false},
		"a grant for this Service":      {"", "kind: HTTPRoute, namespace: shop", "name: api", true},
		"a grant for every Service":     {"", "kind: HTTPRoute, namespace: shop", "", true},
		"the annotation":                {"berth.dev/allowed-namespaces: shop", "kind: HTTPRoute, namespace: news", "", true},
	} {
		objects := sourcetest.NewCluster(t, gslb("", "resourceRef: {kind: HTTPRoute, name: web}", ""), route, gateway,
			"{apiVersion: v1, kind: Service, metadata: {name: api, namespace: blog, annotations: {"+test.annotations+"}}}",
			"{apiVersion: gateway.networking.k8s.io/v1beta1, kind: ReferenceGrant, metadata: {name: grant, namespace: blog}, "+
				"spec: {from: [{group: gateway.networking.k8s.io, "+test.from+"}], to: [{group: '', kind: Service, "+test.to+"}]}}",
		).Snapshot()
		observed, err := source.Observe(objects, source.AllGslbs(objects)[0], nil)
		if err != nil {
			t.Fatal(err)
		}
		if got := len(observed.Hosts[0].Services) > 0; got != test.want {
			t.Errorf("%s: the Service is read: %t", name, got)
		}
	}
}
