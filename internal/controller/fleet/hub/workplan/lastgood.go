package workplan

import (
	"bytes"
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/hub/rollout"
	"berth.dev/berth/internal/controller/fleet/hub/worktemplate"
)

// isLastGood reports whether the current template is on record as the last good one.
func (p *planner) isLastGood() bool {
	return p.template != nil && p.record.LastGood != nil && p.record.LastGood.Digest == p.template.Digest()
}

// recordGoodTemplate records the current template once its rollout has ended on every reachable cluster, and has succeeded on most.
func (p *planner) recordGoodTemplate() {
	if p.plan.SpecError != nil || p.plan.pendingMessage != "" || p.isHalted() || p.isLastGood() {
		return
	}
	var ready, failed int
	for _, t := range p.plan.Targets {
		switch {
		case t.State == rollout.Ready:
			ready++
		case t.State == rollout.Failed:
			failed++
		case p.isReachable(t.Name):
			return
		}
	}
	if ready <= failed {
		return
	}
	// worktemplate.Parse has marshalled it before.
	content, _ := json.Marshal(&p.snapshot.Set.Spec.ManifestWorkTemplate)
	p.record.LastGood = &berthv1.Revision{Digest: p.template.Digest(), Template: runtime.RawExtension{Raw: content}}
}

// lastGoodTemplate returns nil if there is none. It parses the record only once a halt needs that.
func (p *planner) lastGoodTemplate() *worktemplate.Template {
	if p.lastGood == nil {
		if spec := lastGoodSpec(p.record); spec != nil {
			p.lastGood, _ = worktemplate.Parse(spec, p.snapshot.Secrets, p.deletesData())
		}
	}
	return p.lastGood
}

func lastGoodSpec(record *berthv1.RolloutRecordSpec) *workv1.ManifestWorkSpec {
	var spec workv1.ManifestWorkSpec
	if record == nil || record.LastGood == nil || json.Unmarshal(record.LastGood.Template.Raw, &spec) != nil {
		return nil
	}
	return &spec
}

// SecretNames returns those that a plan may need. The record has no Secret's data, so the last good template gets today's.
func (s *Snapshot) SecretNames() []string {
	names := worktemplate.SecretNames(&s.Set.Spec.ManifestWorkTemplate)
	if s.Record != nil && s.Record.LastGood != nil && bytes.Contains(s.Record.LastGood.Template.Raw, []byte(api.FromSecretAnnotation)) {
		if spec := lastGoodSpec(s.Record); spec != nil {
			names = append(names, worktemplate.SecretNames(spec)...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
