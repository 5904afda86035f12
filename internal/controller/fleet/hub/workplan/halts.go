package workplan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/hub/rollout"
	"berth.dev/berth/internal/controller/fleet/hub/worktemplate"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/humanize"
)

// followHalts ends the recorded halts that are over, paces each Placement's clusters, and records the new halts.
func (p *planner) followHalts() {
	record := p.record
	// A typo that is then undone is no new template.
	if p.template != nil && record.TemplateDigest != p.template.Digest() {
		record.TemplateDigest, record.Halts, record.Excused = p.template.Digest(), nil, nil
	}
	p.dropEndedHalts()
	isResumed := p.isNewRequest(api.ResumeAnnotation, &record.LastResume)
	if isResumed {
		p.excuse(record.Halts)
		record.Halts = nil
	}
	halts := p.pace()
	if isResumed && len(halts) > 0 {
		p.excuse(halts)
		halts = p.pace()
	}
	for _, halt := range halts {
		p.recordHalt(halt)
	}
	if all := slices.Concat(record.Halts, halts); len(all) > 0 {
		p.Halted = p.describeHalt(all[0])
	}
	if len(record.Halts)+len(record.Excused) == 0 {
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

// hasRecovered is never true for a cluster that is lost, or has lost its work.
func (p *planner) hasRecovered(failure berthv1.Failure) bool {
	if t := p.target(failure.Cluster); t != nil && t.present != nil && t.present.Digest() != failure.WorkDigest {
		// An edit of its labels has changed the template for this cluster.
		return true
	}
	work := p.works[failure.Cluster]
	return isReady(work) && work.Annotations[digestAnnotation] == failure.WorkDigest && p.isHeard(failure.Cluster)
}

func (p *planner) target(cluster string) *Target {
	at, found := slices.BinarySearchFunc(p.Targets, cluster, func(t *Target, name string) int { return cmp.Compare(t.Name, name) })
	if !found {
		return nil
	}
	return p.Targets[at]
}

// shareOf returns nil if the set does not refer to that Placement.
func (p *planner) shareOf(placement string) *share {
	if at := slices.IndexFunc(p.shares, func(s *share) bool { return s.name == placement }); at >= 0 {
		return p.shares[at]
	}
	return nil
}

func groupOfHalt(halt berthv1.Halt) rollout.Cluster {
	return rollout.Cluster{Group: halt.GroupIndex, GroupName: halt.GroupName}
}

// budgetOf follows an edit of the strategy, and not a change in the number of clusters.
func (p *planner) budgetOf(halt berthv1.Halt) int {
	if s := p.shareOf(halt.Placement); s != nil && s.pace != nil {
		return s.pace.Budget(groupOfHalt(halt), halt.Clusters)
	}
	return 0
}

// pace takes each Placement's next step, and returns the halts that the clusters' present states call for.
func (p *planner) pace() (halts []berthv1.Halt) {
	for _, s := range p.shares {
		if s.pace == nil {
			continue
		}
		clusters := p.deselectedFrom(s)
		for _, t := range s.targets {
			clusters = append(clusters, t.Cluster)
		}
		for i := range clusters {
			clusters[i].Excused = slices.Contains(p.record.Excused, clusters[i].Name)
		}
		s.step = s.pace.Next(clusters, p.Now)
		p.wakeAt(s.step.Again)
		for _, judged := range s.step.Clusters {
			t := p.target(judged.Name)
			t.State, t.Impediment = judged.State, judged.Impediment
		}
		for _, halt := range s.step.Halts {
			halts = append(halts, p.haltOf(s, halt))
		}
	}
	return halts
}

// deselectedFrom returns the clusters that left the Placement after they got a template which has yet to prove itself.
// Their failures count, or else a canary that is drained as it fails would clear the way.
func (p *planner) deselectedFrom(s *share) (clusters []rollout.Cluster) {
	if p.isProven() {
		return nil
	}
	for _, r := range p.Removals {
		stamped, _ := p.stampFor(p.template, r.Cluster)
		if cmp.Or(p.shareOf(PlacementOf(r.Work)), p.shares[0]) != s || !hasStamp(r.Work, stamped) || r.Work.DeletionTimestamp != nil {
			continue
		}
		cluster := rollout.Cluster{Name: r.Cluster, Deselected: true}
		cluster.Group, cluster.GroupName = groupOf(r.Work)
		p.follow(&cluster, r.Work)
		// If it is lost, the template may be what took it down. A typo that leaves nowhere to go cuts nothing short.
		goesOn := s.Doubt == "" && (len(s.Clusters) > 0 || s.wantsNone() && len(p.Targets) > 0)
		isMoving := goesOn && !p.hasNeverRun(r)
		cluster.CutShort = isMoving || !protocol.IsAvailable(p.Clusters[r.Cluster])
		clusters = append(clusters, cluster)
	}
	return clusters
}

func (p *planner) haltOf(s *share, found rollout.Halt) berthv1.Halt {
	first := found.Failed[0]
	halt := berthv1.Halt{Placement: s.name, GroupIndex: first.Group, GroupName: first.GroupName, Clusters: found.Size}
	for _, cluster := range found.Failed {
		failure := berthv1.Failure{Cluster: cluster.Name, Message: fmt.Sprintf("%.300s", cluster.Impediment)}
		if stamped, _ := p.stampFor(p.template, cluster.Name); hasStamp(p.works[cluster.Name], stamped) {
			failure.WorkDigest = stamped.Digest()
		}
		halt.Failures = append(halt.Failures, failure)
	}
	return halt
}

// recordHalt makes a halt outlast its clusters.
func (p *planner) recordHalt(halt berthv1.Halt) {
	isOutdated := func(t *Target) bool { return t.Work != nil && !t.IsUpdated() }
	if p.isProven() && !slices.ContainsFunc(p.Targets, isOutdated) {
		// No rollout is under way, so the fault is the cluster's, and goes with it.
		return
	}
	// A cluster that never got the template says nothing about it, and one that is on record keeps its first cause.
	halt.Failures = slices.DeleteFunc(slices.Clone(halt.Failures), func(f berthv1.Failure) bool { return f.WorkDigest == "" })
	if len(halt.Failures) <= p.budgetOf(halt) {
		return
	}
	for i := range p.record.Halts {
		recorded := &p.record.Halts[i]
		if recorded.Placement != halt.Placement || p.stageOf(*recorded) != p.stageOf(halt) {
			continue
		}
		for _, failure := range halt.Failures {
			if !slices.ContainsFunc(recorded.Failures, func(f berthv1.Failure) bool { return f.Cluster == failure.Cluster }) {
				recorded.Failures = append(recorded.Failures, failure)
			}
		}
		return
	}
	p.record.Halts = append(p.record.Halts, halt)
}

func (p *planner) stageOf(halt berthv1.Halt) string {
	if s := p.shareOf(halt.Placement); s != nil && s.pace != nil {
		return s.pace.Stage(groupOfHalt(halt))
	}
	return ""
}

func (p *planner) describeHalt(halt berthv1.Halt) string {
	var failures []string
	for _, failure := range halt.Failures {
		failures = append(failures, failure.Cluster+" ("+failure.Message+")")
	}
	return fmt.Sprintf("%s failed%s, and %d may: %s; mend the template, or go on regardless with %s",
		humanize.Count(len(failures), "cluster"), p.stageOf(halt), p.budgetOf(halt), humanize.List(failures), command("resume", p.Set))
}

func (p *planner) isProven() bool {
	return p.template != nil && p.record.LastGood != nil && p.record.LastGood.Digest == p.template.Digest()
}

// rememberGoodTemplate does so once the rollout is over on every cluster that is heard, and has succeeded on most.
func (p *planner) rememberGoodTemplate() {
	if p.Mistake != nil || p.doubt != "" || p.Halted != "" || p.isProven() {
		return
	}
	ready, failed := 0, 0
	for _, t := range p.Targets {
		switch {
		case t.State == rollout.Ready:
			ready++
		case t.State == rollout.Failed:
			failed++
		case p.isHeard(t.Name):
			return
		}
	}
	if ready <= failed {
		return
	}
	// stamp.Parse has marshalled it before.
	content, _ := json.Marshal(&p.Set.Spec.ManifestWorkTemplate)
	p.record.LastGood = &berthv1.Revision{Digest: p.template.Digest(), Template: runtime.RawExtension{Raw: content}}
}

// lastGoodTemplate returns nil if there is none. It parses that only once a halt needs it.
func (p *planner) lastGoodTemplate() *worktemplate.Template {
	if p.lastGood == nil && p.record.LastGood != nil {
		var spec workv1.ManifestWorkSpec
		if json.Unmarshal(p.record.LastGood.Template.Raw, &spec) == nil {
			p.lastGood, _ = worktemplate.Parse(&spec, protocol.DeletesData(p.Set))
		}
	}
	return p.lastGood
}
