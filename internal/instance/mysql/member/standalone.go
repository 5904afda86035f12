package member

import (
	"cmp"
	"slices"
)

// StandaloneConfigFile is in ConfigDir from an uninstall until berth returns.
const StandaloneConfigFile = "orders.json"

// StandaloneConfig lets each member resume its last role while berth is uninstalled. It never changes an async primary,
// nor bootstraps a group of several members, since nothing could then prove that safe. It stops applying to a member
// as soon as that gets a command with a later fencing token.
type StandaloneConfig struct {
	FencingToken

	Members int `json:"members"`
	Primary int `json:"primary"`
	// Group is the group's name, and empty for async replication.
	Group  string `json:"group,omitempty"`
	Acks   int    `json:"acks,omitempty"`
	Voters []int  `json:"voters,omitempty"`
}

// AppliesTo reports whether the configuration holds for a member, and the member can act on it now.
func (config StandaloneConfig) AppliesTo(self *State) bool {
	isCurrent := self.Epoch == config.Epoch && !config.Before(self.FencingToken)
	isInRange := self.Ordinal < config.Members && config.Primary < config.Members
	canAct := self.Running && self.Seeded && !self.GTIDsReset && !self.Excluded && self.Busy == ""
	return isCurrent && isInRange && canAct
}

// Next returns the command that a member should give itself, or nil. addresses has each member's address, or an
// empty string if that is unknown. inGroup is the address of a member that is in the group's majority.
func (config StandaloneConfig) Next(self *State, addresses []string, inGroup string) *Command {
	if !config.AppliesTo(self) {
		return nil
	}
	c := &Command{
		Settings:     Settings{Peers: slices.Clone(addresses), Acks: config.Acks, Voters: config.Voters},
		FencingToken: config.FencingToken,
		Ordinal:      self.Ordinal,
		Group:        config.Group,
	}
	for ordinal, known := range self.Peers[:min(len(self.Peers), len(addresses))] {
		c.Peers[ordinal] = cmp.Or(c.Peers[ordinal], known)
	}
	primary := c.Peers[config.Primary]
	isAsync := config.Group == ""
	isPrimary := self.Ordinal == config.Primary
	isOutOfGroup := !isAsync && !self.Group.Joined()
	switch {
	case isOutOfGroup && config.Members == 1:
		c.Verb = Lead
	case isOutOfGroup && inGroup != "":
		c.Verb, c.Source = Follow, inGroup
	case isAsync && isPrimary && self.Intent == Idle:
		c.Verb = Lead
	case isAsync && !isPrimary && primary != "" && (self.Intent == Idle || self.Replica.Source != primary):
		c.Verb, c.Source = Follow, primary
	case !c.Equal(self.Settings):
		c.Verb = Configure
	default:
		return nil
	}
	return c
}
