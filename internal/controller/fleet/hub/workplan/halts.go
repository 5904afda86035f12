package workplan

import (
	"fmt"
	"slices"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/hub/rollout"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/humanize"
)

// updateHalts ends the recorded halts that are over, takes each rollout's next step, and records the new halts.
func (p *planner) updateHalts() {
	record := p.record
	// Halts are about one template. An invalid template does not end them, so that a typo which is then undone changes nothing.
	if p.template != nil && record.TemplateDigest != p.template.Digest() {
		record.TemplateDigest = p.template.Digest()
		record.Halts = nil
		record.Excused = nil
	}
	p.dropEndedHalts()
	isResumed := p.takeRequest(api.ResumeAnnotation, &record.LastResume)
	if isResumed {
		p.excuse(record.Halts)
		record.Halts = nil
	}
	halts := p.stepRollouts()
	if isResumed && len(halts) > 0 {
		// A resume also covers the failures that were not on record.
		p.excuse(halts)
		halts = p.stepRollouts()
	}
	for _, halt := range halts {
		p.recordHalt(halt)
	}
	if all := slices.Concat(record.Halts, halts); len(all) > 0 {
		p.plan.HaltMessage = p.describeHalt(all[0])
	}
	if len(record.Halts) == 0 && len(record.Excused) == 0 {
		// A rollout that goes well writes no record.
		record.TemplateDigest = ""
	}
}

func (p *planner) excuse(halts []berthv1.Halt) {
	for _, halt := range halts {
		for _, failure := range halt.Failures {
			p.record.Excused = append(p.record.Excused, failure.Cluster)
		}
	}
}

func (p *planner) dropEndedHalts() {
	var lasting []berthv1.Halt
	for _, halt := range p.record.Halts {
		halt.Failures = slices.DeleteFunc(halt.Failures, p.hasRecovered)
		if len(halt.Failures) > p.budgetOf(halt) {
			lasting = append(lasting, halt)
		}
	}
	p.record.Halts = lasting
}

// hasRecovered reports whether a recorded failure is over. A cluster that is unreachable, or has lost its work, cannot show that.
func (p *planner) hasRecovered(failure berthv1.Failure) bool {
	if t := p.target(failure.Cluster); t != nil && t.current != nil && t.current.Digest() != failure.WorkDigest {
		// An edit of its labels has changed the template for this cluster.
		return true
	}
	work := p.works[failure.Cluster]
	return isReady(work) && work.Annotations[digestAnnotation] == failure.WorkDigest && p.isReachable(failure.Cluster)
}

// stepRollouts takes each Placement's next step, and returns the halts that the clusters' present states call for.
func (p *planner) stepRollouts() []berthv1.Halt {
	var halts []berthv1.Halt
	for _, placement := range p.plan.rollouts {
		if placement.strategy == nil {
			continue
		}
		clusters := p.deselectedFrom(placement)
		for _, t := range placement.targets {
			clusters = append(clusters, t.Cluster)
		}
		for i := range clusters {
			clusters[i].Excused = slices.Contains(p.record.Excused, clusters[i].Name)
		}
		placement.step = placement.strategy.Next(clusters, p.snapshot.Now)
		p.requeueAt(placement.step.RequeueAt)
		for _, cluster := range placement.step.Clusters {
			t := p.target(cluster.Name)
			t.State = cluster.State
			t.Message = cluster.Message
		}
		for _, halt := range placement.step.Halts {
			halts = append(halts, p.newHalt(placement.name, halt))
		}
	}
	return halts
}

// deselectedFrom returns the clusters that left the Placement after they got a template which is not yet known to be good.
// Their failures count, or else a canary that is drained as it fails would let the template through.
func (p *planner) deselectedFrom(placement *placementRollout) []rollout.Cluster {
	if p.isLastGood() {
		return nil
	}
	// A Placement that is left with no cluster by a typo interrupts nothing, since its rollout cannot go on.
	decision := placement.decision
	hasOtherClusters := len(decision.Clusters) > 0 || (decision.WantsNone() && len(p.plan.Targets) > 0)
	goesOn := decision.Pending == "" && hasOtherClusters

	var clusters []rollout.Cluster
	for _, r := range p.plan.Removals {
		// A work whose Placement the set no longer refers to counts for the first.
		if p.rolloutsFor(r.Work)[0] != placement || r.Work.DeletionTimestamp != nil {
			continue
		}
		if rendered, _ := p.render(p.template, r.Cluster); !hasTemplate(r.Work, rendered) {
			continue
		}
		cluster := rollout.Cluster{Name: r.Cluster, Deselected: true}
		cluster.Group, cluster.GroupName = groupOf(r.Work)
		p.setProgress(&cluster, r.Work)
		isMoving := goesOn && !p.hasNeverRun(r)
		// If the cluster is away, the template may be what took it down.
		cluster.Interrupted = isMoving || !protocol.IsAvailable(p.snapshot.Clusters[r.Cluster])
		clusters = append(clusters, cluster)
	}
	return clusters
}

// newHalt returns a halt in the form that the record has. A failure has no digest if the cluster never got the template.
func (p *planner) newHalt(placement string, found rollout.Halt) berthv1.Halt {
	first := found.Failed[0]
	halt := berthv1.Halt{Placement: placement, GroupIndex: first.Group, GroupName: first.GroupName, Clusters: found.Size}
	for _, cluster := range found.Failed {
		failure := berthv1.Failure{Cluster: cluster.Name, Message: fmt.Sprintf("%.300s", cluster.Message)}
		if rendered, _ := p.render(p.template, cluster.Name); hasTemplate(p.works[cluster.Name], rendered) {
			failure.WorkDigest = rendered.Digest()
		}
		halt.Failures = append(halt.Failures, failure)
	}
	return halt
}

// recordHalt puts a halt on record, so that it lasts after its failed clusters have gone.
func (p *planner) recordHalt(halt berthv1.Halt) {
	isOutdated := func(t *Target) bool { return t.Work != nil && !t.IsUpdated() }
	if p.isLastGood() && !slices.ContainsFunc(p.plan.Targets, isOutdated) {
		// No rollout is under way, so the cause is in the cluster, and the halt ends when that cluster goes.
		return
	}
	// A cluster that never got the template says nothing about it.
	halt.Failures = slices.DeleteFunc(slices.Clone(halt.Failures), func(f berthv1.Failure) bool { return f.WorkDigest == "" })
	if len(halt.Failures) <= p.budgetOf(halt) {
		return
	}
	index := slices.IndexFunc(p.record.Halts, func(recorded berthv1.Halt) bool {
		return recorded.Placement == halt.Placement && p.stageOf(recorded) == p.stageOf(halt)
	})
	if index < 0 {
		p.record.Halts = append(p.record.Halts, halt)
		return
	}
	recorded := &p.record.Halts[index]
	for _, failure := range halt.Failures {
		// A cluster that is on record keeps its first cause.
		if !slices.ContainsFunc(recorded.Failures, func(f berthv1.Failure) bool { return f.Cluster == failure.Cluster }) {
			recorded.Failures = append(recorded.Failures, failure)
		}
	}
}

// budgetOf returns how many failures the halt's stage allows. It follows an edit of the strategy, but not a new number of clusters.
func (p *planner) budgetOf(halt berthv1.Halt) int {
	placement := p.rolloutNamed(halt.Placement)
	if placement == nil || placement.strategy == nil {
		return 0
	}
	return placement.strategy.Budget(groupOfHalt(halt), halt.Clusters)
}

func (p *planner) stageOf(halt berthv1.Halt) string {
	placement := p.rolloutNamed(halt.Placement)
	if placement == nil || placement.strategy == nil {
		return ""
	}
	return placement.strategy.DescribeStage(groupOfHalt(halt))
}

func groupOfHalt(halt berthv1.Halt) rollout.Cluster {
	return rollout.Cluster{Group: halt.GroupIndex, GroupName: halt.GroupName}
}

func (p *planner) describeHalt(halt berthv1.Halt) string {
	var failures []string
	for _, failure := range halt.Failures {
		failures = append(failures, failure.Cluster+" ("+failure.Message+")")
	}
	count := humanize.Count(len(failures), "cluster")
	resume := rolloutCommand("resume", p.snapshot.Set)
	return fmt.Sprintf("%s failed%s, and %d may: %s; fix the template, or go on regardless with %s",
		count, p.stageOf(halt), p.budgetOf(halt), humanize.List(failures), resume)
}
