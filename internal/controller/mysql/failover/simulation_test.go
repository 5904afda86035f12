package failover

import (
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/test/property"
)

func TestNoAcknowledgedWriteIsLost(t *testing.T) {
	for name, group := range map[string]bool{"async": false, "group": true} {
		t.Run(name, func(t *testing.T) {
			writes, epochs := 0, int64(0)
			property.Check(t, 600, func(t *rapid.T) {
				w := newWorld(t, group, rapid.SampledFrom([]int{3, 3, 5, 1, 2, 4}).Draw(t, "size"))
				w.settle()
				for range 20 {
					w.disturb()
					w.run()
				}
				w.settle()
				writes, epochs = writes+len(w.acknowledged), epochs+w.term.Epoch-1
			})
			t.Log(writes, " writes acknowledged across ", epochs, " elections")
			if !t.Failed() && (writes < 10_000 || epochs < 500) {
				t.Error("too little happened for that to show anything")
			}
		})
	}
}

func (w *world) pick() *server {
	return w.servers[w.dice.IntN(len(w.servers))]
}

func (w *world) disturb() {
	s := w.pick()
	if w.term.Primary != Nobody && w.dice.IntN(2) == 0 {
		s = w.servers[w.term.Primary]
	}
	faults := []string{"crash", "isolate", "cut", "heal", "heal", "heal", "crash all", "resize", "promote", "errant", "lose volume"}
	fault := faults[w.dice.IntN(len(faults))]
	w.Log(fault, " ", s.Ordinal)
	switch fault {
	case "crash":
		w.crash(s)
	case "crash all":
		for _, one := range w.servers {
			w.crash(one)
		}
		w.cut[[2]int{Nobody, s.Ordinal}] = w.dice.IntN(2) == 0
	case "isolate":
		for other := Nobody; other < len(w.servers); other++ {
			w.cut[[2]int{min(other, s.Ordinal), max(other, s.Ordinal)}] = other != s.Ordinal
		}
	case "cut":
		if other := w.dice.IntN(len(w.servers)+1) - 1; other != s.Ordinal {
			w.cut[[2]int{min(other, s.Ordinal), max(other, s.Ordinal)}] = true
		}
	case "heal":
		clear(w.cut)
	case "resize":
		w.size = 1 + w.dice.IntN(5)
	case "promote":
		w.requests[s.Ordinal] = Promote
	case "errant":
		if s.Running && s.Seeded && s.Ordinal != w.term.Primary && !s.Group.Joined() && s.Intent != member.Leading && !slices.Contains(w.term.FormerPrimaries, s.UUID) && w.isSpare(s) {
			s.add(s.nextID(uuidOf(1e7+w.unique())), w.unique())
			s.errant = true
		}
	case "lose volume":
		if w.isSpare(s) {
			w.wipe(s)
		}
	}
}

// isSpare reports whether the primary is another, and has everything. Without that, no algorithm could bring the cluster back.
func (w *world) isSpare(s *server) bool {
	primary := w.servers[max(w.term.Primary, 0)]
	return !w.term.Electing && s != primary && primary.Writable && primary.Held().Contains(s.Held()) && !s.Writable && !s.Group.Joined() &&
		(!w.term.Group || w.hasQuorum(primary))
}

// run interleaves clients, servers and berth at random.
func (w *world) run() {
	for range w.dice.IntN(80) {
		switch step := w.dice.IntN(10); {
		case step < 3:
			w.decide(func() bool { return w.dice.IntN(6) == 5 })
		case step < 7:
			w.progress(w.pick())
		case step < 9:
			for _, s := range w.servers {
				w.write(s)
			}
		case len(w.late) > 0:
			i := w.dice.IntN(len(w.late))
			w.deliver(w.late[i])
			w.late = slices.Delete(w.late, i, i+1)
		}
	}
}

// settle mends the network, and expects a whole cluster with no help but the answer to a report of errant transactions.
func (w *world) settle() {
	clear(w.cut)
	var plan Plan
	for range 200 {
		for _, s := range w.servers {
			w.progress(s)
		}
		plan = w.decide(func() bool { return false })
		for ordinal, note := range plan.Notes {
			if note.Reason == ReasonErrant {
				w.requests[ordinal] = Reclone
			}
		}
		if plan.Reason == "" && len(plan.Next) == 0 && plan.Primary != Nobody {
			break
		}
	}
	if plan.Reason != "" || plan.Primary == Nobody || w.term.Members != w.size {
		w.Fatalf("the cluster did not become whole: %+v\nthe term is %+v", plan, w.term)
	}
	primary := w.servers[plan.Primary]
	before := len(w.acknowledged)
	w.write(primary)
	for _, s := range w.servers[:w.size] {
		w.progress(s)
		if !maps.Equal(s.content, primary.content) {
			w.Fatalf("member %d differs from the primary", s.Ordinal)
		}
	}
	if len(w.acknowledged) == before {
		w.Fatal("a whole cluster acknowledged no write")
	}
}
