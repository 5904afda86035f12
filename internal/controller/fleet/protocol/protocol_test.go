package protocol

import (
	"crypto/ed25519"
	"crypto/x509/pkix"
	"slices"
	"strings"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"berth.dev/berth/api"
)

func TestReadRequestAllowsOnlyAnAgentOfTheLabelledCluster(t *testing.T) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	agent := Identity{Cluster: "paris", Agent: "one"}
	const clientSigner = certificatesv1.KubeAPIServerClientSignerName
	for _, c := range []struct {
		name, user    string
		groups        []string
		label, signer string
		isValid       bool
	}{
		{"an agent", agent.User(), []string{Group("paris"), Group(allClusters)}, "paris", clientSigner, true},
		{"another label", agent.User(), []string{Group("paris")}, "rome", clientSigner, false},
		{"a further group", agent.User(), []string{Group("paris"), "admins"}, "paris", clientSigner, false},
		{"an add-on's name", agent.User() + ":addon", []string{Group("paris")}, "paris", clientSigner, false},
		{"another signer", agent.User(), []string{Group("paris")}, "paris", certificatesv1.KubeletServingSignerName, false},
	} {
		request, err := NewClientRequest(key, pkix.Name{CommonName: c.user, Organization: c.groups})
		if err != nil {
			t.Fatal(err)
		}
		request.ObjectMeta = ObjectMeta(c.label, "", "request")
		request.Spec.SignerName = c.signer
		identity, _, err := ReadRequest(request)
		if (err == nil) != c.isValid || (c.isValid && identity != agent) {
			t.Errorf("%s: got %+v, %v", c.name, identity, err)
		}
	}
}

func TestARequestForAHostNameIsRefused(t *testing.T) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	agent := Identity{Cluster: "paris", Agent: "one"}
	request, err := agent.NewRequest(key)
	if err != nil {
		t.Fatal(err)
	}
	subject := &pkix.Name{CommonName: agent.User(), Organization: []string{Group("paris")}}
	request.Spec.Request, err = certutil.MakeCSR(key, subject, []string{"hub.example.com"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	if _, _, err := ReadRequest(request); err == nil {
		t.Error("it is allowed")
	}
}

func TestAFailureOutranksAnApproval(t *testing.T) {
	request := &certificatesv1.CertificateSigningRequest{}
	Decide(request, certificatesv1.CertificateApproved, "Test", "", time.Time{})
	Decide(request, certificatesv1.CertificateFailed, "Test", "", time.Time{})
	if got := Decision(request).Type; got != certificatesv1.CertificateFailed {
		t.Errorf("got %s", got)
	}
}

func TestIsReachable(t *testing.T) {
	for name, edit := range map[string]func(*clusterv1.ManagedCluster){
		"reachable": func(*clusterv1.ManagedCluster) {},
		"silent":    func(c *clusterv1.ManagedCluster) { c.Status.Conditions[0].Status = metav1.ConditionUnknown },
		"revoked":   func(c *clusterv1.ManagedCluster) { c.Spec.HubAcceptsClient = false },
		"held": func(c *clusterv1.ManagedCluster) {
			c.Annotations = map[string]string{api.RestoredAnnotation: "restore"}
		},
		"cut off with the hub": func(c *clusterv1.ManagedCluster) {
			c.Status.Conditions = append(c.Status.Conditions, metav1.Condition{Type: api.ConditionHubIsolated})
		},
	} {
		cluster := &clusterv1.ManagedCluster{Spec: clusterv1.ManagedClusterSpec{HubAcceptsClient: true}}
		cluster.Status.Conditions = []metav1.Condition{{Type: clusterv1.ManagedClusterConditionAvailable, Status: metav1.ConditionTrue}}
		edit(cluster)
		if got := IsReachable(cluster); got != (name == "reachable") {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestOutsideItsNamespaceAnAgentReachesOnlyItsOwnObjects(t *testing.T) {
	cluster := &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: "paris"}}
	cluster.Annotations = map[string]string{api.AgentAnnotation: "berth-1"}
	for _, rule := range AccessOf(cluster).ClusterRole.Rules {
		isOwn := len(rule.ResourceNames) == 1 && strings.Contains(rule.ResourceNames[0], "paris")
		if !isOwn && !slices.Equal(rule.Verbs, []string{"create"}) {
			t.Errorf("it may %v any of %v", rule.Verbs, rule.Resources)
		}
	}
}

func TestAccessOf(t *testing.T) {
	for _, c := range []struct {
		agent, heldBy             string
		subjectKind               string
		readsWorks, listsRequests bool
	}{
		{"berth-1", "", rbacv1.UserKind, true, false},
		{"berth-1", "restore", rbacv1.UserKind, true, false},
		{"klusterlet", "", rbacv1.UserKind, true, true},
		{"klusterlet", "restore", rbacv1.UserKind, false, true},
		{api.AnyAgent, "", rbacv1.GroupKind, true, true},
		{"", "", "", true, true},
	} {
		annotations := map[string]string{api.AgentAnnotation: c.agent, api.RestoredAnnotation: c.heldBy}
		rights := AccessOf(&clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: "paris", Annotations: annotations}})
		subjectKind := ""
		for _, subject := range rights.RoleBinding.Subjects {
			subjectKind += subject.Kind
		}
		readsWorks := mayList(rights.Role.Rules, "manifestworks")
		listsRequests := mayList(rights.ClusterRole.Rules, "certificatesigningrequests")
		if subjectKind != c.subjectKind || readsWorks != c.readsWorks || listsRequests != c.listsRequests {
			t.Errorf("%+v: got %q, %t, %t", c, subjectKind, readsWorks, listsRequests)
		}
	}
}

func mayList(rules []rbacv1.PolicyRule, resource string) bool {
	return slices.ContainsFunc(rules, func(rule rbacv1.PolicyRule) bool {
		return slices.Contains(rule.Resources, resource) && slices.Contains(rule.Verbs, "list")
	})
}
