package member

import (
	"cmp"
	"slices"
)

// StandaloneConfigFile is in ConfigDir from an uninstall until berth returns.
const StandaloneConfigFile = "orders.json"

// StandaloneConfig let each member take up its last role again with no berth. They never change an async primary, nor found
// a group of several, since nothing could then prove that safe. They end for a member with the first later stamp.
type StandaloneConfig struct {
	FencingToken

	Members int `json:"members"`
	Primary int `json:"primary"`
	// Group is the group's name, and empty for async replication.
	Group  string `json:"group,omitempty"`
	Acks   int    `json:"acks,omitempty"`
	Voters []int  `json:"voters,omitempty"`
}

// AppliesTo reports whether they hold for a member, and it can act on them now.
func (o StandaloneConfig) AppliesTo(self *State) bool {
	return self.Epoch == o.Epoch && !o.Before(self.FencingToken) && self.Ordinal < o.Members && o.Primary < o.Members &&
		self.Running && self.Seeded && !self.Rewound && !self.Excluded && self.Busy == ""
}

// Next returns what a member is to do, or nil. It takes each member's address, which is empty
// if it is not known, and that of one that is in the group's majority.
func (o StandaloneConfig) Next(self *State, addresses []string, inGroup string) *Command {
	if !o.AppliesTo(self) {
		return nil
	}
	c := &Command{Settings: Settings{Peers: slices.Clone(addresses), Acks: o.Acks, Voters: o.Voters}, FencingToken: o.FencingToken, Ordinal: self.Ordinal, Group: o.Group}
	for ordinal, known := range self.Peers[:min(len(self.Peers), len(addresses))] {
		c.Peers[ordinal] = cmp.Or(c.Peers[ordinal], known)
	}
	switch isGroup, primary := o.Group != "", c.Peers[o.Primary]; {
	case isGroup && !self.Group.Joined() && o.Members == 1, !isGroup && self.Ordinal == o.Primary && self.Intent == Idle:
		c.Verb = Lead
	case isGroup && !self.Group.Joined() && inGroup != "":
		c.Verb, c.Source = Follow, inGroup
	case !isGroup && self.Ordinal != o.Primary && primary != "" && (self.Intent == Idle || self.Replica.Source != primary):
		c.Verb, c.Source = Follow, primary
	case !c.Equal(self.Settings):
		c.Verb = Configure
	default:
		return nil
	}
	return c
}
