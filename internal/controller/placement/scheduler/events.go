package scheduler

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"

	"berth.dev/berth/internal/controller/placement/decisions"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/humanize"
)

// recordUpdate records the events for a write to a decision's clusters.
func (w *decisionWriter) recordUpdate(decision *clusterv1beta1.PlacementDecision, before, after decisions.Page) {
	if changes := describeChanges(before, after); len(changes) > 0 {
		w.recordEvent(decision, "DecisionUpdate", "DecisionUpdated", "decision "+decision.Name+" changed: "+humanize.List(changes))
	}
	hasNewScores := len(before.Clusters) == 0 || w.state.policy.ScoresVary()
	if hasNewScores && len(after.Clusters) > 0 {
		w.recordEvent(decision, "ScoreUpdate", "ScoreUpdated", "scores in "+decision.Name+": "+humanize.List(describeScores(after)))
	}
}

func (w *decisionWriter) recordEvent(decision *clusterv1beta1.PlacementDecision, reason, action, note string) {
	w.recorder.Record(events.Event{
		Regarding: w.placement,
		Related:   decision,
		Type:      corev1.EventTypeNormal,
		Reason:    reason,
		Action:    action,
		Note:      note,
	})
}

// describeChanges lists the added clusters as +NAME, and then the removed ones as -NAME.
func describeChanges(before, after decisions.Page) []string {
	had, has := before.ClusterNames(), after.ClusterNames()
	var changes []string
	for _, cluster := range after.Clusters {
		if !had.Has(cluster.ClusterName) {
			changes = append(changes, "+"+cluster.ClusterName)
		}
	}
	for _, cluster := range before.Clusters {
		if !has.Has(cluster.ClusterName) {
			changes = append(changes, "-"+cluster.ClusterName)
		}
	}
	return changes
}

func describeScores(page decisions.Page) []string {
	scores := make([]string, len(page.Clusters))
	for i, cluster := range page.Clusters {
		scores[i] = fmt.Sprintf("%s:%d", cluster.ClusterName, cluster.Score)
	}
	return scores
}
