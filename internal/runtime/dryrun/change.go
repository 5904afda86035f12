package dryrun

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/internal/runtime/report"
)

// Action is what would happen to an object.
type Action string

// The actions. docs/plan.md says what the targets of each are.
const (
	Gains     Action = "Gains"
	Loses     Action = "Loses"
	Delivers  Action = "Delivers"
	Updates   Action = "Updates"
	Removes   Action = "Removes"
	Keeps     Action = "Keeps"
	Prunes    Action = "Prunes"
	Binds     Action = "Binds"
	Waits     Action = "Waits"
	PowersOff Action = "PowersOff"
	Erases    Action = "Erases"
	Answers   Action = "Answers"
	Restarts  Action = "Restarts"
	Stops     Action = "Stops"
	Restores  Action = "Restores"
	Fails     Action = "Fails"
)

// Change is one consequence of an apply.
type Change struct {
	report.Ref

	Action  Action   `json:"action"`
	Targets []string `json:"targets"`
	Message string   `json:"message"`
	// Destructive is for what takes away work, data, power or a host's last address.
	Destructive bool `json:"destructive"`
	// Uncertain is for what depends on the order in which controllers see the objects, or on what cannot be known here.
	Uncertain bool `json:"uncertain"`
}

// Changes are all the consequences of an apply.
type Changes []Change

// Add returns the change, for its flags to be set at once.
func (c *Changes) Add(kind string, object metav1.Object, action Action, targets []string, format string, args ...any) *Change {
	*c = append(*c, Change{
		Ref:    report.RefTo(kind, object),
		Action: action,
		// With no targets, the JSON has an empty list, and not null.
		Targets: append([]string{}, targets...),
		Message: fmt.Sprintf(format, args...),
	})
	return &(*c)[len(*c)-1]
}
