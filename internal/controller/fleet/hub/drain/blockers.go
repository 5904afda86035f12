package drain

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/humanize"
)

// peerDelay is how long the site's DNS may take to see a replacement that the hub knows to be ready.
const peerDelay = 15 * time.Second

// Blockers lists the harm that draining the cluster would do. A drain that is not forced is refused while there is any.
func (s Snapshot) Blockers(now time.Time) []string {
	var blockers []string
	if problem := s.reportProblem(); problem != "" {
		blockers = append(blockers, problem)
	}
	unserved := s.HostsServedOnlyHere()
	for _, work := range s.Moving {
		if s.expectsReplacement(work, now) {
			unserved = unserved.Difference(s.site().HostsOf(work.Name))
		}
	}
	if len(unserved) > 0 {
		hosts := humanize.List(sets.List(unserved))
		blockers = append(blockers, "it is the last healthy site of "+hosts+", and no set is bringing that up elsewhere")
	}
	for _, work := range s.Moving {
		if !work.DeletesData || work.DeletionTimestamp != nil {
			continue
		}
		if names := DataOf(work.ManifestWork, true); len(names) > 0 {
			message := fmt.Sprintf("the set %s has %s, and would delete %s", work.Set, api.DeleteDataAnnotation, humanize.List(names))
			blockers = append(blockers, message)
		}
	}
	return blockers
}

// expectsReplacement reports whether the work's hosts can be expected to turn healthy at another site.
func (s Snapshot) expectsReplacement(work Work, now time.Time) bool {
	phase, since := protocol.PhaseOf(work)
	switch {
	case work.DeletionTimestamp != nil:
		return true
	case phase == "":
		// Once the cluster is tainted, the set is about to give the work a phase that tells.
		return work.HasAlternative || IsEvicting(s.Cluster)
	case protocol.IsReplaced(work):
		return protocol.StopsFirst(work) || now.Sub(since) < peerDelay
	default:
		return phase == protocol.AwaitingReplacement
	}
}

// DataOf names the objects of a work that hold data. If the work deletes data, its namespaces count too.
func DataOf(work *workv1.ManifestWork, deletesData bool) []string {
	// A manifest that cannot be read has never been applied.
	objects, _ := protocol.ObjectsOf(&work.Spec)
	var names []string
	for _, object := range objects {
		isData := protocol.DataKinds[object.GroupVersionKind().GroupKind()] != ""
		if isData || (object.Kind == "Namespace" && deletesData) {
			names = append(names, object.Kind+" "+humanize.Name(object.Namespace, object.Name))
		}
	}
	return names
}

// HostsServedOnlyHere returns the hosts that would have no address without the site.
func (s Snapshot) HostsServedOnlyHere() sets.Set[string] {
	if s.isAway() || s.reportProblem() != "" {
		return nil
	}
	return s.site().HostsServedOnlyHere(s.site().Hosts(), s.drainsFirst)
}

// drainsFirst reports whether the site with that geo tag is to be drained before this one, and so cannot take its traffic.
// A drain that has begun comes first. Of two drains that block each other, the first by name does.
func (s Snapshot) drainsFirst(geoTag string) bool {
	for _, other := range s.Sites {
		requested, _ := IsRequested(other.Cluster)
		if !requested || !other.HasGeoTag(geoTag) || !protocol.IsAvailable(other.Cluster) {
			continue
		}
		otherStep := StoredStep(other.Cluster)
		losesTie := otherStep.Reason == ReasonRefused && other.Cluster.Name > s.Cluster.Name
		comesLater := !otherStep.hasBegun() && (StoredStep(s.Cluster).hasBegun() || losesTie)
		if !comesLater {
			return true
		}
	}
	return false
}
