package projection

import "fmt"

// Problem says why a binding is not in a workload, or not all of it.
type Problem struct{ Reason, Message string }

// Problems has the first problem of each binding that has any, by its UID.
type Problems map[string]Problem

func (p Problems) add(b Binding, reason, format string, args ...any) {
	if _, exists := p[b.UID]; !exists {
		p[b.UID] = Problem{Reason: reason, Message: fmt.Sprintf(format, args...)}
	}
}
