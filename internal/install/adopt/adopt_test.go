package adopt

import (
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/internal/install"
)

func TestAnOperatorIsKnownByItsImageFromAnyRegistry(t *testing.T) {
	o := operator{images: []string{"k8gb", "rabbitmq/cluster-operator"}}
	for image, want := range map[string]bool{
		"mirror.example.com:5000/absaoss/k8gb:v1": true,
		"k8gb@sha256:00": true,
		"mirror.example.com/rabbitmq/cluster-operator:2": true,
		"mirror.example.com/other/cluster-operator:2":    false,
		"k8gb/coredns": false,
	} {
		if got := o.hasImage(image); got != want {
			t.Errorf("%s: got %v", image, got)
		}
	}
}

func TestOnlyALeaseThatIsHeldRefusesAdoption(t *testing.T) {
	now := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	for _, c := range []struct {
		name, holder string
		age          time.Duration
		refusals     int
	}{
		{name: "lock", holder: "laptop", age: 14 * time.Second, refusals: 1},
		{name: "lock", holder: "laptop", age: 16 * time.Second},
		{name: "lock"},
		{name: "another", holder: "laptop"},
	} {
		lease := &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Name: c.name},
			Spec: coordinationv1.LeaseSpec{
				HolderIdentity:       &c.holder,
				RenewTime:            &metav1.MicroTime{Time: now.Add(-c.age)},
				LeaseDurationSeconds: new(int32(15)),
			},
		}
		var p preflight
		p.checkLeases(operator{leases: []string{"lock"}}, []*coordinationv1.Lease{lease}, now)
		if len(p.refusals) != c.refusals {
			t.Errorf("%+v: got %q", c, p.refusals)
		}
	}
}

func TestAReplacedCRDKeepsItsStoredVersionsAndLosesItsInstaller(t *testing.T) {
	stored := &crd{}
	stored.Annotations = map[string]string{"meta.helm.sh/release-name": "old", "helm.sh/resource-policy": "keep", "example.com/team": "a"}
	stored.OwnerReferences = []metav1.OwnerReference{{Name: "installer"}}
	stored.Spec.Versions = []crdVersion{{Name: "v1alpha1", Served: true}, {Name: "v1beta1", Served: true, Storage: true}}
	stored.Status.StoredVersions = []string{"v1beta1"}
	wanted := &crd{}
	wanted.Spec.Versions = []crdVersion{{Name: "v1", Served: true, Storage: true}}

	got := stored.DeepCopy()
	(&existingCRD{stored: stored, wanted: wanted}).replace(got)
	if want := []crdVersion{wanted.Spec.Versions[0], {Name: "v1beta1"}}; !reflect.DeepEqual(got.Spec.Versions, want) {
		t.Errorf("the versions are %+v", got.Spec.Versions)
	}
	keys := slices.Sorted(maps.Keys(got.Annotations))
	if !slices.Equal(keys, []string{"example.com/team", "helm.sh/resource-policy"}) || len(got.OwnerReferences) > 0 {
		t.Errorf("it has the annotations %v and the owners %v", keys, got.OwnerReferences)
	}
}

func TestAWebhookForOtherGroupsTooIsNotOnlyTheOperators(t *testing.T) {
	p := preflight{plan: &install.Plan{Groups: []string{"k8gb.io", sharedGroup}}}
	for _, c := range []struct {
		groups     []string
		some, only bool
	}{
		{groups: []string{"k8gb.io"}, some: true, only: true},
		{groups: []string{"k8gb.io", "apps"}, some: true},
		{groups: []string{sharedGroup}},
	} {
		hook := webhook{Rules: []admissionv1.RuleWithOperations{{Rule: admissionv1.Rule{APIGroups: c.groups}}}}
		if some, only := p.concerns(hook); some != c.some || only != c.only {
			t.Errorf("%+v: got %v, %v", c, some, only)
		}
	}
}
