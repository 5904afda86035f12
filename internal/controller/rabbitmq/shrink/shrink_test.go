package shrink

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"berth.dev/berth/internal/controller/rabbitmq/rabbitmqctl"
	"berth.dev/berth/test/property"
)

// queue takes nodes as letters.
func queue(queueType, members, online string) rabbitmqctl.Queue {
	q := rabbitmqctl.Queue{Vhost: "/", Name: "q", Type: queueType, State: "running"}
	q.Durable.Value = true
	q.Members.Value = strings.Split(members, "")
	q.Online.Value = strings.Split(online, "")
	return q
}

func TestNext(t *testing.T) {
	exclusive := queue("classic", "e", "")
	exclusive.Exclusive.Value = true
	down := queue("rabbit_classic_queue", "", "")
	down.State = "down"
	for name, c := range map[string]struct {
		queue rabbitmqctl.Queue
		isLed bool
		want  string
	}{
		"a queue elsewhere":                   {queue("quorum", "abc", "ab"), false, ""},
		"a classic queue elsewhere":           {queue("classic", "a", ""), false, ""},
		"a classic queue on a node that goes": {queue("classic", "d", ""), false, ReasonRefused},
		"one that only that node knows of":    {queue("classic", "", ""), true, ReasonRefused},
		"one on a node that is down":          {down, false, ReasonRefused},
		"an exclusive one":                    {exclusive, true, ""},
		"a lone member":                       {queue("quorum", "e", "e"), true, "add a"},
		"one of three":                        {queue("stream", "ade", "ade"), false, "add b"},
		"one that was added to":               {queue("quorum", "abde", "abde"), false, "drop"},
		"a member on every node":              {queue("quorum", "abcde", "abcde"), false, "drop"},
		"a dead member that goes":             {queue("quorum", "abce", "abc"), false, "drop"},
		"a dead member that stays":            {queue("quorum", "abe", "ae"), false, "QueuesDegraded"},
		"a lone member that is dead":          {queue("quorum", "e", ""), false, "QueuesDegraded"},
		"members that are not known":          {queue("rabbit_quorum_queue", "", ""), false, "QueuesDegraded"},
	} {
		cluster := Cluster{Leaving: "e", Staying: []string{"a", "b", "c"}, Queues: []rabbitmqctl.Queue{c.queue}}
		if c.isLed {
			cluster.LedByLeaving = cluster.Queues
		}
		step := Next(cluster)
		got := step.Wait.Reason
		for _, added := range step.Add {
			got += "add " + added.Node
		}
		got += strings.Repeat("drop", len(step.Drop))
		if got != c.want {
			t.Errorf("%s gave %q, want %q", name, got, c.want)
		}
	}
}

func TestNextSpreadsNewMembersBeforeItDropsAny(t *testing.T) {
	step := Next(Cluster{
		Leaving: "e",
		Staying: []string{"a", "b", "c"},
		Queues:  []rabbitmqctl.Queue{queue("quorum", "abce", "abce"), queue("quorum", "ae", "ae"), queue("quorum", "ae", "ae")},
	})
	if len(step.Drop) > 0 || len(step.Add) != 2 || step.Add[0].Node != "b" || step.Add[1].Node != "c" {
		t.Errorf("got %+v, want new members on b and c, and none dropped", step)
	}
}

// A pass may end after any of its moves, as when berth is killed.
func TestEveryScaleDownEndsWithEnoughMembers(t *testing.T) {
	property.Check(t, 500, func(t *rapid.T) {
		nodes := strings.Split("abcdefg", "")[:rapid.IntRange(2, 7).Draw(t, "nodes")]
		staying := nodes[:rapid.IntRange(1, len(nodes)-1).Draw(t, "staying")]
		var queues []rabbitmqctl.Queue
		var had []int
		memberSets := rapid.SliceOfNDistinct(rapid.SampledFrom(nodes), 1, len(nodes), rapid.ID)
		for i, members := range rapid.SliceOfN(memberSets, 1, 4).Draw(t, "queues") {
			queues = append(queues, queue("quorum", strings.Join(members, ""), strings.Join(members, "")))
			had = append(had, len(members))
			queues[i].Name = fmt.Sprint(i)
		}
		set := func(q rabbitmqctl.Queue, members []string) {
			at := slices.IndexFunc(queues, func(other rabbitmqctl.Queue) bool { return other.Name == q.Name })
			queues[at].Members.Value, queues[at].Online.Value = members, members
		}
		for _, leaving := range slices.Backward(nodes[len(staying):]) {
			for passes := 0; ; passes++ {
				step := Next(Cluster{Leaving: leaving, Staying: staying, Queues: queues})
				if step.IsEmpty() {
					break
				} else if step.IsBlocked() || passes > 50 {
					t.Fatalf("stuck at %+v", step)
				}
				moves := rapid.IntRange(1, 4).Draw(t, "moves")
				for _, added := range step.Add[:min(moves, len(step.Add))] {
					set(added.Queue, append(slices.Clone(added.Queue.Members.Value), added.Node))
				}
				for _, q := range step.Drop[:min(moves, len(step.Drop))] {
					set(q, slices.DeleteFunc(slices.Clone(q.Members.Value), func(member string) bool { return member == leaving }))
				}
			}
		}
		for i, q := range queues {
			odd := had[i] - 1 + had[i]%2
			members := q.Members.Value
			hasGone := func(node string) bool { return !slices.Contains(staying, node) }
			if len(members) < min(odd, len(staying)) || slices.ContainsFunc(members, hasGone) {
				t.Fatalf("a queue of %d members ended on %v", had[i], members)
			}
		}
	})
}
