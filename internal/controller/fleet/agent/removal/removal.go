// Package removal plans what is deleted on a member when a work goes, or drops objects. It does no I/O.
//
// A removal may take many passes, and the agent may be killed at any point. So nothing that a later pass needs is
// kept in memory: an object that is left on purpose is recorded before its work releases it.
package removal

import (
	"slices"

	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/internal/controller/fleet/agent/workload"
)

// protectedNamespaces are never deleted. Kubernetes refuses that for most of them, and the agent runs in the last.
var protectedNamespaces = []string{"default", "kube-system", "kube-public", "kube-node-lease", "berth-agent"}

// Object is one that the work is to give up, as it is now.
type Object struct {
	workv1.AppliedManifestResourceMeta

	// Unread is set if nothing is known of it.
	Unread           bool
	Exists, Deleting bool
	// Owned is set while it has the work's owner annotation, and Shared while it has another work's.
	Owned, Shared bool
	// WantedBy names another work that lists it, or something in it, and has yet to apply that.
	WantedBy string
	// Orphaned is set if a rule of the work keeps it, and Controlled if a controller owns it.
	Orphaned, Controlled bool
	// Left is set if it was kept for its data before.
	Left bool
	// HoldsData is set if deleting it would destroy data that the work may not delete.
	HoldsData bool
	// HoldsOrphans and HoldsOthers are for a namespace or a CRD. The first is set if an object in it is on record as
	// orphaned and exists, and the second if one is listed by a work, and is not part of this removal.
	HoldsOrphans, HoldsOthers bool
}

// Contains reports whether deleting the container would delete the object.
func Contains(container, object workv1.ResourceIdentifier) bool {
	if workload.IsNamespace(container) {
		return object.Namespace == container.Name
	}
	return workload.IsContainer(container) && container.Name == object.Resource+"."+object.Group
}

// Action is what is done to one object.
type Action string

// The actions.
const (
	// Delete is for an object that nothing keeps.
	Delete Action = "Delete"
	// Release removes the work's owner annotation.
	Release Action = "Release"
	// Leave reports the object as kept for its data, and then releases it.
	Leave Action = "Leave"
	// Wait keeps the owner annotation until the other work has taken the object over, or has dropped it too.
	Wait Action = "Wait"
)

// Step is one action. Each is safe whether or not the others succeed.
type Step struct {
	Action Action
	Object Object
}

// Plan is one pass of a removal.
type Plan struct {
	// Orphans must be on record before any step is taken, and before any object is dropped from the work's own record.
	Orphans []workv1.AppliedManifestResourceMeta
	Steps   []Step
	// Remaining are those that a later pass must look at, in the order in which they were given.
	Remaining []workv1.AppliedManifestResourceMeta
}

// MayDelete reports whether nothing keeps the object, except perhaps what it holds. If it is false, the Holds fields are not read.
func (o Object) MayDelete() bool {
	isProtected := workload.IsNamespace(o.ResourceIdentifier) && slices.Contains(protectedNamespaces, o.Name)
	return o.Exists && o.Owned && !o.Deleting && !o.Shared && !o.Orphaned && !o.Controlled && !isProtected
}

// isDone reports whether the work has no more to do with it.
func (o Object) isDone() bool { return !o.Unread && (!o.Exists || !o.Owned) }

// isOrphan reports whether it stays although no work owns it any more. That includes one which no work has made.
func (o Object) isOrphan() bool {
	if !o.Exists || o.Deleting || workload.IsNamespace(o.ResourceIdentifier) {
		return false
	}
	if o.Orphaned {
		return true
	}
	return !o.Shared && !o.Left && (o.Controlled || !o.Owned)
}

// Next takes the objects in the order in which they were applied. The last goes first, and namespaces and CRDs
// go only once the work is done with all others.
func Next(objects []Object) Plan {
	var plan Plan
	hasContents := false
	for _, o := range objects {
		if o.isOrphan() {
			plan.Orphans = append(plan.Orphans, o.AppliedManifestResourceMeta)
		}
		if !o.isDone() {
			plan.Remaining = append(plan.Remaining, o.AppliedManifestResourceMeta)
			hasContents = hasContents || !workload.IsContainer(o.ResourceIdentifier)
		}
	}
	for _, o := range slices.Backward(objects) {
		waitsForContents := hasContents && workload.IsContainer(o.ResourceIdentifier)
		if o.isDone() || o.Unread || o.Deleting || waitsForContents {
			continue
		}
		plan.Steps = append(plan.Steps, Step{Action: actionFor(o, plan.Orphans), Object: o})
	}
	return plan
}

// actionFor takes the orphans of this pass, which are not yet recorded.
func actionFor(o Object, orphans []workload.Ref) Action {
	holdsNewOrphans := slices.ContainsFunc(orphans, func(orphan workload.Ref) bool {
		return Contains(o.ResourceIdentifier, orphan.ResourceIdentifier)
	})
	switch {
	case !o.MayDelete() || o.HoldsOrphans || holdsNewOrphans:
		return Release
	case o.HoldsData || o.HoldsOthers:
		return Leave
	case o.WantedBy != "":
		return Wait
	}
	return Delete
}
