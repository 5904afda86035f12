package failover

import (
	"encoding/json"
	"testing"

	"berth.dev/berth/internal/instance/mysql/member"
)

// The record of every running cluster has this format, term.v1.
func TestATermIsStoredAsItWasReleased(t *testing.T) {
	term := Term{
		Group:               true,
		Members:             3,
		FencingToken:        member.FencingToken{Epoch: 4, Revision: 5},
		Primary:             1,
		Source:              "s",
		RequiredGTIDs:       upTo(source, 7),
		Voters:              []int{0, 2},
		DesiredAcks:         2,
		Acks:                1,
		FormerPrimaries:     []string{"f"},
		Bootstrapped:        true,
		VotersAgreed:        true,
		Electing:            true,
		Successor:           new(2),
		Stopped:             true,
		Fresh:               true,
		Lineage:             member.Lineage{Followed: "l", Standby: true},
		PromotionCandidates: []int{1},
		DiscardedGTIDs:      upTo(source, 9),
		Restore:             &StagedRestore{ID: "r", Ordinal: 2},
		Restored:            "q",
	}
	want := `{"group":true,"members":3,"epoch":4,"revision":5,"primary":1,"source":"s","floor":"` + source + `:1-7",` +
		`"voters":[0,2],"asked":2,"acks":1,"deposed":["f"],"founded":true,"settled":true,"closing":true,"successor":2,` +
		`"stopped":true,"fresh":true,"followed":"l","standby":true,"promoting":[1],"forgone":"` + source + `:1-9",` +
		`"restore":{"id":"r","ordinal":2},"restored":"q"}`
	if got, err := json.Marshal(term); err != nil || string(got) != want {
		t.Errorf("got  %s (%v)\nwant %s", got, err, want)
	}
}
