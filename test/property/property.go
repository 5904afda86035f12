// Package property runs property tests from a fixed seed, so that they never fail by chance.
package property

import (
	"cmp"
	"flag"
	"os"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

// seedVariable names another seed for the tests of all packages. With 0, each test takes a new one, and prints it if it fails.
const seedVariable = "BERTH_PROPERTY_SEED"

// Check runs the property that many times. The flags -rapid.seed and -rapid.checks explore further.
func Check(t *testing.T, runs int, property func(*rapid.T)) {
	t.Helper()
	defaults := map[string]string{
		"rapid.seed":       cmp.Or(os.Getenv(seedVariable), "1"),
		"rapid.checks":     strconv.Itoa(runs),
		"rapid.nofailfile": "true",
	}
	for name, value := range defaults {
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
