package member

import "testing"

func TestOrdersResumeARoleAndNeverChangeIt(t *testing.T) {
	stamp, peers := FencingToken{Epoch: 3, Revision: 7}, []string{"a", "b", "c"}
	async, group := StandaloneConfig{FencingToken: stamp, Members: 3, Primary: 1, Acks: 1}, StandaloneConfig{FencingToken: stamp, Members: 3, Primary: 1, Group: "g"}
	for name, c := range map[string]struct {
		orders  StandaloneConfig
		edit    func(*State)
		inGroup string
		want    string
	}{
		"the primary leads again":          {async, func(*State) {}, "", "lead "},
		"a replica follows again":          {async, func(s *State) { s.Ordinal = 0 }, "", "follow b"},
		"a replica follows a new address":  {async, func(s *State) { s.Ordinal, s.Intent, s.Replica.Source = 0, Following, "old" }, "", "follow b"},
		"a primary learns new addresses":   {async, func(s *State) { s.Intent = Leading }, "", "configure "},
		"a primary that is up to date":     {async, func(s *State) { s.Intent, s.Peers, s.Acks = Leading, peers, 1 }, "", ""},
		"a primary that lost its volume":   {async, func(s *State) { s.Seeded = false }, "", ""},
		"a primary whose GTIDs were reset": {async, func(s *State) { s.Rewound = true }, "", ""},
		"a volume of an earlier epoch":     {async, func(s *State) { s.Epoch-- }, "", ""},
		"berth has spoken since":           {async, func(s *State) { s.Revision++ }, "", ""},
		"a member joins its group":         {group, func(*State) {}, "c", "follow c"},
		"a group that is down stays so":    {group, func(s *State) { s.Peers = peers }, "", ""},
		"a group of one starts":            {StandaloneConfig{FencingToken: stamp, Members: 1, Group: "g"}, func(s *State) { s.Ordinal = 0 }, "", "lead "},
	} {
		self := &State{Ordinal: 1, FencingToken: stamp, Running: true, Seeded: true}
		c.edit(self)
		var got string
		if command := c.orders.Next(self, peers[:c.orders.Members], c.inGroup); command != nil {
			got = string(command.Verb) + " " + command.Source
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
