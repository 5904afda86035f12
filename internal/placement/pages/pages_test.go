package pages

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"berth.dev/berth/internal/placement/schedule"
	"berth.dev/berth/internal/property"
)

func numbered(from, to int) (choices []schedule.Choice) {
	for i := from; i < to; i++ {
		choices = append(choices, schedule.Choice{Name: fmt.Sprintf("c%03d", i)})
	}
	return choices
}

func TestShiftNeedsNoSparePage(t *testing.T) {
	fewer, more := Cut("p", []schedule.Group{{Clusters: numbered(1, 211)}}), Cut("p", []schedule.Group{{Clusters: numbered(0, 211)}})
	for _, c := range []struct {
		stored, wanted []Page
		order          string
	}{{fewer, more, "321"}, {more, fewer, "123"}} {
		writes, deletes := Order("p", c.stored, c.wanted)
		order := ""
		for _, page := range writes {
			order += page.Name[len("p-decision-"):]
		}
		if order != c.order || len(deletes) > 0 {
			t.Errorf("wrote %s and deleted %v, want %s and none", order, deletes, c.order)
		}
	}
}

func drawPages(t *rapid.T) []Page {
	choices := numbered(rapid.IntRange(0, 30).Draw(t, "from"), rapid.IntRange(0, 450).Draw(t, "to"))
	if seed := rapid.Uint64().Draw(t, "seed"); seed%2 == 1 {
		rand.New(rand.NewPCG(seed, 0)).Shuffle(len(choices), func(i, j int) { choices[i], choices[j] = choices[j], choices[i] })
	}
	groups := []schedule.Group{{}}
	for piece := range slices.Chunk(choices, rapid.IntRange(30, 500).Draw(t, "group size")) {
		groups = append(groups, schedule.Group{Clusters: piece})
	}
	return Cut("p", groups[min(1, len(groups)-1):])
}

// A kill is a plan that is dropped halfway, after which another starts from what was written.
func TestNoStayingClusterIsEverAbsent(t *testing.T) {
	property.Check(t, 200, func(t *rapid.T) {
		visible := map[string]Page{}
		for round := range 4 {
			stored, wanted := slices.Collect(maps.Values(visible)), drawPages(t)
			staying := Clusters(stored).Intersection(Clusters(wanted))
			look := func() {
				if missing := staying.Difference(Clusters(slices.Collect(maps.Values(visible)))); len(missing) > 0 {
					t.Fatalf("%d clusters blinked", len(missing))
				}
			}
			writes, deletes := Order("p", stored, wanted)
			if round < 3 && rapid.Bool().Draw(t, "killed") {
				writes, deletes = writes[:rapid.IntRange(0, len(writes)).Draw(t, "written")], nil
			}
			for _, page := range writes {
				if old := visible[page.Name]; old.GroupIndex != page.GroupIndex && !Clusters([]Page{page}).IsSuperset(Clusters([]Page{old})) {
					t.Fatalf("%s is relabelled while it lists clusters of another group", page.Name)
				}
				if visible[page.Name] = page; len(page.Clusters) > Size {
					t.Fatalf("%s lists %d clusters", page.Name, len(page.Clusters))
				}
				look()
			}
			for _, name := range deletes {
				delete(visible, name)
				look()
			}
			if round == 3 {
				for _, page := range wanted {
					if diff := cmp.Diff(page, visible[page.Name]); diff != "" || len(visible) != len(wanted) {
						t.Fatalf("ended with %d pages for %d:\n%s", len(visible), len(wanted), diff)
					}
				}
			}
		}
	})
}
