package migrate

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/placement/schedule"
)

func selecting(names ...string) *schedule.Result {
	result := &schedule.Result{}
	for _, name := range names {
		result.Selected = append(result.Selected, schedule.Choice{Name: name})
	}
	return result
}

func TestHoldMessage(t *testing.T) {
	for name, c := range map[string]struct {
		imported string
		listed   []string
		result   *schedule.Result
		// cause is empty if the Placement is not held.
		cause string
	}{
		"not imported":            {"", []string{"a", "b"}, selecting("a"), ""},
		"the same clusters":       {"true", []string{"a", "b"}, selecting("a", "b"), ""},
		"more clusters":           {"true", []string{"a", "b"}, selecting("a", "b", "c"), ""},
		"no result yet":           {"true", []string{"a", "b"}, nil, ""},
		"a cluster would be lost": {"true", []string{"a", "b"}, selecting("a", "c"), "it would lose b,"},
		"a decision is missing":   {"true", []string{"a"}, selecting("a", "b"), "its PlacementDecisions have not been imported"},
	} {
		placement := &clusterv1beta1.Placement{}
		placement.Annotations = map[string]string{api.ImportedAnnotation: c.imported}
		placement.Status.NumberOfSelectedClusters = 2
		got := HoldMessage(placement, sets.New(c.listed...), c.result)
		if (got == "") != (c.cause == "") || !strings.HasPrefix(got, c.cause) {
			t.Errorf("%s: got %q, want the cause %q", name, got, c.cause)
		}
	}
}
