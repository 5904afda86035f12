package soak

import (
	"flag"
	"os"
	"runtime"
	"testing"
)

// processors has a place for each test that may keep berth busy at one time.
var processors = make(chan struct{}, runtime.GOMAXPROCS(0))

// takeProcessor waits for a place, and keeps it until the test has stopped its processes.
func takeProcessor(t *testing.T) {
	processors <- struct{}{}
	t.Cleanup(func() { <-processors })
}

func TestMain(m *testing.M) {
	// All tests start at once, so that the idle one never waits behind a busy one. takeProcessor limits those.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}
