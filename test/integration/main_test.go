// Package integration tests the built berth binary through its command line and its API.
package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"berth.dev/berth/test/harness"
)

// Tests share two hubs, each started when first needed: one that runs every
// controller, and one that runs none, for tests that start their own.
var (
	fullHub = lazyHub("all")
	bareHub = lazyHub("none")

	scratch string
	started sync.Map
)

func lazyHub(controllers string) func() (*harness.Hub, error) {
	return sync.OnceValues(func() (*harness.Hub, error) {
		hub, err := harness.Up(filepath.Join(scratch, controllers), "--controllers", controllers)
		if err == nil {
			started.Store(controllers, hub)
		}
		return hub, err
	})
}

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("", "berth-test-"); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	harness.Berth()
	status := m.Run()
	started.Range(func(_, value any) bool {
		hub := value.(*harness.Hub)
		if exit := hub.Stop(syscall.SIGINT); exit != 0 || hub.Stderr.String() != "" {
			fmt.Printf("A shared hub ended with status %d, and wrote this to standard error:\n%s", exit, &hub.Stderr)
			status = 1
		}
		return true
	})
	_ = os.RemoveAll(scratch)
	os.Exit(status)
}
