package assign

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/lifecycle"
)

// Rejection is why a claim cannot have a server. Its text follows a count, as in "3 tainted".
type Rejection string

// The rejections, and Accepted for none.
const (
	Accepted        Rejection = ""
	Mismatched      Rejection = "other labels"
	Deleting        Rejection = "being deleted"
	Released        Rejection = "released"
	Reserved        Rejection = "reserved"
	Unerased        Rejection = "not yet erased"
	OthersData      Rejection = "kept for another namespace's data"
	Cordoned        Rejection = "cordoned"
	Tainted         Rejection = "tainted"
	OtherNamespaces Rejection = "kept for other namespaces"
	Restored        Rejection = "held after a restore"
	Parked          Rejection = "parked"
	Ignored         Rejection = "ignored"
	Running         Rejection = "powered on"
	NotReady        Rejection = "not ready"
)

// rejectionOrder is the order in which a claim's message counts them.
var rejectionOrder = []Rejection{
	Reserved, Released, Unerased, OthersData, Tainted, Cordoned, OtherNamespaces, Restored, Parked, Ignored, Running, NotReady, Deleting,
}

// filter says why the claim cannot have the server. It looks at everything but the server's labels.
func filter(claim *metalv1.ServerClaim, server *metalv1.Server) Rejection {
	switch {
	case server.DeletionTimestamp != nil:
		return Deleting
	case server.Status.State == metalv1.ServerReleased:
		return Released
	case server.Status.State == metalv1.ServerErasing || server.Status.State == metalv1.ServerError:
		return Unerased
	case server.Spec.ServerClaimRef != nil:
		return Reserved
	}
	rejection := filterByRules(claim, server)
	switch {
	case rejection != Accepted:
		return rejection
	case !isAvailable(server) && server.Status.PowerState == string(metalv1.PowerOn):
		return Running
	case !isAvailable(server):
		return NotReady
	case !lifecycle.HoldsOthersData(server, claim.Namespace):
		return Accepted
	case lifecycle.MayEraseUnasked(server):
		return Unerased
	}
	return OthersData
}

// filterByRules looks at what people have said about the server, and not at its state.
func filterByRules(claim *metalv1.ServerClaim, server *metalv1.Server) Rejection {
	switch {
	case !allowsNamespace(server, claim.Namespace):
		return OtherNamespaces
	case server.IsParked() || metalv1.OperationOf(server) == metalv1.OperationPark:
		return Parked
	case metalv1.OperationOf(server) == metalv1.OperationIgnore:
		return Ignored
	case server.Spec.Unclaimable:
		return Cordoned
	case untolerated(claim, server) != nil:
		return Tainted
	case server.Status.Restored != nil:
		return Restored
	}
	return Accepted
}

// allowsNamespace takes an empty list to mean no namespace, so that a typing error does not open the server to all.
func allowsNamespace(server *metalv1.Server, namespace string) bool {
	list, isRestricted := server.Annotations[metalv1.NamespacesAnnotation]
	return !isRestricted || slices.Contains(api.SplitNames(list), namespace)
}

func isAvailable(server *metalv1.Server) bool {
	state := server.Status.State
	if api.IsInventoryOnly(server) {
		// Not waiting for the first status keeps the choice from depending on which is written first.
		return state == "" || state == metalv1.ServerInitial || state == metalv1.ServerAvailable
	}
	return state == metalv1.ServerAvailable && server.Status.PowerState == string(metalv1.PowerOff)
}

func untolerated(claim *metalv1.ServerClaim, server *metalv1.Server) *metalv1.Taint {
	for i, taint := range server.Spec.Taints {
		tolerates := func(t metalv1.Toleration) bool {
			return t.Key == taint.Key && t.Effect != metalv1.TaintEvict &&
				(t.Operator == metalv1.TolerationExists || t.Value == taint.Value)
		}
		if taint.Effect != metalv1.TaintEvict && !slices.ContainsFunc(claim.Spec.Tolerations, tolerates) {
			return &server.Spec.Taints[i]
		}
	}
	return nil
}

// describe puts a rejection in words that follow the server's name.
func describe(rejection Rejection, claim *metalv1.ServerClaim, server *metalv1.Server) string {
	switch rejection {
	case Accepted:
		return "is free"
	case Mismatched:
		return "does not have the labels " + metav1.FormatLabelSelector(claim.Spec.ServerSelector)
	case Reserved:
		if ref := server.Spec.ServerClaimRef; ref != nil {
			return fmt.Sprintf("is reserved for %s/%s", ref.Namespace, ref.Name)
		}
		return "goes to an older claim"
	case OthersData:
		return "may hold another namespace's data, which berth could not erase: " + lifecycle.HowToRelease
	case Released:
		return "is retained after its last claim, until its serverClaimRef is removed"
	case Cordoned:
		return "is unclaimable"
	case Tainted:
		taint := untolerated(claim, server)
		return "has the taint " + strings.TrimSuffix(taint.Key+"="+taint.Value, "=")
	case NotReady:
		return "is not Available and off"
	default:
		return "is " + string(rejection)
	}
}

func selectorOf(claim *metalv1.ServerClaim) (labels.Selector, error) {
	if claim.Spec.ServerSelector == nil {
		return labels.Everything(), nil
	}
	return metav1.LabelSelectorAsSelector(claim.Spec.ServerSelector)
}
