package drain

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/fleet/hub/traffic"
	"berth.dev/berth/internal/controller/fleet/protocol"
)

var now = time.Unix(1e9, 0)

func liveSite(tag string) traffic.Site {
	cluster := &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: tag, Annotations: map[string]string{}}}
	cluster.Status.Conditions = []metav1.Condition{
		{Type: clusterv1.ManagedClusterConditionAvailable, Status: metav1.ConditionTrue},
		{Type: api.ConditionSiteReported, Status: metav1.ConditionTrue},
	}
	sites := []k8gbv1.Site{{GeoTag: "eu", Health: k8gbv1.Healthy, Answered: true}, {GeoTag: "us", Health: k8gbv1.Healthy, Answered: true}}
	return traffic.Site{Cluster: cluster, Report: &berthv1.SiteReportSpec{
		GeoTag: tag, RequestedAt: now.Format(time.RFC3339), Hosts: []k8gbv1.Answer{{Host: "web", TTL: 30, Sites: sites}},
	}}
}

// serving has two sites that both answer with both, and one work, which the host does not depend on, to move from eu.
func serving() Snapshot {
	s := Snapshot{Sites: traffic.Sites{"eu": liveSite("eu"), "us": liveSite("us")}}
	s.Moving = []Work{{ManifestWork: &workv1.ManifestWork{ObjectMeta: metav1.ObjectMeta{Name: "w"}}, Set: "shop/web", SetMessage: "starting"}}
	s.Cluster = s.Sites["eu"].Cluster
	s.Cluster.Annotations[api.DrainAnnotation] = "true"
	return s
}

type change func(*Snapshot)

func seenAt(cluster string) change {
	return func(s *Snapshot) {
		s.Sites["eu"].Report.Drained = true
		s.Sites[cluster].Report.Hosts[0].Sites[0] = k8gbv1.Site{GeoTag: "eu", Health: k8gbv1.Drained}
	}
}

func outFor(length time.Duration) change {
	return func(s *Snapshot) {
		seenAt("eu")(s)
		seenAt("us")(s)
		since := metav1.NewTime(now.Add(-length))
		SetTaint(s.Cluster, true, now)
		s.Cluster.Status.Conditions = append(s.Cluster.Status.Conditions,
			metav1.Condition{Type: api.ConditionDrained, Status: metav1.ConditionFalse, Reason: ReasonWaitingForCaches},
			metav1.Condition{Type: api.ConditionTrafficWithdrawn, Status: metav1.ConditionTrue, LastTransitionTime: since})
	}
}

func inPhase(phase protocol.Phase, length time.Duration) change {
	return func(s *Snapshot) {
		SetTaint(s.Cluster, true, now)
		s.Moving[0].Annotations = map[string]string{
			api.RemovalAnnotation: string(phase), api.RemovalSinceAnnotation: now.Add(-length).Format(time.RFC3339),
		}
	}
}

func otherDrains(reason string) change {
	return func(s *Snapshot) {
		other := s.Sites["us"].Cluster
		other.Annotations[api.DrainAnnotation] = "true"
		other.Status.Conditions = append(other.Status.Conditions, metav1.Condition{Type: api.ConditionDrained, Reason: reason})
	}
}

func stale(cluster string) change {
	return func(s *Snapshot) { s.Sites[cluster].Cluster.Status.Conditions[1].Status = metav1.ConditionFalse }
}

func database(s *Snapshot) {
	const manifest = `{"apiVersion":"ps.percona.com/v1","kind":"PerconaServerMySQL","metadata":{"name":"db"}}`
	s.Moving[0].Spec.Workload.Manifests = []workv1.Manifest{{RawExtension: runtime.RawExtension{Raw: []byte(manifest)}}}
}

func TestNext(t *testing.T) {
	otherFails := func(s *Snapshot) { s.Sites["eu"].Report.Hosts[0].Sites[1].Health = k8gbv1.Unhealthy }
	forced := func(s *Snapshot) { s.Cluster.Annotations[api.DrainAnnotation] = api.DrainByForce }
	deletesData := func(s *Snapshot) { s.Moving[0].DeletesData = true }
	away := func(s *Snapshot) { s.Cluster.Status.Conditions[0].Status = metav1.ConditionUnknown }
	moved := func(s *Snapshot) { s.Moving = nil }
	servesHost := func(s *Snapshot) {
		s.Sites["eu"].Report.Works = []berthv1.WorkHosts{{Name: "w", Hosts: []string{"web"}}}
	}
	oneSite := func(s *Snapshot) {
		servesHost(s)
		otherFails(s)
	}
	hasAlternative := func(s *Snapshot) { s.Moving[0].HasAlternative = true }
	silent := func(s *Snapshot) { s.Sites["eu"].Report.RequestedAt = now.Add(-time.Minute).Format(time.RFC3339) }
	incomplete := func(s *Snapshot) {
		s.Sites["eu"].Report.Incomplete = "too large"
		s.Sites["eu"].Report.Hosts = nil
	}
	notYetOut := func(s *Snapshot) {
		meta.FindStatusCondition(s.Cluster.Status.Conditions, api.ConditionTrafficWithdrawn).Status = metav1.ConditionFalse
	}
	olderAgent := func(s *Snapshot) { s.Cluster.Status.Conditions = s.Cluster.Status.Conditions[:1] }
	otherSortsFirst := func(s *Snapshot) { s.Sites["us"].Cluster.Name = "america" }
	starting := inPhase(protocol.AwaitingReplacement, time.Hour)
	replaced := inPhase(protocol.WithdrawingTraffic, time.Second)
	const last, elsewhere = "it is the last healthy site of web", "shop/web must first be ready elsewhere"
	// What is wanted is whether to withdraw and to evict, and the message.
	for _, c := range []struct {
		name    string
		changes []change
		want    string
	}{
		{"traffic does not wait for a work that has none", nil, "true true its agent is taking it out"},
		{"it waits for one that has", []change{servesHost}, "false true " + elsewhere},
		{"until that is replaced", []change{servesHost, replaced}, "true true its agent is taking it out"},
		{"or the drain is forced", []change{servesHost, starting, forced}, "true true its agent is taking it out"},
		{"another site lags", []change{seenAt("eu")}, "true true its addresses are still answered for web at us"},
		{"the TTL is waited out", []change{outFor(32 * time.Second)}, "true true it is out of DNS"},
		{"then work is removed", []change{outFor(33 * time.Second), replaced}, "true true its agent is removing shop/web"},
		{"once it is replaced", []change{outFor(33 * time.Second)}, "true true " + elsewhere},
		{"the end", []change{outFor(time.Minute), moved}, "true true its traffic and its work have moved"},

		{"the last site is refused", []change{otherFails}, "false false " + last},
		{"also when it turns so meanwhile", []change{outFor(time.Second), otherFails}, "false true " + last},
		{"or while work is moving", []change{outFor(time.Minute), otherFails}, "false true " + last},
		{"unless forced", []change{otherFails, forced}, "true true its agent"},
		{"a site that is asked to drain is no replacement", []change{otherDrains("")}, "false false " + last},
		{"unless this drain has begun", []change{outFor(time.Second), otherDrains("")}, "true true it is out of DNS"},
		{"or the other has yielded", []change{otherDrains(ReasonRefused)}, "true true its agent"},
		{"which only the later name does", []change{otherDrains(ReasonRefused), otherSortsFirst}, "false false " + last},

		{"a one-site application moves first", []change{oneSite, hasAlternative}, "false true " + elsewhere},
		{"also by force", []change{oneSite, starting, forced}, "false true " + elsewhere},
		{"and until DNS has seen its new site", []change{oneSite, replaced, forced}, "false true " + elsewhere},
		{"which it may never do", []change{oneSite, inPhase(protocol.WithdrawingTraffic, time.Minute)}, "false true " + last},
		{"it gets its traffic back if the new copy fails", []change{outFor(time.Second), oneSite, starting}, "false true " + elsewhere},
		{"one with nowhere to go is refused", []change{oneSite}, "false false " + last},
		{"also when its set finds that", []change{oneSite, inPhase(protocol.Kept, 0)}, "false true " + last},

		{"a site that serves without its agent", []change{away}, "true true its agent is away"},
		{"is given up by force", []change{away, forced}, "true true it is out of DNS"},
		{"a site that is away is not awaited", []change{away, seenAt("us")}, "true true it is out of DNS"},
		{"nor is the removal there", []change{away, outFor(time.Minute), replaced}, "true true its traffic and its work have moved"},
		{"a database that stays is no bar", []change{database}, "true true its agent"},
		{"one that would be deleted is", []change{database, deletesData},
			"false false the set shop/web has berth.dev/delete-data, and would delete PerconaServerMySQL db"},

		{"an old report starts nothing", []change{silent}, "false false the hub has asked"},
		{"nor does it start the TTL", []change{outFor(time.Second), notYetOut, silent}, "true true the hub has asked"},
		{"and removes nothing", []change{outFor(time.Minute), silent}, "true true the hub has asked"},
		{"a stale one is refused", []change{stale("eu")}, "false false the report on the DNS of eu is stale"},
		{"and an incomplete one", []change{incomplete}, "false false the report on the DNS of eu is incomplete"},
		{"and that of an agent which cannot show its age", []change{olderAgent}, "false false its agent gives no current report"},
		{"one that turns so stops the drain where it is", []change{outFor(time.Minute), incomplete}, "true true the report on the DNS of eu"},
		{"so does a peer's", []change{outFor(time.Minute), stale("us")}, "true true the report on the DNS of us"},
		{"force does not wait for it", []change{stale("eu"), forced, seenAt("us")}, "true true it is out of DNS"},
	} {
		s := serving()
		for _, apply := range c.changes {
			apply(&s)
		}
		step := s.Next(now)
		if !strings.HasPrefix(fmt.Sprintln(step.Withdraw, step.Evict, step.Message), c.want) {
			t.Errorf("%s: %+v", c.name, step)
		}
		if strings.Contains(step.Message, "report") && step.mayRemoveWork() {
			t.Errorf("%s: work may be removed: %+v", c.name, step)
		}
	}
}
