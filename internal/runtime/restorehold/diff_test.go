package restorehold

import (
	"slices"
	"strings"
	"testing"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/runtime/report"
)

func server(name string) report.Ref { return report.Ref{Kind: "Server", Name: name} }

// finished returns a diff with two differences, and two objects that were not compared, after an edit.
func finished(edit func(*Diff, *berthv1.HubRestore)) *Diff {
	record := &berthv1.HubRestore{}
	record.UID = "1"
	diff := &Diff{Servers: 2}
	diff.Add(server("b"), true, "it is on", "it is powered\noff")
	diff.Add(server("a"), false, "it is off", "it stays off")
	diff.Unseen = []Unseen{
		{Ref: server("c"), Why: "no answer"},
		{Ref: report.Ref{Kind: "ManagedCluster", Name: "paris"}, Why: "no agent"},
	}
	edit(diff, record)
	diff.Finish(record)
	return diff
}

func unedited(*Diff, *berthv1.HubRestore) {}

func TestTheCodeChangesWithWhatAPersonConfirms(t *testing.T) {
	original := finished(unedited).Code
	if original != "4054391b" {
		t.Errorf("the code is %s", original)
	}
	for name, c := range map[string]struct {
		edit    func(*Diff, *berthv1.HubRestore)
		changes bool
	}{
		"another restore":          {func(_ *Diff, record *berthv1.HubRestore) { record.UID = "2" }, true},
		"another server":           {func(d *Diff, _ *berthv1.HubRestore) { d.Differences[0].Name = "d" }, true},
		"another finding":          {func(d *Diff, _ *berthv1.HubRestore) { d.Differences[0].Found = "it is new" }, true},
		"another consequence":      {func(d *Diff, _ *berthv1.HubRestore) { d.Differences[0].Then = "it is erased" }, true},
		"one more is compared":     {func(d *Diff, _ *berthv1.HubRestore) { d.Unseen = d.Unseen[1:] }, true},
		"differences out of order": {func(d *Diff, _ *berthv1.HubRestore) { slices.Reverse(d.Differences) }, false},
		"the unseen out of order":  {func(d *Diff, _ *berthv1.HubRestore) { slices.Reverse(d.Unseen) }, false},
		"another cause of silence": {func(d *Diff, _ *berthv1.HubRestore) { d.Unseen[0].Why = "timeout" }, false},
	} {
		if changed := finished(c.edit).Code != original; changed != c.changes {
			t.Errorf("%s: the code has changed: %t", name, changed)
		}
	}
}

func TestThereIsACodeWhileAnythingIsHeld(t *testing.T) {
	for name, c := range map[string]struct {
		diff                 Diff
		isConfirmed, hasCode bool
	}{
		"an empty hub":             {hasCode: true},
		"all is confirmed":         {isConfirmed: true},
		"a server":                 {diff: Diff{Servers: 1}, isConfirmed: true, hasCode: true},
		"a cluster":                {diff: Diff{Clusters: 1}, isConfirmed: true, hasCode: true},
		"an inventory-only server": {diff: Diff{InventoryOnly: 1}, isConfirmed: true, hasCode: true},
		"an unseen server":         {diff: Diff{Unseen: []Unseen{{Ref: server("a")}}}, isConfirmed: true, hasCode: true},
	} {
		record := &berthv1.HubRestore{}
		record.Spec.Confirmed = c.isConfirmed
		c.diff.Finish(record)
		if (c.diff.Code != "") != c.hasCode {
			t.Errorf("%s: the code is %q", name, c.diff.Code)
		}
	}
}

func TestWhatIsDestructiveOrStaysHeldIsShown(t *testing.T) {
	diff := finished(unedited)
	if got := diff.UnseenOf("Server"); !slices.Equal(got, []string{"c"}) {
		t.Errorf("the servers that stay held are %q", got)
	}
	var printed strings.Builder
	diff.Print(&printed)
	const want = `Compared with it: 2 servers and 0 clusters, with 2 differences.

Server a
  found  it is off
  then   it stays off

Server b
  found  it is on
  then   DESTRUCTIVE: it is powered off

These could not be compared, and stay held when you confirm the rest:
  ManagedCluster paris: no agent
  Server c: no answer
`
	if !strings.HasSuffix(printed.String(), want) {
		t.Errorf("got:\n%s", &printed)
	}
}
