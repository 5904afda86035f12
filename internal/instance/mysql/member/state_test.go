package member

import "testing"

func TestFencingTokensAreOrderedByEpochAndThenByRevision(t *testing.T) {
	ordered := []FencingToken{{Epoch: 1, Revision: 5}, {Epoch: 1, Revision: 9}, {Epoch: 2, Revision: 1}}
	for i, a := range ordered {
		for j, b := range ordered {
			if got := a.Before(b); got != (i < j) {
				t.Errorf("%+v before %+v: got %t", a, b, got)
			}
		}
	}
}
