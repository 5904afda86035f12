// Package harness builds berth and runs it as users do, for tests and benchmarks.
package harness

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Timeout bounds every wait. It is for failing, not for measuring, so it is far above what a slow machine needs.
const Timeout = 60 * time.Second

// Root is the repository's folder.
var Root = sync.OnceValue(func() string {
	return filepath.Dir(mustRunGo("", "env", "GOMOD"))
})

// Berth builds the binary, which Go skips if it is current, and returns its path. $BERTH_TEST_BINARY names another.
var Berth = sync.OnceValue(func() string {
	if path := os.Getenv("BERTH_TEST_BINARY"); path != "" {
		return path
	}
	path := filepath.Join(Root(), "bin", "berth")
	mustRunGo(Root(), "build", "-ldflags=-w", "-o", path, "./cmd/berth")
	return path
})

// Kubectl returns the path of the kubectl that go.mod pins.
var Kubectl = sync.OnceValue(func() string { return mustRunGo(Root(), "tool", "-n", "kubectl") })

func mustRunGo(dir string, args ...string) string {
	var stderr bytes.Buffer
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	output, err := cmd.Output()
	if err != nil {
		panic(fmt.Sprintf("go %s: %v\n%s", strings.Join(args, " "), err, &stderr))
	}
	return strings.TrimSpace(string(output))
}

// Output collects what a process writes.
type Output struct {
	mu      sync.Mutex
	content bytes.Buffer
}

func (o *Output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.content.Write(p)
}

func (o *Output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.content.String()
}

// Process is a running or finished program.
type Process struct {
	Cmd            *exec.Cmd
	Stdout, Stderr Output
	done           chan struct{}
}

// Command prepares a program that cannot find the kubeconfig or data of whoever runs the tests.
func Command(home, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = append(os.Environ(), "HOME="+home, "XDG_DATA_HOME=", "KUBECONFIG=", "KUBERNETES_SERVICE_HOST=", "NO_PROXY=*")
	cmd.SysProcAttr = diesWithParent()
	return cmd
}

// Start runs the command in the background.
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{Cmd: cmd, done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.Stdout, &p.Stderr
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.done)
		_ = cmd.Wait()
	}()
	return p, nil
}

// Wait returns the exit status. A process that outlasts Timeout is killed, and gives -1.
func (p *Process) Wait() int {
	select {
	case <-p.done:
	case <-time.After(Timeout):
		p.Stop(syscall.SIGKILL)
	}
	return p.Cmd.ProcessState.ExitCode()
}

// Stop sends the signal and returns the exit status.
func (p *Process) Stop(signal syscall.Signal) int {
	_ = p.Cmd.Process.Signal(signal)
	return p.Wait()
}

// Await polls until the condition holds, and fails at once if the process ends first.
func (p *Process) Await(what string, holds func() bool) error {
	for deadline := time.Now().Add(Timeout); !holds(); {
		select {
		case <-p.done:
			if holds() {
				return nil
			}
			return fmt.Errorf("the process ended before %s:\n%s%s", what, &p.Stdout, &p.Stderr)
		case <-time.After(10 * time.Millisecond):
			if time.Now().After(deadline) {
				return errors.New("gave up waiting until " + what)
			}
		}
	}
	return nil
}

// AwaitOutput waits for the text on standard output.
func (p *Process) AwaitOutput(text string) error {
	return p.Await("it printed "+text, func() bool { return strings.Contains(p.Stdout.String(), text) })
}

// Ended reports whether the process has exited.
func (p *Process) Ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Done is closed when the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

var pageLine = regexp.MustCompile(`page +(http\S+)\n`)

// Page returns the address of the process's web page, with its token.
func (p *Process) Page(t testing.TB) string {
	t.Helper()
	Must(t, p.Await("it named its page", func() bool { return pageLine.MatchString(p.Stdout.String()) }))
	return pageLine.FindStringSubmatch(p.Stdout.String())[1]
}

// CPUTime is how long the process has run so far. It needs Linux.
func (p *Process) CPUTime() (total time.Duration) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.Cmd.Process.Pid))
	for _, thread := range threads {
		var running time.Duration
		if content, err := os.ReadFile(thread); err == nil {
			_, _ = fmt.Sscan(string(content), &running)
		}
		total += running
	}
	return total
}
