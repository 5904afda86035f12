package schedule

import "k8s.io/apimachinery/pkg/util/sets"

// usage counts, for Balance, how many Placements select each cluster.
type usage struct {
	counts map[string]int
	// clustersAt[n-1] is how many clusters have the count n. Its last entry is never zero.
	clustersAt []int
}

func (u *usage) add(name string, change int) {
	before := u.counts[name]
	after := before + change
	if before > 0 {
		u.clustersAt[before-1]--
	}
	if after > len(u.clustersAt) {
		u.clustersAt = append(u.clustersAt, 0)
	}
	if after > 0 {
		u.counts[name] = after
		u.clustersAt[after-1]++
	} else {
		delete(u.counts, name)
	}
	if last := len(u.clustersAt) - 1; u.clustersAt[last] == 0 {
		u.clustersAt = u.clustersAt[:last]
	}
}

// maxExcluding returns the highest count, leaving out one Placement's own selection.
func (u *usage) maxExcluding(own sets.Set[string]) int64 {
	most := len(u.clustersAt)
	if most == 0 {
		return 0
	}
	othersAtMost := u.clustersAt[most-1]
	for name := range own {
		if u.counts[name] == most {
			othersAtMost--
		}
	}
	return int64(most) - oneIf(othersAtMost == 0)
}
