// Package rabbitmqctl runs RabbitMQ's command-line tools in a broker's pod. They need no password and
// no open port, and do what the management API cannot, such as setting plugins and forgetting a node.
package rabbitmqctl

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"berth.dev/berth/internal/controller/rabbitmq/specs"
	"berth.dev/berth/internal/runtime/kube"
)

const timeout = 2 * time.Minute

// ErrCommand is in the error of every command that failed.
var ErrCommand = errors.New("failed")

// Node is one pod's broker.
type Node struct {
	Exec           *kube.Exec
	Namespace, Pod string
}

// output returns what the command printed: to standard error if it failed. No shell is involved, so names stay text.
func (n Node) output(ctx context.Context, stdin []byte, command ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	stdout, stderr, err := n.Exec.Run(ctx, n.Namespace, n.Pod, specs.Container, stdin, command...)
	if err == nil || errors.Is(err, context.Canceled) {
		return stdout, err
	}
	cause := strings.Join(strings.Fields(strings.TrimPrefix(string(stderr), "Error:")), " ")
	if cause == "" {
		cause = err.Error()
	}
	return append(stdout, stderr...), fmt.Errorf("%s %w in pod %s: %.200s", strings.Join(command[:2], " "), ErrCommand, n.Pod, cause)
}

func (n Node) run(ctx context.Context, command ...string) error {
	_, err := n.output(ctx, nil, command...)
	return err
}

// query decodes what a command prints. A check that finds fault prints that, and also fails.
func query[T any](ctx context.Context, n Node, tool, command string, args ...string) (result T, _ error) {
	stdout, err := n.output(ctx, nil, append([]string{tool, command, "--formatter", "json"}, args...)...)
	// Erlang may print warnings first.
	start := bytes.IndexAny(stdout, "[{")
	if start >= 0 && json.NewDecoder(bytes.NewReader(stdout[start:])).Decode(&result) == nil {
		return result, err
	}
	if err == nil {
		err = fmt.Errorf("%s %s %w in pod %s: it printed no JSON that berth knows", tool, command, ErrCommand, n.Pod)
	}
	return result, err
}
