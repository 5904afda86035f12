package decisions

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"berth.dev/berth/internal/controller/placement/schedule"
)

var web = &clusterv1beta1.Placement{ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "new"}}

func controlledBy(owner metav1.Object, kind schema.GroupVersionKind) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, kind)}
}

func TestPlacementOf(t *testing.T) {
	labels := map[string]string{clusterv1beta1.PlacementLabel: "labelled"}
	otherKind := schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Placement"}
	for name, c := range map[string]struct {
		metadata metav1.ObjectMeta
		want     string
	}{
		"by its label":               {metav1.ObjectMeta{Labels: labels}, "labelled"},
		"its owner before its label": {metav1.ObjectMeta{Labels: labels, OwnerReferences: controlledBy(web, PlacementKind)}, "web"},
		"an owner of another group":  {metav1.ObjectMeta{Name: "d", Labels: labels, OwnerReferences: controlledBy(web, otherKind)}, "other:d"},
		"neither":                    {metav1.ObjectMeta{Name: "d"}, "other:d"},
	} {
		if got := PlacementOf(&c.metadata).Name; got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestReadStored(t *testing.T) {
	earlier := &metav1.ObjectMeta{Name: web.Name, UID: "old"}
	bonus := func(value string) map[string]string { return map[string]string{"berth.dev/balance-lead": value} }
	stored := ReadStored(web, []*clusterv1beta1.PlacementDecision{
		{ObjectMeta: metav1.ObjectMeta{Name: "web-decision-10"}},
		{ObjectMeta: metav1.ObjectMeta{Name: "web-decision-9", OwnerReferences: controlledBy(web, PlacementKind), Annotations: bonus("1/a")}},
		{ObjectMeta: metav1.ObjectMeta{Name: "left-behind", OwnerReferences: controlledBy(earlier, PlacementKind), Annotations: bonus("2/a")}},
		{ObjectMeta: metav1.ObjectMeta{Name: "deleted", DeletionTimestamp: &metav1.Time{}}},
	})
	want := Stored{Pages: []Page{{Name: "web-decision-9"}, {Name: "web-decision-10"}}, SteadyBonus: "1/a"}
	if diff := cmp.Diff(want, stored); diff != "" {
		t.Error(diff)
	}
}

func TestGroupStatusesOfPages(t *testing.T) {
	pages := Paginate("p", []schedule.Group{{Name: "canary"}, {Clusters: numbered(0, PageSize+1)}})
	want := []clusterv1beta1.DecisionGroupStatus{
		{DecisionGroupName: "canary", Decisions: []string{"p-decision-1"}},
		{DecisionGroupIndex: 1, Decisions: []string{"p-decision-2", "p-decision-3"}, ClustersCount: PageSize + 1},
	}
	if diff := cmp.Diff(want, GroupStatuses(pages)); diff != "" {
		t.Error(diff)
	}
}
