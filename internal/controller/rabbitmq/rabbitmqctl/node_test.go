package rabbitmqctl

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
)

// cannedExec answers every command in the same way, and remembers the last one's input.
type cannedExec struct {
	stdout, stderr string
	stdin          string
}

func (e *cannedExec) Run(_ context.Context, _, _, _ string, stdin []byte, _ ...string) (stdout, stderr []byte, err error) {
	e.stdin = string(stdin)
	if e.stderr != "" {
		return []byte(e.stdout), []byte(e.stderr), errors.New("exit status 69")
	}
	return []byte(e.stdout), nil, nil
}

func TestQuorumCriticalQueues(t *testing.T) {
	const critical = `{"queues": [{"readable_name": "b"}, {"readable_name": "a"}]}`
	for name, c := range map[string]struct {
		exec  cannedExec
		want  []string
		fails bool
	}{
		"none, after a warning": {exec: cannedExec{stdout: "warning\n{}"}},
		"some":                  {exec: cannedExec{stderr: critical}, want: []string{"a", "b"}},
		"the node is down":      {exec: cannedExec{stderr: "Error: down"}, fails: true},
		"no JSON":               {exec: cannedExec{stdout: "usage"}, fails: true},
	} {
		got, err := Node{Exec: &c.exec}.QuorumCriticalQueues(t.Context())
		if !slices.Equal(got, c.want) || errors.Is(err, ErrCommand) != c.fails {
			t.Errorf("%s: got %q and %v", name, got, err)
		}
	}
}

func TestOthersHaveCommitted(t *testing.T) {
	writer := streamReplica{Role: "writer", Node: "a", Offset: optional[int64]{9}, Committed: optional[int64]{7}}
	follower := func(offset int64) streamReplica { return streamReplica{Node: "b", Offset: optional[int64]{offset}} }
	for name, c := range map[string]struct {
		replicas []streamReplica
		want     bool
	}{
		"caught up": {[]streamReplica{writer, follower(7)}, true},
		"behind":    {[]streamReplica{writer, follower(6)}, false},
		"not known": {[]streamReplica{writer}, false},
		"no writer": {[]streamReplica{{Node: "a"}, follower(7)}, false},
	} {
		if got := othersHaveCommitted(c.replicas, []string{"a", "b", "leaving"}, "leaving"); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestSetPasswordGivesRightsOnlyToANewUser(t *testing.T) {
	for username, want := range map[string]string{
		"known": `"tags":["monitoring"]}]}`,
		"new":   `"tags":["administrator"]}],"permissions":[{"configure":".*","read":".*","user":"new","vhost":"/","write":".*"}]}`,
	} {
		exec := &cannedExec{stdout: `[{"user": "known", "tags": ["monitoring"]}]`}
		err := Node{Exec: exec}.SetPassword(t.Context(), username, []byte("secret"), "/")
		if err != nil || !strings.HasSuffix(exec.stdin, want) {
			t.Errorf("%s: got %s and %v, want it to end in %s", username, exec.stdin, err, want)
		}
	}
}
