package member

import "testing"

func TestAStandaloneMemberResumesItsRoleAndNeverChangesIt(t *testing.T) {
	token := FencingToken{Epoch: 3, Revision: 7}
	peers := []string{"a", "b", "c"}
	async := StandaloneConfig{FencingToken: token, Members: 3, Primary: 1, Acks: 1}
	group := StandaloneConfig{FencingToken: token, Members: 3, Primary: 1, Group: "g"}
	groupOfOne := StandaloneConfig{FencingToken: token, Members: 1, Group: "g"}
	followOldAddress := func(s *State) {
		s.Ordinal = 0
		s.Intent = Following
		s.Replica.Source = "old"
	}
	for name, c := range map[string]struct {
		config  StandaloneConfig
		edit    func(*State)
		inGroup string
		want    string
	}{
		"the primary leads again":          {async, func(*State) {}, "", "lead "},
		"a replica follows again":          {async, func(s *State) { s.Ordinal = 0 }, "", "follow b"},
		"a replica follows a new address":  {async, followOldAddress, "", "follow b"},
		"a primary learns new addresses":   {async, func(s *State) { s.Intent = Leading }, "", "configure "},
		"a primary that is up to date":     {async, func(s *State) { s.Intent, s.Peers, s.Acks = Leading, peers, 1 }, "", ""},
		"a primary that lost its volume":   {async, func(s *State) { s.Seeded = false }, "", ""},
		"a primary whose GTIDs were reset": {async, func(s *State) { s.GTIDsReset = true }, "", ""},
		"an excluded member":               {async, func(s *State) { s.Excluded = true }, "", ""},
		"a member that is busy":            {async, func(s *State) { s.Busy = Clone }, "", ""},
		"a volume of an earlier epoch":     {async, func(s *State) { s.Epoch-- }, "", ""},
		"berth has spoken since":           {async, func(s *State) { s.Revision++ }, "", ""},
		"a member joins its group":         {group, func(*State) {}, "c", "follow c"},
		"a group that is down stays so":    {group, func(s *State) { s.Peers = peers }, "", ""},
		"a group of one starts":            {groupOfOne, func(s *State) { s.Ordinal = 0 }, "", "lead "},
	} {
		self := &State{Ordinal: 1, FencingToken: token, Running: true, Seeded: true}
		c.edit(self)
		var got string
		if command := c.config.Next(self, peers[:c.config.Members], c.inGroup); command != nil {
			got = string(command.Verb) + " " + command.Source
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
