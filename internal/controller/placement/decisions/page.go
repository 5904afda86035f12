// Package decisions maps a Placement's selection to PlacementDecision objects, and back. It does no I/O.
//
// A selection is stored in pages of at most [PageSize] clusters, one to an object. [Paginate] makes the pages, [Read]
// reads them from objects, and [PlanWrites] orders the writes so that a cluster which stays selected is always listed.
package decisions

import (
	"cmp"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"berth.dev/berth/internal/controller/placement/schedule"
)

// PageSize is the most clusters that one PlacementDecision lists.
const PageSize = 100

// Page is the content of one PlacementDecision.
type Page struct {
	Name       string
	GroupName  string
	GroupIndex int
	Clusters   []clusterv1beta1.ClusterDecision
}

// Labels returns those of the page's PlacementDecision.
func (p Page) Labels(placement string) map[string]string {
	return map[string]string{
		clusterv1beta1.PlacementLabel:          placement,
		clusterv1beta1.DecisionGroupNameLabel:  p.GroupName,
		clusterv1beta1.DecisionGroupIndexLabel: strconv.Itoa(p.GroupIndex),
	}
}

// ClusterNames returns the clusters on the page.
func (p Page) ClusterNames() sets.Set[string] { return Clusters([]Page{p}) }

func pageName(placement string, number int) string {
	return placement + "-decision-" + strconv.Itoa(number)
}

// Paginate divides decision groups into pages. An empty group gets one empty page.
func Paginate(placement string, groups []schedule.Group) []Page {
	var pages []Page
	for index, group := range groups {
		for start := 0; start == 0 || start < len(group.Clusters); start += PageSize {
			choices := group.Clusters[start:min(start+PageSize, len(group.Clusters))]
			clusters := make([]clusterv1beta1.ClusterDecision, len(choices))
			for i, choice := range choices {
				clusters[i] = clusterv1beta1.ClusterDecision{ClusterName: choice.Name, Score: choice.Score}
			}
			pages = append(pages, Page{
				Name:       pageName(placement, len(pages)+1),
				GroupName:  group.Name,
				GroupIndex: index,
				Clusters:   clusters,
			})
		}
	}
	return pages
}

// Read returns what the objects hold, in page order. One that is being deleted counts as gone.
func Read(objects []*clusterv1beta1.PlacementDecision) []Page {
	var pages []Page
	for _, object := range objects {
		if object.DeletionTimestamp != nil {
			continue
		}
		// A decision that another scheduler wrote may have no index, and then counts as group 0.
		index, _ := strconv.Atoi(object.Labels[clusterv1beta1.DecisionGroupIndexLabel])
		pages = append(pages, Page{
			Name:       object.Name,
			GroupName:  object.Labels[clusterv1beta1.DecisionGroupNameLabel],
			GroupIndex: index,
			Clusters:   object.Status.Decisions,
		})
	}
	slices.SortFunc(pages, func(a, b Page) int {
		// Shorter names come first, so that page 9 is before page 10.
		return cmp.Or(a.GroupIndex-b.GroupIndex, len(a.Name)-len(b.Name), cmp.Compare(a.Name, b.Name))
	})
	return pages
}

// Clusters returns every cluster on the pages.
func Clusters(pages []Page) sets.Set[string] {
	names := sets.New[string]()
	for _, page := range pages {
		for _, cluster := range page.Clusters {
			names.Insert(cluster.ClusterName)
		}
	}
	return names
}

// GroupStatuses sums up the pages for a Placement's status.
func GroupStatuses(pages []Page) []clusterv1beta1.DecisionGroupStatus {
	var groups []clusterv1beta1.DecisionGroupStatus
	for i, page := range pages {
		if i == 0 || page.GroupIndex != pages[i-1].GroupIndex {
			groups = append(groups, clusterv1beta1.DecisionGroupStatus{
				DecisionGroupIndex: int32(page.GroupIndex),
				DecisionGroupName:  page.GroupName,
			})
		}
		group := &groups[len(groups)-1]
		group.Decisions = append(group.Decisions, page.Name)
		group.ClustersCount += int32(len(page.Clusters))
	}
	return groups
}
