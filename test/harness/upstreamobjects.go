package harness

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/simulator"
	"berth.dev/berth/internal/runtime/kube"
)

// Rack is a simulated BMC with five hosts. The first four run.
type Rack struct {
	simulator.Served

	// Servers names them: one held by the claim web, one in discovery, one retained, one held by a claim that is gone, and a free one.
	Servers []string
	before  string
}

func (r Rack) power() string {
	var hosts []string
	for _, machine := range r.State().Machines {
		hosts = append(hosts, fmt.Sprint(machine.Power, machine.History))
	}
	return strings.Join(hosts, "; ")
}

// identity returns the fields by which a Server names a host.
func (r Rack) identity(t testing.TB, host int) string {
	t.Helper()
	var resource struct {
		UUID    string
		Members []map[string]string
	}
	get := func(uri string) {
		request, response := httptest.NewRequestWithContext(t.Context(), http.MethodGet, uri, nil), httptest.NewRecorder()
		request.SetBasicAuth("u", "p")
		r.ServeHTTP(response, request)
		Must(t, json.Unmarshal(response.Body.Bytes(), &resource))
	}
	get("/redfish/v1/Systems")
	uri := resource.Members[host]["@odata.id"]
	get(uri)
	return fmt.Sprintf("systemUUID: %s, systemURI: %s", strings.ToLower(resource.UUID), uri)
}

// Untouched fails if any host has been started, stopped or reset.
func (r Rack) Untouched() error {
	if now := r.power(); now != r.before {
		return fmt.Errorf("the hosts were %s, and are %s", r.before, now)
	}
	return nil
}

// UpstreamRack writes the objects that metal-operator keeps for a Rack, which has the namespace's name.
func (h *Hub) UpstreamRack(t testing.TB, namespace string) Rack {
	t.Helper()
	fleet := simulator.Fleet{Options: simulator.Options{Name: namespace, Username: "u", Password: "p", Systems: 5}, Count: 1}
	served, err := fleet.Serve(t.Context())
	Must(t, err)
	r, bmc := Rack{Served: served[0]}, served[0].Object.DeepCopy()
	for i := range 4 {
		r.PressPower(i)
	}
	r.before = r.power()
	Must(t, h.Client.Create(t.Context(), fleet.Secret()), h.Client.Create(t.Context(), bmc))
	Must(t, kube.UpdateStatus(t.Context(), h.Client, bmc, func() { bmc.Status.State = "Enabled" }))
	apply := func(format string, args ...any) client.Object {
		t.Helper()
		text := "apiVersion: metal.ironcore.dev/v1alpha1\n" + fmt.Sprintf(format, args...)
		applied, err := h.Apply(t.Context(), namespace, text, client.FieldOwner("manager"))
		Must(t, err)
		return applied[0]
	}
	ownedBy := func(kind string, owner client.Object) string {
		return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s, controller: true, blockOwnerDeletion: true}]",
			metalv1.GroupVersion, kind, owner.GetName(), owner.GetUID())
	}
	var servers []client.Object
	for i, host := range []struct{ spec, state, power string }{
		{"serverClaimRef: {namespace: $NS, name: web}, bootConfigurationRef: {namespace: $NS, name: web}", "Reserved", "On"},
		{"bootConfigurationRef: {namespace: $NS, name: probe}", "Discovery", "On"},
		{"serverClaimRef: {namespace: $NS, name: former}, reclaimPolicy: Retain", "Released", "On"},
		{"serverClaimRef: {namespace: $NS, name: gone}", "Reserved", "On"},
		{"", "Available", "Off"},
	} {
		r.Servers = append(r.Servers, fmt.Sprintf("%s-system-%d", bmc.Name, i))
		servers = append(servers, apply(`kind: Server
metadata: {name: %s, labels: {rack: %s}, finalizers: [metal.ironcore.dev/server], %s}
spec: {%s, bmcRef: {name: %s}, %s}
status: {state: %s, powerState: %q}`, r.Servers[i], namespace, ownedBy("BMC", bmc), r.identity(t, i), bmc.Name,
			strings.ReplaceAll(host.spec, "$NS", namespace), host.state, host.power))
	}
	claim := apply(`kind: ServerClaim
metadata: {name: web, finalizers: [metal.ironcore.dev/serverclaim]}
spec: {power: "On", image: os, serverSelector: {matchLabels: {rack: %s}}, serverRef: {name: %s}}
status: {phase: Bound}`, namespace, r.Servers[0])
	const boot = "kind: ServerBootConfiguration\nmetadata: {name: %s, %s}\nspec: {image: os, serverRef: {name: %s}}\nstatus: {state: Ready}"
	apply(boot, "web", ownedBy("ServerClaim", claim), r.Servers[0])
	apply(boot, "probe", "annotations: {metal.ironcore.dev/type: Internal}, "+ownedBy("Server", servers[1]), r.Servers[1])
	return r
}

// UpstreamPlacement writes what OCM's scheduler keeps for the Placement web. Of the clusters NAMESPACE-a to -d, it has c and d,
// which no new decision would choose.
func (h *Hub) UpstreamPlacement(t testing.TB, namespace string) {
	t.Helper()
	apply := func(format string, args ...any) client.Object {
		t.Helper()
		text := "apiVersion: cluster.open-cluster-management.io/" + strings.ReplaceAll(fmt.Sprintf(format, args...), "$NS", namespace)
		applied, err := h.Apply(t.Context(), namespace, text, client.FieldOwner("placement"))
		Must(t, err)
		return applied[0]
	}
	const since = `status: "True", message: "", lastTransitionTime: "2026-01-02T03:04:05Z"`
	for _, name := range "abcd" {
		apply(`v1
kind: ManagedCluster
metadata:
  name: $NS-%c
  labels: {cluster.open-cluster-management.io/clusterset: $NS, zone: %q}
  finalizers: [cluster.open-cluster-management.io/resource-cleanup]
spec: {hubAcceptsClient: true}
status:
  conditions:
    - {type: HubAcceptedManagedCluster, reason: HubClusterAdminAccepted, %[3]s}
    - {type: ManagedClusterConditionAvailable, reason: ManagedClusterAvailable, %[3]s}`, name, fmt.Sprint(name >= 'c'), since)
	}
	apply("v1beta2\nkind: ManagedClusterSet\nmetadata: {name: $NS}\nspec: {}")
	apply("v1beta2\nkind: ManagedClusterSetBinding\nmetadata: {name: $NS}\nspec: {clusterSet: $NS}")
	placement := apply(`v1beta1
kind: Placement
metadata: {name: web}
spec: {numberOfClusters: 2}
status:
  numberOfSelectedClusters: 2
  decisionGroups: [{decisionGroupIndex: 0, decisionGroupName: "", clusterCount: 2, decisions: [web-decision-1]}]
  conditions: [{type: PlacementSatisfied, reason: AllDecisionsScheduled, %s}]`, since)
	apply(`v1beta1
kind: PlacementDecision
metadata:
  name: web-decision-1
  labels: {cluster.open-cluster-management.io/placement: web, cluster.open-cluster-management.io/decision-group-index: "0",
  cluster.open-cluster-management.io/decision-group-name: ""}
  ownerReferences: [{apiVersion: cluster.open-cluster-management.io/v1beta1, kind: Placement, name: web, uid: %s, controller: true}]
status: {decisions: [{clusterName: $NS-c, reason: ""}, {clusterName: $NS-d, reason: ""}]}`, placement.GetUID())
}
