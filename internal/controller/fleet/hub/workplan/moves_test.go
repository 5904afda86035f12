package workplan

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/fleet/hub/drain"
	"berth.dev/berth/internal/controller/fleet/hub/rollout"
	"berth.dev/berth/internal/controller/fleet/hub/traffic"
	"berth.dev/berth/internal/runtime/status"
)

func TestWhatKeepsACopyThatIsReplaced(t *testing.T) {
	const chosenAgain = "may be about to choose it again"
	for name, c := range map[string]struct {
		edit         func(*hub)
		writes, says string
	}{
		"nothing":                       {func(*hub) {}, "-a", "it is being removed from a"},
		"the scheduler's next decision": {func(h *hub) { h.Upcoming = sets.New("a") }, "", chosenAgain},
		"a member that is back, and still tainted": {func(h *hub) {
			h.Clusters["a"].Annotations[api.AutomaticTaintAnnotation] = clusterv1.ManagedClusterTaintUnreachable
		}, "", chosenAgain},
		"a drain that is called off": {func(h *hub) { drain.SetTaint(h.Clusters["a"], true, h.Now) }, "", chosenAgain},
		"an invalid template":        {func(h *hub) { h.edit(`kind: "${berth.typo}"`, "") }, "", "nothing moves while"},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHub(t, "ab")
			h.choose("b")
			c.edit(h)
			h.expect(c.writes, c.says)
		})
	}
}

// drain has begun, and the site is still in DNS.
func (h *hub) drain(name string) {
	h.Clusters[name].Annotations[api.DrainAnnotation] = "true"
	drain.SetTaint(h.Clusters[name], true, h.Now)
}

func (h *hub) finishWithdrawal(name string) {
	drain.Step{Outcome: status.Waiting(drain.ReasonMoving, "test"), Withdraw: true, Withdrawn: true}.SetConditions(h.Clusters[name])
}

func TestADrainedCopyGoesOnceTheSiteIsOutOfDNS(t *testing.T) {
	h := newHub(t, "ab")
	h.drain("a")
	h.choose("b")
	h.expect("", "the drain has yet to take the site out of DNS")
	h.finishWithdrawal("a")
	h.expect("-a")
}

func TestADrainDeletesDataOnlyByForce(t *testing.T) {
	h := newHub(t, "ab")
	h.Set.Annotations[api.DeleteDataAnnotation] = "true"
	h.edit("apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: uploads}", "")
	h.expect("^a ^b")
	h.report("ab", rollout.Ready)
	h.drain("a")
	h.finishWithdrawal("a")
	h.choose("b")
	h.expect("", "the drain of the cluster is refused")
	h.Clusters["a"].Annotations[api.DrainAnnotation] = api.DrainByForce
	h.expect("-a")
}

// leaving has a set that moves from a to b, whose reports both say that only b is answered.
func leaving(t *testing.T) *hub {
	h := newHub(t, "ab")
	for _, name := range []string{"a", "b"} {
		sites := []k8gbv1.Site{{GeoTag: "a", Health: k8gbv1.Leaving}, {GeoTag: "b", Health: k8gbv1.Healthy, Answered: true}}
		h.setCondition(name, api.ConditionSiteReported, true)
		h.Sites[name] = traffic.Site{Cluster: h.Clusters[name], Report: &berthv1.SiteReportSpec{
			GeoTag: name, Hosts: []k8gbv1.Answer{{Host: "www", TTL: 30, Sites: sites}},
			Works: []berthv1.WorkHosts{{Name: workName(h.Set), Hosts: []string{"www"}}},
		}}
	}
	h.choose("b")
	h.expect("", "has asked its agent")
	return h
}

// answerRequest has the old site repeat a request of that time.
func (h *hub) answerRequest(at time.Time) {
	h.Sites["a"].Report.RequestedAt = at.Format(time.RFC3339)
}

func TestAReportFromBeforeTheStepIsNotCurrent(t *testing.T) {
	h := leaving(t)
	h.answerRequest(h.Now.Add(-time.Second))
	h.expect("", "has asked its agent")
	h.answerRequest(h.Now)
	h.expect("", "may keep its addresses")
}

func TestAPeersStaleReportHoldsAMove(t *testing.T) {
	h := leaving(t)
	h.answerRequest(h.Now)
	h.setCondition("b", api.ConditionSiteReported, false)
	h.expect("", "the report on the DNS of b is stale")
	h.setCondition("b", api.ConditionSiteReported, true)
	h.expect("", "may keep its addresses")
}

// The old site is answered while the new copy is down, which may fall between two passes.
func TestTheTTLStartsAgainWhenTheNewCopyHasBeenDown(t *testing.T) {
	h := leaving(t)
	h.answerRequest(h.Now)
	h.expect("", "may keep its addresses")
	h.Now = h.Now.Add(time.Minute)
	h.report("b", rollout.Ready)
	h.answerRequest(h.Now)
	h.expect("", "may keep its addresses")
	h.Now = h.Now.Add(time.Minute)
	h.answerRequest(h.Now)
	h.expect("-a")
}

func TestAReportFromBeforeTheEndOfTheTTLRemovesNothing(t *testing.T) {
	h := leaving(t)
	h.answerRequest(h.Now)
	h.expect("", "may keep its addresses")
	h.Now = h.Now.Add(34 * time.Second)
	h.answerRequest(h.Now.Add(-2 * time.Second))
	h.expect("", "has asked its agent")
	h.answerRequest(h.Now)
	h.expect("-a")
}
