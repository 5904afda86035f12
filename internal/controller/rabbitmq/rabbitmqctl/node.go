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
)

const commandTimeout = 2 * time.Minute

// ErrCommand is in the error of every command that failed.
var ErrCommand = errors.New("failed")

// Executor runs a command in a container, as kubectl exec does. It returns what the command wrote, also when it fails.
type Executor interface {
	Run(ctx context.Context, namespace, pod, container string, stdin []byte, command ...string) (stdout, stderr []byte, err error)
}

// Node is the broker in one pod.
type Node struct {
	Exec                      Executor
	Namespace, Pod, Container string
}

// output returns what the command printed, which includes standard error if it failed. No shell is involved, so names stay text.
func (n Node) output(ctx context.Context, stdin []byte, command ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	stdout, stderr, err := n.Exec.Run(ctx, n.Namespace, n.Pod, n.Container, stdin, command...)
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

// query decodes what a command prints. A health check that finds a problem prints it and also fails, so both results may be set.
func query[T any](ctx context.Context, n Node, tool, command string, args ...string) (T, error) {
	var result T
	stdout, err := n.output(ctx, nil, append([]string{tool, command, "--formatter", "json"}, args...)...)
	// Erlang may print warnings first.
	start := bytes.IndexAny(stdout, "[{")
	isDecoded := start >= 0 && json.NewDecoder(bytes.NewReader(stdout[start:])).Decode(&result) == nil
	if !isDecoded && err == nil {
		return result, fmt.Errorf("%s %s %w in pod %s: it printed no JSON that berth knows", tool, command, ErrCommand, n.Pod)
	}
	return result, err
}

// ReadFile returns a file of the broker's container.
func (n Node) ReadFile(ctx context.Context, path string) ([]byte, error) {
	return n.output(ctx, nil, "cat", path)
}

// Touch creates an empty file in the broker's container.
func (n Node) Touch(ctx context.Context, path string) error {
	return n.run(ctx, "touch", path)
}

// SetPlugins enables the given plugins, and disables all others.
func (n Node) SetPlugins(ctx context.Context, plugins []string) error {
	return n.run(ctx, append([]string{"rabbitmq-plugins", "set"}, plugins...)...)
}

// Shutdown stops the broker in good order, which ends its container.
func (n Node) Shutdown(ctx context.Context) error { return n.run(ctx, "rabbitmqctl", "stop") }

// StopApp hands over the queues that the node leads, closes its connections and stops its broker. The pod keeps running.
func (n Node) StopApp(ctx context.Context) error {
	if err := n.run(ctx, "rabbitmq-upgrade", "drain"); err != nil {
		return err
	}
	return n.run(ctx, "rabbitmqctl", "stop_app")
}

// StartApp undoes StopApp, however far that got.
func (n Node) StartApp(ctx context.Context) error {
	if err := n.run(ctx, "rabbitmqctl", "start_app"); err != nil {
		return err
	}
	return n.run(ctx, "rabbitmq-upgrade", "revive")
}
