// Package integration tests the built berth binary through its command line and its API.
//
// Tests run in parallel, but for those that claim any server of a shared hub, that take all the processors,
// or in which berth has only seconds for heavy work, such as stopping its API server.
package integration

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"berth.dev/berth/internal/controller"
	"berth.dev/berth/test/harness"
)

// Tests share hubs, each started when first needed.
// The fleet has its own, since it taints the clusters that the scheduler's tests make.
var (
	fullHub = sync.OnceValues(func() (*harness.Hub, error) {
		return installedHub("full", slices.DeleteFunc(controller.All(), func(name string) bool { return name == "fleet" })...)
	})
	fleetHub = sync.OnceValues(func() (*harness.Hub, error) { return installedHub("fleet", "fleet", "placement") })

	scratch string
	started sync.Map

	// bareHubs counts those that bareHub has started. Each is either spare or lent.
	bareHubs    atomic.Int32
	spare, lent sync.Map

	refusal = regexp.MustCompile(`.*system:serviceaccount:berth-system.*`)
)

func sharedHub(name string) (*harness.Hub, error) {
	dir := filepath.Join(scratch, name)
	// The full hub begins with nothing, so that tests can look at what a first start makes.
	if name != "full" {
		if err := harness.FillDataDir(dir); err != nil {
			return nil, err
		}
	}
	hub, err := harness.Up(dir, "--controllers=none")
	if err == nil {
		started.Store(name, hub)
	}
	return hub, err
}

// bareHub lends a hub with no controllers to a test that starts its own. No other test has it meanwhile.
func bareHub() (hub *harness.Hub, err error) {
	for candidate := range spare.Range {
		if _, isTaken := spare.LoadAndDelete(candidate); isTaken {
			hub = candidate.(*harness.Hub)
			break
		}
	}
	if hub == nil {
		hub, err = sharedHub(fmt.Sprint("bare", bareHubs.Add(1)))
	}
	lent.Store(hub, true)
	return hub, err
}

// releaseHub does nothing for a hub that was not lent.
func releaseHub(hub *harness.Hub) {
	if _, wasLent := lent.LoadAndDelete(hub); wasLent {
		spare.Store(hub, true)
	}
}

// installedHub runs the controllers under the permissions that an install gives them.
func installedHub(name string, controllers ...string) (*harness.Hub, error) {
	hub, err := sharedHub(name)
	if err != nil {
		return nil, err
	}
	list := strings.Join(controllers, ",")
	kubeconfig, err := hub.AsInstalled(list)
	if err != nil {
		return nil, err
	}
	runArgs := append([]string{"run", "--kubeconfig", kubeconfig, "--controllers", list}, harness.FreePorts...)
	hub.Controllers, err = harness.Start(harness.Command(hub.Dir, harness.Berth(), runArgs...))
	if err != nil {
		return nil, err
	}
	return hub, hub.Controllers.AwaitOutput("berth is running")
}

func TestMain(m *testing.M) {
	// Tests wait for about half of their time. The flag -parallel still has the last word.
	err := flag.Set("test.parallel", fmt.Sprint(min(2*runtime.GOMAXPROCS(0), 8)))
	if err != nil {
		panic(err)
	}
	scratch, err = os.MkdirTemp("", "berth-test-")
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	harness.Berth()
	status := m.Run()
	started.Range(func(_, value any) bool {
		hub := value.(*harness.Hub)
		exit := hub.Controllers.Stop(syscall.SIGINT)
		refused := refusal.FindString(hub.Controllers.Stderr.String())
		if exit != 0 || refused != "" {
			fmt.Printf("The controllers of a shared hub ended with status %d. %s\n", exit, refused)
			status = 1
		}
		if exit := hub.Stop(syscall.SIGINT); exit != 0 || hub.Stderr.String() != "" {
			fmt.Printf("A shared hub ended with status %d, and wrote this to standard error:\n%s", exit, &hub.Stderr)
			status = 1
		}
		return true
	})
	_ = os.RemoveAll(scratch)
	os.Exit(status)
}
