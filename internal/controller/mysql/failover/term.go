package failover

import (
	"slices"

	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/instance/mysql/member"
)

// Nobody stands where an ordinal would.
const Nobody = -1

// Term is what berth must remember of a cluster. It is stored before anything is done that depends on it.
//
// With async replication, every acknowledged write is in Floor, or on the primary and Acks of the Voters.
// In a group, each is in Floor or on a primary that a majority of the Voters noted before it took writes.
type Term struct {
	// Group is true for Group Replication.
	Group bool `json:"group,omitempty"`
	// Members is how many pods there are to be. A member beyond them has nothing that the others lack.
	Members int `json:"members"`
	member.FencingToken
	// Primary is Nobody if the cluster's history is unknown.
	Primary int `json:"primary"`
	// Source is the UUID in the GTIDs that are now written: the primary's, or the name of the group.
	Source string `json:"source,omitempty"`
	// RequiredGTIDs is what every later primary must have.
	RequiredGTIDs gtid.Set `json:"floor,omitzero"`
	// Voters are the replicas that may acknowledge writes, or the members of the group.
	Voters []int `json:"voters,omitempty"`

	// DesiredAcks is how many acknowledgements the primary is told to wait for, and Acks how many it is known to.
	DesiredAcks int `json:"asked,omitempty"`
	Acks        int `json:"acks,omitempty"`
	// FormerPrimaries has the UUIDs of former primaries whose extra transactions no client saw acknowledged.
	FormerPrimaries []string `json:"deposed,omitempty"`

	// Founded says that the group has been seen to run. Nobody joins it before.
	Founded bool `json:"founded,omitempty"`
	// Settled says that all Voters of the group have been seen to agree on who they are, and on the primary.
	Settled bool `json:"settled,omitempty"`

	// Electing says that the members are being fenced, for the choice of another primary.
	Electing bool `json:"closing,omitempty"`
	// Successor is who a planned switchover is for.
	Successor *int `json:"successor,omitempty"`
	// Stopped says that the cluster was shut down on purpose, and has had no primary since.
	Stopped bool `json:"stopped,omitempty"`
	// Fresh says that the cluster began with no volumes, and has had no primary yet.
	Fresh bool `json:"fresh,omitempty"`

	member.Lineage
	// Promoting has the members of which one is to be a former standby's first primary.
	Promoting []int `json:"promoting,omitempty"`
	// Forgone is what members had received, and a forced promotion has gone on without.
	Forgone gtid.Set `json:"forgone,omitzero"`

	// Restore is set while the members' data is being replaced, and Restored names the last restore that did so.
	Restore  *Restoration `json:"restore,omitempty"`
	Restored string       `json:"restored,omitempty"`
}

// Unknown is the term of a cluster that is new, or whose record is lost.
func Unknown(group bool, members int) Term {
	return Term{Group: group, Members: members, FencingToken: member.FencingToken{Epoch: 1}, Primary: Nobody, Electing: true}
}

// acksFor is the most that leaves a majority able to both write and fail over.
func acksFor(size int) int { return max(size-1, 0) / 2 }

func with(ordinals []int, ordinal int) []int {
	return slices.Compact(slices.Sorted(slices.Values(append(slices.Clone(ordinals), ordinal))))
}

func without[T comparable](items []T, item T) []T {
	return slices.DeleteFunc(slices.Clone(items), func(other T) bool { return other == item })
}
