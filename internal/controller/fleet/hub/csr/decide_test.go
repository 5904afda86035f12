package csr

import (
	"cmp"
	"crypto/ed25519"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/protocol"
)

// newRequest returns a request for a new key, and the name of the agent that berth join would derive from that key.
func newRequest(t *testing.T, agent string) (request *Request, agentOfKey string) {
	t.Helper()
	public, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	agentOfKey, err = protocol.AgentOf(public)
	if err != nil {
		t.Fatal(err)
	}
	request, err = protocol.Identity{Cluster: "paris", Agent: cmp.Or(agent, agentOfKey)}.NewRequest(key)
	if err != nil {
		t.Fatal(err)
	}
	return request, agentOfKey
}

func clusterWith(agent string) *clusterv1.ManagedCluster {
	return &clusterv1.ManagedCluster{
		ObjectMeta: metav1.ObjectMeta{Name: "paris", Annotations: map[string]string{api.AgentAnnotation: agent}},
		Spec:       clusterv1.ManagedClusterSpec{HubAcceptsClient: true},
	}
}

func TestDecide(t *testing.T) {
	const approved, denied = certificatesv1.CertificateApproved, certificatesv1.CertificateDenied
	first, agent := newRequest(t, "")
	newKey, _ := newRequest(t, agent)
	agentUser := protocol.Identity{Cluster: "paris", Agent: agent}.User()
	revoked := clusterWith(agent)
	revoked.Spec.HubAcceptsClient = false
	deleted := clusterWith(agent)
	deleted.DeletionTimestamp = &metav1.Time{}
	for _, c := range []struct {
		name    string
		request *Request
		user    string
		cluster *clusterv1.ManagedCluster
		want    certificatesv1.RequestConditionType
	}{
		{"a first request", first, protocol.BootstrapUser("paris"), clusterWith(agent), approved},
		{"a renewal", newKey, agentUser, clusterWith(agent), approved},
		{"a renewal where any agent is allowed", newKey, agentUser, clusterWith(api.AnyAgent), approved},
		{"a token with another key", newKey, protocol.BootstrapUser("paris"), clusterWith(agent), denied},
		{"another cluster's token", first, protocol.BootstrapUser("rome"), clusterWith(agent), denied},
		{"an agent that was replaced", newKey, agentUser, clusterWith("berth-next"), denied},
		{"a token where any agent is allowed", first, protocol.BootstrapUser("paris"), clusterWith(api.AnyAgent), denied},
		{"one agent in another's name", newKey, protocol.Identity{Cluster: "paris", Agent: "former"}.User(), clusterWith(agent), denied},
		{"a cluster with no agent", newKey, agentUser, clusterWith(""), denied},
		{"a cluster that is not accepted", newKey, agentUser, revoked, ""},
		{"a cluster that is being deleted", newKey, agentUser, deleted, ""},
	} {
		request := c.request.DeepCopy()
		request.Spec.Username = c.user
		if !needsDecision(request) {
			t.Errorf("%s: it is left to someone else", c.name)
		}
		var got certificatesv1.RequestConditionType
		if decide(request, c.cluster, time.Now()) {
			got = protocol.Decision(request).Type
		}
		if got != c.want || needsDecision(request) != (got == "") {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestRequestsOfPeopleAndAddOnsAreLeftAlone(t *testing.T) {
	request, _ := newRequest(t, "")
	request.Spec.Username = "admin"
	if needsDecision(request) {
		t.Error("a person's request is decided")
	}
	request.Spec.Username = protocol.BootstrapUser("paris")
	request.Labels[addOnLabel] = "metrics"
	if needsDecision(request) {
		t.Error("an add-on's request is decided")
	}
}

func TestAgentToRecord(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*Request, *clusterv1.ManagedCluster)
		want string
	}{
		"an approved request": {func(*Request, *clusterv1.ManagedCluster) {}, "klusterlet"},
		"a denied one": {func(r *Request, _ *clusterv1.ManagedCluster) {
			r.Status.Conditions[0].Type = certificatesv1.CertificateDenied
		}, ""},
		"berth's own":             {func(r *Request, _ *clusterv1.ManagedCluster) { r.Name = protocol.RequestName("paris") }, ""},
		"a cluster with an agent": {func(_ *Request, c *clusterv1.ManagedCluster) { c.Annotations[api.AgentAnnotation] = "other" }, ""},
		"a later cluster": {func(r *Request, c *clusterv1.ManagedCluster) {
			c.CreationTimestamp.Time = r.Status.Conditions[0].LastUpdateTime.Add(time.Hour)
		}, ""},
	} {
		request, _ := newRequest(t, "klusterlet")
		request.Name = "paris-x7"
		protocol.Decide(request, certificatesv1.CertificateApproved, "Test", "", time.Now())
		cluster := clusterWith("")
		c.edit(request, cluster)
		if got := agentToRecord(request, cluster); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
