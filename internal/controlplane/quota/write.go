package quota

import (
	"encoding/json"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// A small edit, such as that of berth drain, passes however little room there is.
const smallObject, smallGrowth = 64 << 10, 1 << 10

// agentPrefix begins the name of every member's agent, berth's or Open Cluster Management's.
const agentPrefix = "system:open-cluster-management:"

// Write is a request to create, update or delete an object.
type Write struct {
	User string
	// IsOwn is true for the writes of berth's controllers, and of the API server itself.
	IsOwn bool
	// Group is the API group of the object.
	Group string
	// IsStored is false for tokens and reviews.
	IsStored bool
	IsDelete bool
	// Before is nil for a new object.
	Before, After runtime.Object
}

// PassesWithNoRoom reports whether the write is taken even when the store is short of room.
func (w Write) PassesWithNoRoom() bool {
	switch {
	case w.IsOwn:
		// A controller that could delete but not create would take work from one cluster and give it to no other.
		return true
	case w.IsDelete || !w.IsStored:
		return true
	case w.Group == "coordination.k8s.io" || strings.HasPrefix(w.User, agentPrefix):
		// Leaders keep their leases, and members stay connected.
		return true
	}
	return w.Before != nil && w.isSmallEdit()
}

func (w Write) isSmallEdit() bool {
	if object, isObject := w.Before.(metav1.Object); isObject && object.GetDeletionTimestamp() != nil {
		return true
	}
	if equality.Semantic.DeepEqual(w.Before, w.After) {
		return true
	}
	before, _ := json.Marshal(w.Before)
	after, err := json.Marshal(w.After)
	return err == nil && len(after) <= min(len(before)+smallGrowth, smallObject)
}
