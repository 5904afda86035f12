package restorehold

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/runtime/digest"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/report"
)

// Difference is one way in which a server or cluster is not as the snapshot has it.
type Difference struct {
	report.Ref

	// Found is how it differs, and Then what berth does about that once it is confirmed.
	Found string `json:"found"`
	Then  string `json:"then"`
	// Destructive is true if that stops, erases, overwrites or removes something.
	Destructive bool `json:"destructive"`
}

// Unseen is a Server or ManagedCluster that could not be compared.
type Unseen struct {
	report.Ref

	Why string `json:"why"`
	// IsPending is true if berth is still asking.
	IsPending bool `json:"-"`
}

// Diff is what a person sees before they confirm.
type Diff struct {
	SavedAt time.Time `json:"savedAt"`
	// Servers and Clusters count those that were compared, and InventoryOnly the servers with no BMC, which cannot be.
	Servers       int          `json:"servers"`
	Clusters      int          `json:"clusters"`
	InventoryOnly int          `json:"inventoryOnlyServers"`
	Differences   []Difference `json:"differences"`
	Unseen        []Unseen     `json:"unseen"`
	// Code changes with any of the differences. It is empty if nothing is held.
	Code string `json:"code"`
}

// Add notes a difference.
func (d *Diff) Add(ref report.Ref, destructive bool, found, then string) {
	d.Differences = append(d.Differences, Difference{Ref: ref, Found: found, Then: then, Destructive: destructive})
}

// Finish puts the entries in order, and sets the code.
func (d *Diff) Finish(record *berthv1.HubRestore) {
	slices.SortStableFunc(d.Differences, func(a, b Difference) int { return a.Compare(b.Ref) })
	slices.SortFunc(d.Unseen, func(a, b Unseen) int { return a.Compare(b.Ref) })
	d.SavedAt = record.Spec.SavedAt.UTC()
	if !record.HoldsAll() && d.Servers+d.Clusters+d.InventoryOnly+len(d.Unseen) == 0 {
		return
	}
	var content strings.Builder
	fmt.Fprintln(&content, record.UID)
	for _, difference := range d.Differences {
		fmt.Fprintln(&content, difference.Ref, difference.Found, difference.Then)
	}
	for _, unseen := range d.Unseen {
		fmt.Fprintln(&content, unseen.Ref)
	}
	d.Code = digest.Short(content.String(), 4)
}

// UnseenOf names the objects of one kind that could not be compared.
func (d *Diff) UnseenOf(kind string) (names []string) {
	for _, unseen := range d.Unseen {
		if unseen.Kind == kind {
			names = append(names, unseen.Name)
		}
	}
	return names
}

// Print gives each difference a few lines, since they are too long for a table.
func (d *Diff) Print(w io.Writer) {
	fmt.Fprintf(w, "The hub was restored from a snapshot of %s.\n", d.SavedAt.Format(TimeLayout))
	if d.Code == "" {
		fmt.Fprintln(w, "That is confirmed, and nothing is held.")
		return
	}
	servers := humanize.Count(d.Servers, "server")
	clusters := humanize.Count(d.Clusters, "cluster")
	fmt.Fprintf(w, "Compared with it: %s and %s, with %s.\n", servers, clusters, humanize.Count(len(d.Differences), "difference"))
	if d.InventoryOnly > 0 {
		inventoryOnly := humanize.Count(d.InventoryOnly, "inventory-only server")
		fmt.Fprintf(w, "There is no BMC to ask about %s: see for yourself that none was handed out since.\n", inventoryOnly)
	}
	for i, difference := range d.Differences {
		if i == 0 || d.Differences[i-1].Ref != difference.Ref {
			fmt.Fprintf(w, "\n%s\n", difference.Ref)
		}
		warning := ""
		if difference.Destructive {
			warning = "DESTRUCTIVE: "
		}
		fmt.Fprintf(w, "  found  %s\n  then   %s%s\n", humanize.Printable(difference.Found), warning, humanize.Printable(difference.Then))
	}
	if len(d.Unseen) > 0 {
		fmt.Fprintln(w, "\nThese could not be compared, and stay held when you confirm the rest:")
	}
	for _, unseen := range d.Unseen {
		fmt.Fprintf(w, "  %s: %s\n", unseen.Ref, humanize.Printable(unseen.Why))
	}
}

// TimeLayout is for times in UTC.
const TimeLayout = "2006-01-02 15:04:05 UTC"
