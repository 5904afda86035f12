package soak

import (
	"os"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"berth.dev/berth/test/harness"
)

// processes are those that a soak starts, kills and starts again.
type processes struct {
	testing.TB

	// lines has each process's command line, and running its latest process.
	lines   map[string][]string
	running map[string]*harness.Process
	hubDir  string
}

func newProcesses(t testing.TB) *processes {
	return &processes{TB: t, lines: map[string][]string{}, running: map[string]*harness.Process{}, hubDir: t.TempDir()}
}

// crashReport matches what the race detector writes, and a panic, also one that a controller has recovered from.
var crashReport = regexp.MustCompile(`(?s)(WARNING: DATA RACE|Observed a panic|panic: |fatal error: ).*`)

// start starts a process, or starts it again. The test fails if that reports a panic or a race.
func (ps *processes) start(name string) *harness.Process {
	ps.Helper()
	var p *harness.Process
	// This comes after the process's end, and before that of the hub's folder.
	ps.Cleanup(func() {
		if p == nil {
			return
		}
		if found := crashReport.FindString(p.Stderr.String()); found != "" {
			ps.Errorf("%s: %.8000s", name, found)
		} else if ps.Failed() && p == ps.running[name] {
			ps.Logf("%s wrote:\n%s\n%s", name, tail(p.Stdout.String()), tail(p.Stderr.String()))
		}
		if name == hub && p == ps.running[hub] {
			ps.checkHubLogs()
		}
	})
	p = harness.MustStart(ps, ps.lines[name][0], ps.lines[name][1:]...)
	ps.running[name] = p
	return p
}

func tail(text string) string { return text[max(0, len(text)-2000):] }

func (ps *processes) checkHubLogs() {
	logs, _ := filepath.Glob(filepath.Join(ps.hubDir, "logs", "*.log"))
	for _, path := range logs {
		content, err := os.ReadFile(path)
		if found := crashReport.Find(content); found != nil || err != nil {
			ps.Errorf("the hub's %s: %.8000s%v", filepath.Base(path), found, err)
		}
	}
}

func (ps *processes) awaitStart(name string) {
	ps.Helper()
	readyLines := map[string]string{hub: "berth is up", controllers: "berth is running", agent: "Connected"}
	harness.Must(ps, ps.running[name].AwaitOutput(readyLines[name]))
}

func (ps *processes) kill(name string) {
	ps.Helper()
	ps.checkAlive()
	ps.running[name].Stop(syscall.SIGKILL)
}

func (ps *processes) checkAlive() {
	ps.Helper()
	for name, p := range ps.running {
		if p.Ended() {
			ps.Fatalf("%s ended by itself, with status %d", name, p.Wait())
		}
	}
}
