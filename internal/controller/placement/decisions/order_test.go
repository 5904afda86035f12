package decisions

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"berth.dev/berth/internal/controller/placement/schedule"
	"berth.dev/berth/test/property"
)

func numbered(from, to int) (choices []schedule.Choice) {
	for i := from; i < to; i++ {
		choices = append(choices, schedule.Choice{Name: fmt.Sprintf("c%03d", i)})
	}
	return choices
}

func TestShiftNeedsNoTemporaryPage(t *testing.T) {
	fewer := Paginate("p", []schedule.Group{{Clusters: numbered(1, 211)}})
	more := Paginate("p", []schedule.Group{{Clusters: numbered(0, 211)}})
	for _, c := range []struct {
		stored, wanted []Page
		order          string
	}{{fewer, more, "321"}, {more, fewer, "123"}} {
		writes, deletes := PlanWrites("p", c.stored, c.wanted)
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
	return Paginate("p", groups[min(1, len(groups)-1):])
}

// watcher sees each write by itself.
type watcher struct {
	*rapid.T

	visible map[string]Page
	staying sets.Set[string]
}

func (w watcher) pages() []Page { return slices.Collect(maps.Values(w.visible)) }

func (w watcher) checkListed() {
	if missing := w.staying.Difference(Clusters(w.pages())); len(missing) > 0 {
		w.Fatalf("%d clusters were unlisted", len(missing))
	}
}

func (w watcher) observe(writes []Page, deletes []string) {
	for _, page := range writes {
		old := w.visible[page.Name]
		if old.GroupIndex != page.GroupIndex && !page.ClusterNames().IsSuperset(old.ClusterNames()) {
			w.Fatalf("%s is relabelled while it lists clusters of another group", page.Name)
		}
		w.visible[page.Name] = page
		if len(page.Clusters) > PageSize {
			w.Fatalf("%s lists %d clusters", page.Name, len(page.Clusters))
		}
		w.checkListed()
	}
	for _, name := range deletes {
		delete(w.visible, name)
		w.checkListed()
	}
}

// A kill is a plan that is dropped halfway, after which another starts from what was written.
func TestNoStayingClusterIsEverAbsent(t *testing.T) {
	property.Check(t, 200, func(t *rapid.T) {
		w := watcher{T: t, visible: map[string]Page{}}
		var wanted []Page
		for round := range 4 {
			wanted = drawPages(t)
			w.staying = Clusters(w.pages()).Intersection(Clusters(wanted))
			writes, deletes := PlanWrites("p", w.pages(), wanted)
			if round < 3 && rapid.Bool().Draw(t, "killed") {
				writes = writes[:rapid.IntRange(0, len(writes)).Draw(t, "written")]
				deletes = nil
			}
			w.observe(writes, deletes)
		}
		for _, page := range wanted {
			if diff := cmp.Diff(page, w.visible[page.Name]); diff != "" || len(w.visible) != len(wanted) {
				t.Fatalf("ended with %d pages for %d:\n%s", len(w.visible), len(wanted), diff)
			}
		}
	})
}
