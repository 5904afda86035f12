// Package drain decides the next step in evacuating a site. It does no I/O.
package drain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/fleet/protocol"
	"berth.dev/berth/internal/kube"
	"berth.dev/berth/internal/report"
)

// The reasons of the condition Drained, in their order.
const (
	ReasonRefused     = "DrainRefused"
	ReasonWithdrawing = "WithdrawingTraffic"
	ReasonCaches      = "WaitingForCaches"
	ReasonMoving      = "MovingWork"
	ReasonDrained     = "Drained"
)

// margin allows for a time that is stored in whole seconds, for replicas that lag their leader, and for requests under way.
const margin = 3 * time.Second

// Facts are what the hub knows of one site.
type Facts struct {
	Cluster *clusterv1.ManagedCluster
	// Reports has the site's own, and those of the others that are available, by cluster.
	Reports map[string]*berthv1.SiteReportSpec
	// Others are the further clusters that are asked to drain.
	Others []*clusterv1.ManagedCluster
	// Moving has the works that will leave the site, and Staying counts the others.
	Moving  []Work
	Staying int
}

// Work is one that its set moves.
type Work struct {
	*workv1.ManifestWork

	Set string
	// Wait is what its set says.
	Wait        string
	DeletesData bool
}

// Step is where the drain stands.
type Step struct {
	kube.Outcome

	// Withdraw tells the agent to take the site out of DNS, and Withdrawn says that it is out.
	Withdraw, Withdrawn bool
	// Evict tells Placements to choose other clusters.
	Evict bool
}

// IsAsked reports whether the cluster is to be drained, and whether by force.
func IsAsked(cluster metav1.Object) (asked, forced bool) {
	value := cluster.GetAnnotations()[api.DrainAnnotation]
	return value == "true" || value == api.DrainByForce, value == api.DrainByForce
}

// IsEvicting reports whether the drain has come to moving work.
func IsEvicting(cluster *clusterv1.ManagedCluster) bool {
	return slices.ContainsFunc(cluster.Spec.Taints, func(taint clusterv1.Taint) bool { return taint.Key == api.DrainTaint })
}

// Objections lists the harm that draining the site would do.
func (f Facts) Objections() (all []string) {
	own := f.Reports[f.Cluster.Name]
	if own == nil && !api.IsInventoryOnly(f.Cluster) && protocol.IsAvailable(f.Cluster) {
		all = append(all, "its agent reports nothing of its DNS, so its traffic cannot be moved first")
	}
	if hosts := f.lastSiteOf(); len(hosts) > 0 {
		all = append(all, "it is the last healthy site of "+report.Some(hosts))
	}
	for _, work := range f.Moving {
		if names := DataOf(work.ManifestWork, work.DeletesData); len(names) > 0 && work.DeletesData && work.DeletionTimestamp == nil {
			all = append(all, fmt.Sprintf("the set %s has %s, and would delete %s", work.Set, api.DeleteDataAnnotation, report.Some(names)))
		}
	}
	return all
}

// DataOf names a work's objects that are data. If it deletes data, its namespaces count too.
func DataOf(work *workv1.ManifestWork, deletesData bool) (names []string) {
	objects, _ := protocol.Contents(&work.Spec)
	for _, object := range objects {
		if protocol.DataKinds[object.GroupVersionKind().GroupKind()] != "" || object.Kind == "Namespace" && deletesData {
			names = append(names, object.Kind+" "+report.Name(object.Namespace, object.Name))
		}
	}
	return names
}

func reasonOf(cluster *clusterv1.ManagedCluster) string {
	return cmp.Or(meta.FindStatusCondition(cluster.Status.Conditions, api.ConditionDrained), &metav1.Condition{}).Reason
}

// MayRemoveWork reports whether traffic has left the cluster, and nothing holds its drain.
func MayRemoveWork(cluster *clusterv1.ManagedCluster) bool {
	return reasonOf(cluster) == ReasonMoving || reasonOf(cluster) == ReasonDrained
}

// isLeaving reports whether another site's drain comes before this one's. The one that has begun does, and of two that hold each other, the first by name.
func (f Facts) isLeaving(geoTag string) bool {
	hasBegun := func(cluster *clusterv1.ManagedCluster) bool {
		return reasonOf(cluster) != "" && reasonOf(cluster) != ReasonRefused
	}
	return slices.ContainsFunc(f.Others, func(other *clusterv1.ManagedCluster) bool {
		yields := !hasBegun(other) && (hasBegun(f.Cluster) || reasonOf(other) == ReasonRefused && other.Name > f.Cluster.Name)
		return f.Reports[other.Name] != nil && strings.EqualFold(f.Reports[other.Name].GeoTag, geoTag) && !yields
	})
}

func (f Facts) lastSiteOf() (hosts []string) {
	own := f.Reports[f.Cluster.Name]
	if own == nil || !protocol.IsAvailable(f.Cluster) {
		return nil
	}
	for _, host := range own.Hosts {
		serves, isReplaced := false, false
		for _, site := range host.Sites {
			isOwn := strings.EqualFold(site.GeoTag, own.GeoTag)
			serves = serves || isOwn && (site.Health == k8gbv1.Healthy || site.Health == k8gbv1.Drained)
			isReplaced = isReplaced || !isOwn && site.Health == k8gbv1.Healthy && !f.isLeaving(site.GeoTag)
		}
		if serves && !isReplaced {
			hosts = append(hosts, host.Host)
		}
	}
	return hosts
}

// advertised lists the hosts for which some site still answers with this one's addresses, and returns the longest TTL of its hosts.
func (f Facts) advertised() (hosts []string, ttl time.Duration) {
	own := f.Reports[f.Cluster.Name]
	if own == nil || own.GeoTag == "" {
		return nil, 0
	}
	for cluster, other := range f.Reports {
		for _, host := range other.Hosts {
			at := slices.IndexFunc(host.Sites, func(site k8gbv1.Site) bool { return strings.EqualFold(site.GeoTag, own.GeoTag) })
			if at < 0 {
				continue
			}
			// The last word of a site that is away would never change.
			if ttl = max(ttl, time.Duration(host.TTL)*time.Second); host.Sites[at].Answered && (cluster != f.Cluster.Name || protocol.IsAvailable(f.Cluster)) {
				hosts = append(hosts, host.Host+" at "+cluster)
			}
		}
	}
	slices.Sort(hosts)
	return hosts, ttl
}

// Next goes on from what the cluster's conditions and taints record, so that any restart resumes it.
func (f Facts) Next(now time.Time) Step {
	step := f.step(now)
	// Taking the taint back would send work to and fro.
	step.Evict = step.Evict || IsEvicting(f.Cluster)
	return step
}

func (f Facts) step(now time.Time) Step {
	_, forced := IsAsked(f.Cluster)
	if objections := f.Objections(); len(objections) > 0 && !forced {
		// If the other site has failed meanwhile, this one gets its traffic back.
		return Step{Outcome: kube.Waiting(ReasonRefused, "%s; it goes on by itself once that is mended, or with berth drain --force, and berth undrain ends it", strings.Join(objections, "; "))}
	}
	hosts, ttl := f.advertised()
	switch own, isAway := f.Reports[f.Cluster.Name], !protocol.IsAvailable(f.Cluster); {
	case own != nil && !own.Drained && !isAway:
		return Step{Outcome: kube.Waiting(ReasonWithdrawing, "its agent is taking it out of DNS"), Withdraw: true}
	case len(hosts) > 0 && !isAway:
		return Step{Outcome: kube.Waiting(ReasonWithdrawing, "its addresses are still answered for %s", report.Some(hosts)), Withdraw: true}
	case len(hosts) > 0 && !forced:
		return Step{Withdraw: true, Outcome: kube.Waiting(ReasonWithdrawing,
			"its agent is away, and it still serves %s: bring the agent back, annotate its ZoneDelegations with %s=true, or use --force", report.Some(hosts), api.DrainAnnotation)}
	case ttl == 0:
		return f.moving()
	}
	since := now
	if withdrawn := meta.FindStatusCondition(f.Cluster.Status.Conditions, api.ConditionTrafficWithdrawn); withdrawn != nil && withdrawn.Status == metav1.ConditionTrue {
		since = withdrawn.LastTransitionTime.Time
	}
	if now.Before(since.Add(ttl + margin)) {
		return Step{Outcome: kube.Waiting(ReasonCaches, "it is out of DNS, and resolvers may keep its addresses for %s", ttl), Withdraw: true, Withdrawn: true}
	}
	return f.moving()
}

func (f Facts) moving() Step {
	step := Step{Outcome: kube.Ready(ReasonDrained, "its traffic and its work have moved"), Withdraw: true, Withdrawn: true, Evict: true}
	if f.Staying > 0 {
		step.Message += fmt.Sprintf(", but for %s that no Placement moves", report.Count(f.Staying, "work"))
	}
	var held, leaving []string
	var why string
	for _, work := range slices.SortedFunc(slices.Values(f.Moving), func(a, b Work) int { return strings.Compare(a.Set, b.Set) }) {
		if work.DeletionTimestamp == nil {
			held, why = append(held, work.Set), cmp.Or(why, work.Set+": "+work.Wait)
		} else if protocol.IsAvailable(f.Cluster) {
			leaving = append(leaving, work.Set)
		}
	}
	if len(held) > 0 {
		step.Outcome = kube.Waiting(ReasonMoving, "%s must first be ready elsewhere; %s", report.Some(held), why)
	} else if len(leaving) > 0 {
		step.Outcome = kube.Waiting(ReasonMoving, "its agent is removing %s", report.Some(leaving))
	}
	return step
}
