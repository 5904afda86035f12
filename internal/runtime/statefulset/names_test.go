package statefulset

import "testing"

func TestOrdinal(t *testing.T) {
	for _, c := range []struct {
		set, name string
		want      int
		ok        bool
	}{
		{"db", PodName("db", 0), 0, true},
		{"db", PodName("db", 12), 12, true},
		{"data-db", "data-db-3", 3, true},
		{"db", "data-db-3", 0, false},
		{"db", "db-1-0", 0, false},
		{"db", "db--1", 0, false},
		{"db", "db-65536", 0, false},
		{"db", "3", 0, false},
	} {
		if got, ok := Ordinal(c.set, c.name); got != c.want || ok != c.ok {
			t.Errorf("%s of %s: got %d and %t", c.name, c.set, got, ok)
		}
	}
}
