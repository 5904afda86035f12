package uninstall

import (
	"testing"

	"berth.dev/berth/internal/controller/mysql/failover"
)

func TestAStandaloneConfigHasTheQuorumOfItsKindOfReplication(t *testing.T) {
	term := failover.Term{Members: 3, Primary: 1, Source: "uuid", Voters: []int{0, 2}, DesiredAcks: 1}
	if got := standaloneConfig(term); got.Primary != 1 || got.Acks != 1 || got.Group != "" || got.Voters != nil {
		t.Errorf("async: got %+v", got)
	}
	term.Group = true
	if got := standaloneConfig(term); got.Acks != 0 || got.Group != "uuid" || len(got.Voters) != 2 {
		t.Errorf("a group: got %+v", got)
	}
}
