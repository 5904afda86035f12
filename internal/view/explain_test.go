package view

import (
	"slices"
	"testing"

	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/status"
)

func TestAWaitChainFollowsTheFirstCauseThatIsNotReady(t *testing.T) {
	claim := func(name string) report.Ref { return report.Ref{Kind: "ServerClaim", Namespace: "shop", Name: name} }
	waiting := status.Waiting("Reason", "")
	rows := map[report.Ref]report.Row{
		claim("start"): {Outcome: waiting, Causes: []report.Ref{claim("ready"), claim("middle"), claim("other")}},
		claim("ready"): {Outcome: status.Ready("Reason", ""), Causes: []report.Ref{claim("other")}},
		claim("other"): {Outcome: waiting},
		// These two lead in circles.
		claim("middle"): {Outcome: waiting, Causes: []report.Ref{claim("start"), claim("root")}},
		claim("root"):   {Outcome: waiting, Causes: []report.Ref{claim("middle")}},
	}
	x := Explainer{rows: map[tableScope]map[report.Ref]report.Row{{area: "metal", namespace: "shop"}: rows}}
	for start, want := range map[string][]string{"start": {"middle", "root"}, "ready": nil} {
		chain, err := x.waitChain(t.Context(), claim(start), rows[claim(start)])
		var got []string
		for _, cause := range chain {
			got = append(got, cause.Name)
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("from %s: got %v and %v, want %v", start, got, err, want)
		}
	}
}

func TestOnlyPendingObjectsWaitForAControllerThatIsOff(t *testing.T) {
	failed := status.Stalled("Reason", "")
	rows := []report.Row{{Outcome: status.NotReconciled}, {Outcome: failed}}
	markControllerOff([]report.Table{{Rows: rows}}, "metal")
	if rows[0].Reason != "ControllerOff" || rows[1].Outcome != failed {
		t.Errorf("got %+v", rows)
	}
}
