package assign

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
)

// Obstacle is what keeps a claim from a server, in the words of "3 tainted".
type Obstacle string

// The obstacles.
const (
	NoObstacle Obstacle = ""
	Mismatched Obstacle = "other labels"
	Deleting   Obstacle = "being deleted"
	Released   Obstacle = "released"
	Reserved   Obstacle = "reserved"
	Unerased   Obstacle = "not yet erased"
	Cordoned   Obstacle = "cordoned"
	Tainted    Obstacle = "tainted"
	Kept       Obstacle = "kept for other namespaces"
	Restored   Obstacle = "held after a restore"
	Parked     Obstacle = "parked"
	Ignored    Obstacle = "ignored"
	Running    Obstacle = "powered on"
	NotReady   Obstacle = "not ready"
)

var obstacles = []Obstacle{Reserved, Released, Unerased, Tainted, Cordoned, Kept, Restored, Parked, Ignored, Running, NotReady, Deleting}

// obstacle looks at everything but the server's labels.
func obstacle(claim *metalv1.ServerClaim, server *metalv1.Server) Obstacle {
	switch {
	case server.DeletionTimestamp != nil:
		return Deleting
	case server.Status.State == metalv1.ServerReleased:
		return Released
	case server.Status.State == metalv1.ServerErasing || server.Status.State == metalv1.ServerError:
		return Unerased
	case server.Spec.ServerClaimRef != nil:
		return Reserved
	case !admits(server, claim.Namespace):
		return Kept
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
	case isAvailable(server):
		return NoObstacle
	case server.Status.PowerState == string(metalv1.PowerOn):
		return Running
	}
	return NotReady
}

// admits takes an empty list to mean no namespace, so that a slip does not open the server to all.
func admits(server *metalv1.Server, namespace string) bool {
	list, kept := server.Annotations[metalv1.NamespacesAnnotation]
	return !kept || slices.Contains(strings.Fields(strings.ReplaceAll(list, ",", " ")), namespace)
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

// describe puts an obstacle in words that follow the server's name.
func describe(found Obstacle, claim *metalv1.ServerClaim, server *metalv1.Server) string {
	switch found {
	case NoObstacle:
		return "is free"
	case Mismatched:
		return "does not have the labels " + metav1.FormatLabelSelector(claim.Spec.ServerSelector)
	case Reserved:
		if ref := server.Spec.ServerClaimRef; ref != nil {
			return fmt.Sprintf("is reserved for %s/%s", ref.Namespace, ref.Name)
		}
		return "goes to an older claim"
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
		return "is " + string(found)
	}
}

func selectorOf(claim *metalv1.ServerClaim) (labels.Selector, error) {
	if claim.Spec.ServerSelector == nil {
		return labels.Everything(), nil
	}
	return metav1.LabelSelectorAsSelector(claim.Spec.ServerSelector)
}
