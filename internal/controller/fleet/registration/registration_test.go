package registration

import (
	"context"
	"crypto/ed25519"
	"strings"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/agent"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
)

func TestOnlyValidAndUndecidedRequestsArePending(t *testing.T) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		t.Fatal(err)
	}
	hub := fake.NewClientBuilder().WithScheme(kube.Scheme)
	for name, edit := range map[string]func(*certificatesv1.CertificateSigningRequest){
		"valid":   func(*certificatesv1.CertificateSigningRequest) {},
		"invalid": func(r *certificatesv1.CertificateSigningRequest) { r.Spec.SignerName = "example.com/other" },
		"denied": func(r *certificatesv1.CertificateSigningRequest) {
			protocol.Decide(r, certificatesv1.CertificateDenied, "Test", "", time.Time{})
		},
	} {
		request, err := protocol.Identity{Cluster: "paris", Agent: name}.NewRequest(key)
		if err != nil {
			t.Fatal(err)
		}
		request.Name = name
		edit(request)
		hub.WithObjects(request)
	}
	byAgent, err := pendingRequests(t.Context(), hub.Build(), "paris")
	if err != nil || len(byAgent) != 1 || len(byAgent["valid"]) != 1 {
		t.Errorf("got %v, %v", byAgent, err)
	}
}

func TestChooseAgent(t *testing.T) {
	const refused = "refused"
	for _, c := range []struct{ pinned, named, asking, want string }{
		{},
		{asking: "a", want: "a"},
		{asking: "a b", want: refused},
		{asking: "a b", named: "b", want: "b"},
		{asking: "a", named: "b", want: refused},
		{pinned: "b", named: "b", want: "b"},
		{pinned: "b", asking: "a", want: refused},
		{pinned: api.AnyAgent, asking: "a", want: "a"},
	} {
		cluster := &clusterv1.ManagedCluster{}
		cluster.Annotations = map[string]string{api.AgentAnnotation: c.pinned}
		got, err := chooseAgent(cluster, c.named, strings.Fields(c.asking))
		if err != nil {
			got = refused
		}
		if got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

// memberWithRecord is a member that lists one AppliedManifestWork.
type memberWithRecord struct {
	client.Reader

	record workv1.AppliedManifestWork
}

func (m memberWithRecord) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	list.(*workv1.AppliedManifestWorkList).Items = []workv1.AppliedManifestWork{m.record}
	return nil
}

// hubWithWork is a hub that has one work.
type hubWithWork struct {
	client.Reader

	name string
}

func (h hubWithWork) Get(_ context.Context, key client.ObjectKey, _ client.Object, _ ...client.GetOption) error {
	if key.Name != h.name {
		return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
	}
	return nil
}

// The record of a work with a long name has a shortened one.
func TestImportThatLacksAWorkIsRefused(t *testing.T) {
	credentials := agent.Credentials{Cluster: "edge", HubHash: strings.Repeat("0", 64)}
	for _, name := range []string{"web", strings.Repeat("w", 200)} {
		member := memberWithRecord{record: workv1.AppliedManifestWork{
			ObjectMeta: metav1.ObjectMeta{Name: workload.HubHash(credentials.HubHash).RecordName(name)},
			Spec:       workv1.AppliedManifestWorkSpec{ManifestWorkName: name},
		}}
		if err := checkWorksImported(t.Context(), hubWithWork{name: "another"}, member, credentials); err == nil {
			t.Errorf("a hub may lack a work whose name has %d characters", len(name))
		}
		if err := checkWorksImported(t.Context(), hubWithWork{name: name}, member, credentials); err != nil {
			t.Error(err)
		}
	}
}
