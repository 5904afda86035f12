package cluster

import (
	"context"
	"fmt"
	"testing"

	"berth.dev/berth/internal/controller/rabbitmq/specs"
)

func TestScaleDownSteps(t *testing.T) {
	const classic = `[{"name": "q", "type": "classic", "durable": true, "members": ["rabbit@mq-server-2"]}]`
	const lone = `[{"name": "q", "type": "quorum", "members": ["rabbit@mq-server-2"], "online": ["rabbit@mq-server-2"]}]`
	everywhere := fmt.Sprintf(`[{"name": "q", "type": "quorum", "members": %s, "online": %[1]s}]`, members(3))
	queues := func(output string) func(*fixture) { return func(f *fixture) { f.outputs["list_queues"] = output } }
	synced := func(result string) func(*fixture) {
		return func(f *fixture) {
			f.outputs["check_if_new_quorum_queue_replicas_have_finished_initial_sync"] = `{"result": "` + result + `"}`
		}
	}
	marked := func(f *fixture) { f.snapshot.Set.Annotations[leavingAnnotation] = "2" }
	stopped := func(f *fixture) { f.setMembers(3, 2) }
	forgotten := func(f *fixture) { f.setMembers(2, 2) }
	scaled := func(f *fixture) { *f.snapshot.Set.Spec.Replicas = 2 }
	podGone := func(f *fixture) { delete(f.snapshot.Pods, 2) }
	claimGone := func(f *fixture) { f.snapshot.Claims = f.snapshot.Claims[:2] }
	hasRun := func(f *fixture) { f.cluster.Status.Applied.Nodes = 3 }
	wantedAgain := func(f *fixture) { *f.cluster.Spec.Replicas = 3 }
	delays := func(f *fixture) { f.cluster.Spec.Rabbitmq.AdditionalPlugins = []string{delayPlugin} }
	secondIsDown := func(f *fixture) { f.setMembers(3, 1) }
	noAnswer := func(f *fixture) { delete(f.outputs, "list_queues") }

	for name, c := range map[string]struct {
		edits edits
		want  string
	}{
		"a classic queue":             {edits{queues(classic)}, "ScaleDownRefused"},
		"delayed messages":            {edits{delays}, "ScaleDownRefused"},
		"a node that stays is down":   {edits{secondIsDown}, "ScalingDown"},
		"the queues are not known":    {edits{noAnswer}, reasonCommandFailed},
		"a lone member":               {edits{queues(lone)}, "add_member on 0, ScalingDown"},
		"members that are behind":     {edits{queues(everywhere), synced("error")}, "ScalingDown"},
		"members that have caught up": {edits{queues(everywhere), synced("ok")}, "shrink on 0, ScalingDown"},
		"an empty node":               {nil, "scale 3 [2], drain on 2, stop_app on 2, ScalingDown"},
		"a stopped node":              {edits{marked, stopped}, "forget_cluster_node on 0, scale 2 [2], ScalingDown"},
		"a late queue":                {edits{marked, stopped, queues(classic)}, "start_app on 2, revive on 2, scale 3 [], ScalingDown"},
		"wanted again":                {edits{marked, stopped, wantedAgain}, "start_app on 2, revive on 2, scale 3 [], ScalingDown"},
		"a forgotten node":            {edits{marked, forgotten}, "scale 2 [2], ScalingDown"},
		"its pod is stopping":         {edits{marked, forgotten, scaled}, specs.SkipChecksFile + " on 2, ScalingDown"},
		"its pod is gone":             {edits{marked, forgotten, scaled, podGone}, "delete persistence-mq-server-2, ScalingDown"},
		"it has joined again":         {edits{marked, stopped, scaled, podGone}, "scale 3 [], ScalingDown"},
		"its claim is gone":           {edits{marked, forgotten, scaled, podGone, claimGone}, "scale 2 [], ScalingDown"},
		"a node of another cluster":   {edits{forgotten}, "ScaleDownRefused"},
		"a lost node that has run":    {edits{forgotten, podGone, hasRun}, "ScaleDownRefused"},
		"a node that never ran":       {edits{forgotten, podGone}, "scale 2 [], ScalingDown"},
	} {
		f := newFixture(3, 2)
		f.setMembers(3, 3)
		got := f.with(c.edits).run(t, func(ctx context.Context, s *syncer) error { return s.scaleDown(ctx, s.snapshot.scale(s.snapshot.Set)) })
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestScale(t *testing.T) {
	atZero := func(f *fixture) {
		*f.snapshot.Set.Spec.Replicas = 0
		f.cluster.Annotations[specs.BeforeZeroAnnotation] = "5"
	}
	setGone := func(f *fixture) { f.snapshot.Set = nil }
	podsGone := func(f *fixture) { f.snapshot.Pods = nil }
	twoKnown := func(f *fixture) { f.cluster.Status.Applied.Nodes = 2 }
	marked := func(f *fixture) { f.snapshot.Set.Annotations[leavingAnnotation] = "2" }
	for name, c := range map[string]struct {
		edits        edits
		wanted, want int32
	}{
		"more":                        {nil, 5, 5},
		"fewer":                       {nil, 1, 3},
		"none":                        {nil, 0, 0},
		"none, during a removal":      {edits{marked}, 0, 3},
		"back from zero":              {edits{atZero}, 1, 5},
		"only pods and claims":        {edits{setGone, twoKnown}, 1, 3},
		"only claims":                 {edits{setGone, podsGone}, 1, 3},
		"a claim that was never used": {edits{setGone, podsGone, twoKnown}, 1, 2},
	} {
		if got := newFixture(3, c.wanted).with(c.edits).snapshot.scale(setWithStorage("10Gi")); got.replicas != c.want {
			t.Errorf("%s: got %d replicas, want %d", name, got.replicas, c.want)
		}
	}
}

func TestIsMemberOn(t *testing.T) {
	for member, want := range map[string]bool{
		"rabbit@mq-server-1":           true,
		"rabbit@mq-server-1.mq-nodes":  true,
		"rabbit@mq-server-10.mq-nodes": false,
	} {
		if got := isMemberOn(member, "mq-server-1"); got != want {
			t.Errorf("%s: got %t", member, got)
		}
	}
}
