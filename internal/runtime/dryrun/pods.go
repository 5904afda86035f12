package dryrun

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/internal/runtime/humanize"
)

// Pods is a StatefulSet before and after.
type Pods struct {
	Set             string
	Running, Wanted int32
	// Changed is true if their template is, and IsOnDelete if only a person replaces them.
	Changed, IsOnDelete bool
}

func (p Pods) names(from, to int32) (names []string) {
	for ordinal := from; ordinal < to; ordinal++ {
		names = append(names, fmt.Sprint(p.Set, "-", ordinal))
	}
	return names
}

// AddPods notes the pods that would be replaced, and those that would stop.
func (c *Changes) AddPods(kind string, owner metav1.Object, p Pods) {
	staying := p.names(0, min(p.Running, p.Wanted))
	if p.Changed && len(staying) > 0 {
		pace := ", one at a time"
		if p.IsOnDelete {
			pace = ", when you delete them"
		} else if len(staying) == 1 {
			pace = ", with no other to serve meanwhile"
		}
		c.Add(kind, owner, Restarts, staying, "restarts %s%s", humanize.List(staying), pace)
	}
	stopping := p.names(p.Wanted, p.Running)
	if len(stopping) > 0 {
		change := c.Add(kind, owner, Stops, stopping, "stops %s", humanize.List(stopping))
		change.Destructive = true
	}
}
