// Package property runs property tests from a fixed seed, so that they never fail by chance.
package property

import (
	"flag"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

// Check runs the property that many times. The flags -rapid.seed and -rapid.checks explore further.
func Check(t *testing.T, runs int, property func(*rapid.T)) {
	t.Helper()
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": strconv.Itoa(runs), "rapid.nofailfile": "true"} {
		if !given(name) {
			if err := flag.Lookup(name).Value.Set(value); err != nil {
				t.Fatal(err)
			}
		}
	}
	rapid.Check(t, property)
}

func given(name string) (found bool) {
	flag.Visit(func(f *flag.Flag) { found = found || f.Name == name })
	return found
}
