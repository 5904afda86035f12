package status

import (
	"errors"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/api"
)

var (
	ready    = Ready("Bound", "it has %s", "a server")
	waiting  = Waiting("NoServer", "none is free")
	stalled  = Stalled("InvalidSelector", "fix it")
	retrying = Retrying(errors.New("timeout"))
)

func atGeneration(generation int64, list *[]metav1.Condition) Conditions {
	return ConditionsOf(&metav1.ObjectMeta{Generation: generation}, list)
}

func TestAnOutcomeReadsBackOnlyForItsGeneration(t *testing.T) {
	outcomes := []Outcome{ready, waiting, stalled, retrying}
	for _, earlier := range outcomes {
		for _, outcome := range outcomes {
			var list []metav1.Condition
			conditions := atGeneration(1, &list)
			conditions.Record(earlier)
			conditions.Record(outcome)
			if got := conditions.Outcome(); got != outcome {
				t.Errorf("after %v, %v reads back as %v", earlier, outcome, got)
			}
			if got := atGeneration(2, &list).Outcome(); got != NotReconciled {
				t.Errorf("after an edit, %v reads back as %v", outcome, got)
			}
		}
	}
}

func TestConfirm(t *testing.T) {
	for name, c := range map[string]struct{ recorded, expected, want Outcome }{
		"the same reason":           {recorded: waiting, expected: Waiting("NoServer", "in other words"), want: waiting},
		"another reason":            {recorded: ready, expected: waiting, want: NotReconciled},
		"an error is worth showing": {recorded: retrying, expected: ready, want: retrying},
	} {
		var list []metav1.Condition
		conditions := atGeneration(1, &list)
		conditions.Record(c.recorded)
		if got := conditions.Confirm(c.expected); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestALongMessageIsCutBetweenCharacters(t *testing.T) {
	var list []metav1.Condition
	atGeneration(1, &list).Set(api.ConditionReady, false, "Long", strings.Repeat("é", 40000))
	if list[0].Message != strings.Repeat("é", maxMessage)+"…" {
		t.Errorf("the message has %d bytes", len(list[0].Message))
	}
}

func TestUnsupportedNamesTheFieldsThatAreSet(t *testing.T) {
	type Inline struct {
		Proxy string `json:"proxy,omitempty"`
	}
	type spec struct {
		Inline `json:",inline"`

		Size  int   `json:"size"`
		Vault *bool `json:"vault,omitempty"`
		Unset bool  `json:"unset"`
	}
	fields := FieldsSet("spec", spec{Inline: Inline{Proxy: "a"}, Size: 3, Vault: new(false)}, "size")
	if !slices.Equal(fields, []string{"spec.proxy", "spec.vault"}) {
		t.Errorf("the fields are %q", fields)
	}

	var list []metav1.Condition
	conditions := atGeneration(1, &list)
	conditions.SetUnsupported(Ignored{Fields: fields, Why: "not here"}, Ignored{Why: "unused"}, Ignored{Fields: []string{"a"}, Why: "no"})
	const want = "spec.proxy, spec.vault: not here; a: no"
	if got := conditions.Current(api.ConditionUnsupported); got == nil || got.Message != want {
		t.Errorf("got %v, want the message %q", got, want)
	}
	conditions.SetUnsupported(Ignored{Why: "unused"})
	if len(list) > 0 {
		t.Errorf("with no field set, the conditions are %v", list)
	}
}
