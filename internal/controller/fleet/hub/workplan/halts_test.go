package workplan

import (
	"testing"
	"time"

	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/hub/rollout"
)

// halted has failed on a, which has since been removed. b has the good template.
func halted(t *testing.T) *hub {
	h := newHub(t, "ab")
	h.edit("kind: Bad", oneByOne)
	h.expect("^a")
	h.report("a", rollout.Failed)
	h.choose("b")
	h.expect("-a", "RolloutHalted")
	return h
}

func TestWhatEndsAHalt(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*hub)
		want string
	}{
		"a new template":  {func(h *hub) { h.edit("kind: Better", oneByOne) }, "^b"},
		"a larger budget": {func(h *hub) { h.edit("kind: Bad", "type: Progressive, progressive: {maxFailures: 1}") }, "^b"},
		"a resume":        {func(h *hub) { h.Set.Annotations[api.ResumeAnnotation] = "now" }, "^b"},
		"not its canary's return, which gets the good template": {func(h *hub) { h.choose("ab") }, "+a"},
		"nor a typo that is undone": {func(h *hub) {
			h.edit(`kind: "${berth.typo}"`, oneByOne)
			h.expect("", "InvalidSpec")
			h.edit("kind: Bad", oneByOne)
		}, ""},
	} {
		h := halted(t)
		c.edit(h)
		if got := h.pass(); got != c.want || (h.last.HaltMessage == "") != (got == "^b") {
			t.Errorf("%s: it writes %q, and says %q", name, got, h.last.HaltMessage)
		}
	}
}

func TestACanaryThatIsLostBeforeItIsReadyHalts(t *testing.T) {
	h := newHub(t, "ab")
	h.edit("kind: Secret", oneByOne)
	h.expect("^a")
	h.setCondition("a", clusterv1.ManagedClusterConditionAvailable, false)
	h.choose("b")
	h.expect("", "RolloutHalted", "left the rollout before it was through")
	h.setCondition("a", clusterv1.ManagedClusterConditionAvailable, true)
	h.choose("ab")
	h.report("a", rollout.Ready)
	h.expect("^b")
}

func TestAFailureAfterTheRolloutGoesWithItsCluster(t *testing.T) {
	h := newHub(t, "ab")
	h.edit("kind: ConfigMap", oneByOne)
	h.report("a", rollout.Failed)
	h.expect("", "RolloutHalted")
	h.choose("b")
	h.expect("-a")
	h.expect("", "Complete")
}

func TestACanaryThatIsDeselectedBeforeItIsThroughHalts(t *testing.T) {
	for _, state := range []rollout.State{rollout.Progressing, rollout.Ready} {
		h := newHub(t, "ab")
		h.edit("kind: Secret", "type: Progressive, progressive: {maxConcurrency: 1, minSuccessTime: 1h}")
		h.expect("^a")
		h.report("a", state)
		h.choose("bc")
		h.expect("+c", "RolloutHalted")
		h.report("a", rollout.Ready)
		h.Now = h.Now.Add(time.Hour)
		h.expect("^c")
	}
}

func TestTheFirstResumeCountsWhenNothingElseIsOnRecord(t *testing.T) {
	h := newHub(t, "")
	h.edit(`kind: "${berth.cluster.labels.kind}"`, oneByOne)
	h.Clusters["b"].Labels = map[string]string{"kind": "Secret"}
	h.choose("ab")
	h.expect("", "RolloutHalted", "has no label")
	h.Set.Annotations[api.ResumeAnnotation] = "now"
	h.expect("+b")
}

func TestACanaryThatLeavesHaltsWhileALaterPlacementIsPending(t *testing.T) {
	for _, pending := range []PendingReason{PlacementMissing, PlacementMisconfigured, PlacementDeciding} {
		h := newHub(t, "ab")
		h.edit("kind: Bad", oneByOne)
		h.expect("^a")
		h.report("a", rollout.Progressing)
		h.choose("b", "")
		h.Decisions[1].Pending = pending
		if writes := h.pass(); writes != "" || h.last.HaltMessage == "" {
			t.Errorf("q %s: it writes %q, and says %q", pending, writes, h.last.HaltMessage)
		}
	}
}

func TestACanaryThatLeavesWithItsPlacementHalts(t *testing.T) {
	h := newHub(t, "ab")
	h.edit("kind: Bad", oneByOne)
	h.expect("^a")
	h.report("a", rollout.Progressing)
	h.choose("b", "")
	h.Set.Spec.PlacementRefs[0].Name = "renamed"
	h.expect("", "RolloutHalted")
}
