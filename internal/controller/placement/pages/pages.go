// Package pages cuts a selection into PlacementDecisions, and orders their writes
// so that a cluster which stays selected is listed at every instant. It does no I/O.
package pages

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"berth.dev/berth/internal/controller/placement/schedule"
)

// Size is the most clusters that one decision lists.
const Size = 100

// Page is the content of one PlacementDecision.
type Page struct {
	Name       string
	GroupName  string
	GroupIndex int
	Clusters   []clusterv1beta1.ClusterDecision
}

func nameOf(placement string, number int) string {
	return placement + "-decision-" + strconv.Itoa(number)
}

// Cut gives every group at least one page.
func Cut(placement string, groups []schedule.Group) []Page {
	var pages []Page
	for index, group := range groups {
		for start := 0; start == 0 || start < len(group.Clusters); start += Size {
			choices := group.Clusters[start:min(start+Size, len(group.Clusters))]
			page := Page{nameOf(placement, len(pages)+1), group.Name, index, make([]clusterv1beta1.ClusterDecision, len(choices))}
			for i, choice := range choices {
				page.Clusters[i] = clusterv1beta1.ClusterDecision{ClusterName: choice.Name, Score: choice.Score}
			}
			pages = append(pages, page)
		}
	}
	return pages
}

// Read returns what the decisions hold, in page order. One that is being deleted is taken as gone.
func Read(decisions []*clusterv1beta1.PlacementDecision) []Page {
	var pages []Page
	for _, decision := range decisions {
		if decision.DeletionTimestamp == nil {
			index, _ := strconv.Atoi(decision.Labels[clusterv1beta1.DecisionGroupIndexLabel])
			pages = append(pages, Page{decision.Name, decision.Labels[clusterv1beta1.DecisionGroupNameLabel], index, decision.Status.Decisions})
		}
	}
	slices.SortFunc(pages, func(a, b Page) int {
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

// Groups returns the pages' summary for a Placement's status.
func Groups(pages []Page) []clusterv1beta1.DecisionGroupStatus {
	var groups []clusterv1beta1.DecisionGroupStatus
	for i, page := range pages {
		if i == 0 || page.GroupIndex != pages[i-1].GroupIndex {
			groups = append(groups, clusterv1beta1.DecisionGroupStatus{DecisionGroupIndex: int32(page.GroupIndex), DecisionGroupName: page.GroupName})
		}
		group := &groups[len(groups)-1]
		group.Decisions = append(group.Decisions, page.Name)
		group.ClustersCount += int32(len(page.Clusters))
	}
	return groups
}

// Order returns the pages to write, one after another, and then the names to delete.
//
// A page is written only when each staying cluster that it gives up is already on
// another. If pages wait for each other in a circle, a spare page, deleted at the end,
// holds what one of them gives up. No page ever lists more than Size clusters.
func Order(placement string, stored, wanted []Page) (writes []Page, deletes []string) {
	b := board{staying: Clusters(wanted), listed: map[string]int{}, pages: map[string]Page{}}
	for _, page := range stored {
		b.put(page)
	}
	waiting := slices.Clone(wanted)
	for spare := len(wanted); len(waiting) > 0; {
		before := len(waiting)
		waiting = slices.DeleteFunc(waiting, func(page Page) bool {
			if len(b.endangered(page)) > 0 {
				return false
			}
			writes = append(append(writes, b.beforeRegrouping(page)...), b.put(page))
			return true
		})
		if len(waiting) < before {
			// Names shift either way, so every other sweep runs backwards.
			slices.Reverse(waiting)
			continue
		}
		blocked := waiting[0]
		for clusters := range slices.Chunk(b.endangered(blocked), Size) {
			for spare++; b.pages[nameOf(placement, spare)].Name != ""; {
				spare++
			}
			old := b.pages[blocked.Name]
			writes = append(writes, b.put(Page{nameOf(placement, spare), old.GroupName, old.GroupIndex, clusters}))
		}
	}
	for _, page := range wanted {
		delete(b.pages, page.Name)
	}
	return writes, slices.Sorted(maps.Keys(b.pages))
}

// board is what a watcher would see after the writes so far.
type board struct {
	staying sets.Set[string]
	// listed counts the pages that each cluster is on.
	listed map[string]int
	pages  map[string]Page
}

func (b board) put(page Page) Page {
	for name := range Clusters([]Page{b.pages[page.Name]}) {
		b.listed[name]--
	}
	for name := range Clusters([]Page{page}) {
		b.listed[name]++
	}
	b.pages[page.Name] = page
	return page
}

// beforeRegrouping first clears a page of the clusters that its new group does not have.
// Labels and content are separate writes, and a canary's label must never be on a hundred others.
func (b board) beforeRegrouping(page Page) []Page {
	old, kept := b.pages[page.Name], Clusters([]Page{page})
	if len(old.Clusters) == 0 || old.GroupName == page.GroupName && old.GroupIndex == page.GroupIndex {
		return nil
	}
	old.Clusters = slices.DeleteFunc(slices.Clone(old.Clusters), func(c clusterv1beta1.ClusterDecision) bool { return !kept.Has(c.ClusterName) })
	return []Page{old}
}

// endangered returns the staying clusters that would be on no page if this one were written now.
func (b board) endangered(page Page) (clusters []clusterv1beta1.ClusterDecision) {
	kept := Clusters([]Page{page})
	for _, cluster := range b.pages[page.Name].Clusters {
		if name := cluster.ClusterName; b.staying.Has(name) && !kept.Has(name) && b.listed[name] == 1 {
			clusters = append(clusters, cluster)
		}
	}
	return clusters
}
