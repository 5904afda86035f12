package migrate

import (
	"fmt"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	legacyv1 "berth.dev/berth/api/k8gblegacy/v1beta1"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

type recordedReasons []string

func (r *recordedReasons) Record(event events.Event) { *r = append(*r, event.Reason) }

// migration is one legacy Gslb with an embedded Ingress.
type migration struct {
	t      *testing.T
	client client.Client
	events recordedReasons
}

func newMigration(t *testing.T, labels map[string]string) *migration {
	legacy := &legacyv1.Gslb{ObjectMeta: metav1.ObjectMeta{
		Namespace:  "shop",
		Name:       "web",
		UID:        "legacy",
		Labels:     labels,
		Finalizers: []string{"k8gb.absa.oss/finalizer"},
	}}
	c := fake.NewClientBuilder().WithScheme(kube.Scheme).WithObjects(legacy).WithStatusSubresource(legacy, &k8gbv1.Gslb{}).Build()
	return &migration{t: t, client: c}
}

func find[T any, P kube.Object[T]](m *migration) P {
	m.t.Helper()
	object, err := kube.Find[T, P](m.t.Context(), m.client, "shop", "web")
	if err != nil {
		m.t.Fatal(err)
	}
	return object
}

// expectPass runs one pass, and checks its result and the state after it.
func (m *migration) expectPass(want string) {
	m.t.Helper()
	migrator := &Migrator{Client: m.client, Recorder: &m.events}
	handled, err := migrator.Sync(m.t.Context(), source.GslbOf(find[legacyv1.Gslb](m)))
	if err != nil {
		m.t.Fatal(err)
	}
	got := fmt.Sprint("handled=", handled)
	if legacy := find[legacyv1.Gslb](m); legacy != nil {
		got += fmt.Sprintf(" finalizers=%d migrated=%t", len(legacy.Finalizers), source.GslbOf(legacy).IsMigrated())
	}
	if ingress := find[networkingv1.Ingress](m); ingress != nil {
		got += fmt.Sprint(" ingressOwners=", len(ingress.OwnerReferences))
	}
	got += fmt.Sprint(" ", m.events)
	m.events = nil
	if got != want {
		m.t.Fatalf("\n got %s\nwant %s", got, want)
	}
}

var requested = map[string]string{k8gbv1.MigrationRequestedLabel: "true"}

func TestALegacyGslbStaysUnlessItIsAskedToMove(t *testing.T) {
	newMigration(t, nil).expectPass("handled=false finalizers=0 migrated=false [LegacyDeprecated]")
}

func TestALegacyGslbIsServedUntilItsSuccessorHasAStatus(t *testing.T) {
	m := newMigration(t, requested)
	m.expectPass("handled=true finalizers=1 migrated=false ingressOwners=1 [LegacyMigrated]")
	m.expectPass("handled=true finalizers=1 migrated=false ingressOwners=0 []")

	successor := find[k8gbv1.Gslb](m)
	if successor.Spec.ResourceRef.Name != "web" {
		t.Errorf("the successor refers to %+v", successor.Spec.ResourceRef)
	}
	source.GslbOf(successor).Conditions().Record(status.Ready("Healthy", ""))
	if err := m.client.Status().Update(t.Context(), successor); err != nil {
		t.Fatal(err)
	}
	m.expectPass("handled=true finalizers=1 migrated=true ingressOwners=0 []")
	m.expectPass("handled=true finalizers=1 migrated=true ingressOwners=0 [LegacyIgnored]")
	m.expectPass("handled=true finalizers=1 migrated=true ingressOwners=0 []")
}

func TestDeletingALegacyGslbHalfWayLeavesItsIngress(t *testing.T) {
	m := newMigration(t, requested)
	m.expectPass("handled=true finalizers=1 migrated=false ingressOwners=1 [LegacyMigrated]")
	if err := m.client.Delete(t.Context(), find[legacyv1.Gslb](m)); err != nil {
		t.Fatal(err)
	}
	m.expectPass("handled=true ingressOwners=0 []")
}
