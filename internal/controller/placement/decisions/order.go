package decisions

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
)

// PlanWrites returns the pages to write, one after another, and then the names to delete.
//
// A page is written only when each cluster that leaves it, and stays selected, is already on another page.
// If pages wait for each other in a circle, a temporary page holds what leaves one of them, and is deleted at the end.
// No page ever lists more than PageSize clusters.
func PlanWrites(placement string, stored, desired []Page) (writes []Page, deletes []string) {
	p := &planner{
		placement:  placement,
		selected:   Clusters(desired),
		pages:      map[string]Page{},
		listings:   map[string]int{},
		lastNumber: len(desired),
	}
	for _, page := range stored {
		p.put(page)
	}
	pending := slices.Clone(desired)
	for len(pending) > 0 {
		blocked := p.writeUnblocked(pending)
		if len(blocked) == len(pending) {
			p.unblock(blocked[0])
		} else {
			// Clusters shift to later pages or to earlier ones, so every other sweep runs backwards.
			slices.Reverse(blocked)
		}
		pending = blocked
	}
	for _, page := range desired {
		delete(p.pages, page.Name)
	}
	return p.writes, slices.Sorted(maps.Keys(p.pages))
}

// planner tracks what a watcher would see after the writes that are planned so far.
type planner struct {
	placement string
	// selected holds the clusters on the desired pages.
	selected sets.Set[string]
	pages    map[string]Page
	// listings counts the pages that each cluster is on.
	listings map[string]int
	// lastNumber is the highest page number that this plan has used.
	lastNumber int
	writes     []Page
}

func (p *planner) put(page Page) {
	for name := range p.pages[page.Name].ClusterNames() {
		p.listings[name]--
	}
	for name := range page.ClusterNames() {
		p.listings[name]++
	}
	p.pages[page.Name] = page
}

func (p *planner) write(page Page) {
	p.writes = append(p.writes, page)
	p.put(page)
}

// writeUnblocked writes, in order, each page that is safe to write. It returns the others.
func (p *planner) writeUnblocked(pages []Page) []Page {
	var blocked []Page
	for _, page := range pages {
		if len(p.wouldUnlist(page)) > 0 {
			blocked = append(blocked, page)
			continue
		}
		p.clearBeforeRegrouping(page)
		p.write(page)
	}
	return blocked
}

// unblock copies the clusters that keep a page from being written to temporary pages.
func (p *planner) unblock(page Page) {
	old := p.pages[page.Name]
	for clusters := range slices.Chunk(p.wouldUnlist(page), PageSize) {
		p.write(Page{Name: p.unusedName(), GroupName: old.GroupName, GroupIndex: old.GroupIndex, Clusters: clusters})
	}
}

func (p *planner) unusedName() string {
	for {
		p.lastNumber++
		name := pageName(p.placement, p.lastNumber)
		if _, exists := p.pages[name]; !exists {
			return name
		}
	}
}

// clearBeforeRegrouping takes off a page that changes its group the clusters that it will not keep.
// Labels and content are separate writes, and a canary group's label must never be on a page of other clusters.
func (p *planner) clearBeforeRegrouping(page Page) {
	old := p.pages[page.Name]
	isSameGroup := old.GroupName == page.GroupName && old.GroupIndex == page.GroupIndex
	if len(old.Clusters) == 0 || isSameGroup {
		return
	}
	kept := page.ClusterNames()
	old.Clusters = slices.DeleteFunc(slices.Clone(old.Clusters), func(cluster clusterv1beta1.ClusterDecision) bool {
		return !kept.Has(cluster.ClusterName)
	})
	p.writes = append(p.writes, old)
}

// wouldUnlist returns the selected clusters that would be on no page if this one were written now.
func (p *planner) wouldUnlist(page Page) []clusterv1beta1.ClusterDecision {
	var clusters []clusterv1beta1.ClusterDecision
	kept := page.ClusterNames()
	for _, cluster := range p.pages[page.Name].Clusters {
		name := cluster.ClusterName
		if p.selected.Has(name) && !kept.Has(name) && p.listings[name] == 1 {
			clusters = append(clusters, cluster)
		}
	}
	return clusters
}
