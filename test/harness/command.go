package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Result is how a command ended.
type Result struct {
	Status         int
	Stdout, Stderr string
}

// RunCommand runs the command to its end.
func RunCommand(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	p, err := Start(cmd)
	Must(t, err)
	status := p.Wait()
	return Result{Status: status, Stdout: p.Stdout.String(), Stderr: p.Stderr.String()}
}

// RunBerth runs berth with no kubeconfig but one that the arguments name.
func RunBerth(t testing.TB, args ...string) Result {
	t.Helper()
	return RunCommand(t, Command(t.TempDir(), Berth(), args...))
}

// Succeeded ends the test if the command failed or wrote to standard error, and returns its standard output.
func (r Result) Succeeded(t testing.TB) string {
	t.Helper()
	if r.Status != 0 || r.Stderr != "" {
		t.Fatalf("exit status %d\n%s%s", r.Status, r.Stdout, r.Stderr)
	}
	return r.Stdout
}

// Refused checks for a failure that is told in one line, which has all the parts.
func (r Result) Refused(t testing.TB, parts ...string) {
	t.Helper()
	output := r.Stdout + r.Stderr
	Must(t,
		Equal("exit status", r.Status, 1),
		Contains(r.Stderr, parts...),
		Equal("lines in "+output, strings.Count(output, "\n"), 1),
	)
}

// Command runs a program to its end, with the hub's kubeconfig.
func (f Fixture) Command(program, stdin string, args ...string) Result {
	f.Helper()
	cmd := Command(f.TempDir(), program, args...)
	cmd.Env = append(cmd.Env, "KUBECONFIG="+f.Hub.Kubeconfig())
	cmd.Stdin = strings.NewReader(f.Expand(stdin))
	return RunCommand(f.TB, cmd)
}

// Berth runs berth against the hub.
func (f Fixture) Berth(args ...string) Result {
	f.Helper()
	return f.Command(Berth(), "", args...)
}

// Kubectl runs kubectl in the namespace, and returns its output. The test ends if it fails.
func (f Fixture) Kubectl(args ...string) string {
	f.Helper()
	return f.Command(Kubectl(), "", append(args, "-n", f.Namespace)...).Succeeded(f.TB)
}

// WriteFile saves the content in a new folder, and returns the file's path.
func WriteFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
