package gtid

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"berth.dev/berth/test/property"
)

const a, b = "aaaaaaaa-0000-0000-0000-000000000000", "bbbbbbbb-0000-0000-0000-000000000000"

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"":                             "",
		b + ":3,\n" + a + ":1-5:7":     a + ":1-5:7," + b + ":3",
		strings.ToUpper(a) + ":4:1-3":  a + ":1-4",
		a + ":1:import:2-3:other:1":    a + ":1," + a + ":import:2-3," + a + ":other:1",
		a + ":9223372036854775807:1-2": a + ":1-2:9223372036854775807",
		"x:1":                          `"x" in a GTID set is no UUID`,
		a + ":5-1":                     `"5-1" in a GTID set is no range such as 1-5`,
		a + ":0":                       `"0" in a GTID set is no range such as 1-5`,
	} {
		set, err := Parse(text)
		got := set.String()
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestSetsActAsSetsOfNumbers(t *testing.T) {
	keys := []string{a, a + ":tag", b}
	setOf := func(bits uint64) Set {
		var entries []string
		for i := range 60 {
			if bits>>i&1 == 1 {
				entries = append(entries, fmt.Sprint(keys[i/20], ":", i%20+1))
			}
		}
		set, err := Parse(strings.Join(entries, ","))
		if err != nil {
			t.Fatal(err)
		}
		return set
	}
	property.Check(t, 500, func(t *rapid.T) {
		x, y := rapid.Uint64Max(1<<60-1).Draw(t, "x"), rapid.Uint64Max(1<<60-1).Draw(t, "y")
		const fromA = 1<<40 - 1
		for name, pair := range map[string][2]Set{
			"union": {setOf(x).Union(setOf(y)), setOf(x | y)}, "minus": {setOf(x).Minus(setOf(y)), setOf(x &^ y)},
			"from": {setOf(x).From(a), setOf(x & fromA)}, "not from": {setOf(x).NotFrom(a), setOf(x &^ fromA)},
		} {
			if !pair[0].Equal(pair[1]) {
				t.Fatalf("%s: got %s, want %s", name, pair[0], pair[1])
			}
		}
		if setOf(x).Contains(setOf(y)) != (y&^x == 0) || setOf(x).Count() != int64(strings.Count(fmt.Sprintf("%b", x), "1")) {
			t.Fatal("Contains or Count is wrong")
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add(a + ":1-5:tag:7,\n" + b + ":9223372036854775807")
	f.Fuzz(func(t *testing.T, text string) {
		if set, err := Parse(text); err == nil {
			if again, err := Parse(set.String()); err != nil || !again.Equal(set) || !set.Minus(again).IsZero() {
				t.Fatalf("%q does not read back from %q: %v", text, set, err)
			}
		}
	})
}
