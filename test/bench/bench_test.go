// Package bench measures berth's controllers as separate processes, beside the peers named by flags.
// Each benchmark checks the results as well as timing them. They read /proc, and so need Linux.
package bench

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/test/harness"
)

const timeout = 20 * time.Minute

// contender starts a controller against the hub.
type contender struct {
	name string
	// crds is a folder of CRDs that it needs in place of berth's, if any.
	crds  string
	start func(*testing.B, *harness.Hub) *harness.Process
}

func berth(args ...string) contender {
	return contender{name: "berth", start: func(b *testing.B, hub *harness.Hub) *harness.Process { return hub.Run(b, args...) }}
}

// supervise ends the hub, and with it every wait, if the controller dies.
func (c contender) supervise(b *testing.B, hub *harness.Hub) *harness.Process {
	p := c.start(b, hub)
	go func() {
		select {
		case <-b.Context().Done():
		case <-p.Done():
			if b.Context().Err() == nil {
				fmt.Printf("%s ended:\n%.3000s\n", c.name, &p.Stderr)
				hub.Stop(syscall.SIGKILL)
			}
		}
	}()
	return p
}

// freeAddress is for peers that cannot be given port 0.
func freeAddress(b *testing.B) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(b, err)
	defer listener.Close()
	return listener.Addr().String()
}

// compare gives each contender a new hub with no controllers.
func compare(b *testing.B, contenders []contender, run func(b *testing.B, hub *harness.Hub, start func() *harness.Process)) {
	for _, c := range contenders {
		b.Run(c.name, func(b *testing.B) {
			hub := harness.MustUp(b, b.TempDir(), "--controllers=none")
			if c.crds != "" {
				apply := harness.MustStart(b, harness.Berth(), "apply", "--kubeconfig", hub.Kubeconfig(), "-f", c.crds)
				if apply.Wait() != 0 {
					b.Fatal(&apply.Stderr)
				}
			}
			run(b, hub, func() *harness.Process { return c.supervise(b, hub) })
			b.ReportMetric(0, "ns/op")
		})
	}
}

func inParallel(b *testing.B, count int, do func(i int) error) {
	b.Helper()
	var group errgroup.Group
	group.SetLimit(32)
	for i := range count {
		group.Go(func() error { return do(i) })
	}
	harness.Must(b, group.Wait())
}

func peakMemoryMiB(b *testing.B, p *harness.Process) (size float64) {
	b.Helper()
	content, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Cmd.Process.Pid))
	harness.Must(b, err)
	_, rest, _ := strings.Cut(string(content), "VmHWM:")
	_, err = fmt.Sscan(rest, &size)
	harness.Must(b, err)
	return size / 1024
}

// awaitIdle returns after a second in which the process used under 3% of a core.
func awaitIdle(b *testing.B, p *harness.Process) {
	b.Helper()
	for start := time.Now(); time.Since(start) < timeout; {
		before := p.CPUTime()
		time.Sleep(time.Second)
		if p.CPUTime()-before < 30*time.Millisecond {
			return
		}
	}
	b.Fatal("the process never came to rest")
}

// follow lists a kind, and returns a function that watches on from there until done holds for
// as many objects as are wanted. An object that stops being done counts against it again.
func follow[T client.Object](b *testing.B, hub *harness.Hub, list client.ObjectList, wanted int, done func(T) bool) (await func() error) {
	b.Helper()
	finished := map[client.ObjectKey]bool{}
	note := func(object runtime.Object) {
		key := client.ObjectKeyFromObject(object.(T))
		delete(finished, key)
		if done(object.(T)) {
			finished[key] = true
		}
	}
	harness.Must(b, hub.Client.List(b.Context(), list))
	listed, err := meta.ExtractList(list)
	harness.Must(b, err)
	for _, object := range listed {
		note(object)
	}
	stream := hub.Watch(b, list)
	return func() error {
		defer stream.Stop()
		for timeout := time.After(timeout); len(finished) < wanted; {
			select {
			case event, open := <-stream.ResultChan():
				if !open || event.Type == watch.Error {
					return fmt.Errorf("the watch ended: %v", event.Object)
				}
				note(event.Object)
			case <-hub.Done():
				return errors.New("the hub was stopped")
			case <-timeout:
				return fmt.Errorf("only %d of %d were done", len(finished), wanted)
			}
		}
		return nil
	}
}

// timed reports how long it takes from the start of act until every wait is over.
func timed(b *testing.B, unit string, act func(), waits ...func() error) {
	b.Helper()
	var group errgroup.Group
	for _, wait := range waits {
		group.Go(wait)
	}
	start := time.Now()
	act()
	harness.Must(b, group.Wait())
	b.ReportMetric(time.Since(start).Seconds(), unit)
}

func BenchmarkStart(b *testing.B) {
	harness.Berth()
	dir := b.TempDir()
	for _, start := range []string{"first", "next"} {
		var hub *harness.Hub
		timed(b, start+"-start-s", func() { hub = harness.MustUp(b, dir) })
		awaitIdle(b, hub.Process)
		b.ReportMetric(peakMemoryMiB(b, hub.Process), start+"-MiB")
		timed(b, "stop-s", func() {
			if status := hub.Stop(syscall.SIGINT); status != 0 {
				b.Fatal("exit status", status)
			}
		})
	}
	b.ReportMetric(0, "ns/op")
}
