package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

const (
	// OperationAnnotation asks for an Operation.
	OperationAnnotation = "metal.ironcore.dev/operation"
	// ParkedAnnotation is "true" on a Server between the operations park and unpark.
	ParkedAnnotation = "metal.ironcore.dev/parked"
	// NamespacesAnnotation keeps a Server for the claims of these namespaces, separated by commas.
	// The Servers that a BMC yields start with the BMC's.
	NamespacesAnnotation = "berth.dev/claim-namespaces"
)

// Operation is carried out once, and its annotation removed. Only OperationIgnore stays.
type Operation string

// The operations.
const (
	OperationIgnore          Operation = "ignore"
	OperationPark            Operation = "park"
	OperationUnpark          Operation = "unpark"
	OperationGracefulRestart Operation = "graceful-restart-server"
	OperationHardRestart     Operation = "hard-restart-server"
	OperationPowerCycle      Operation = "power-cycle-server"
	OperationForceOff        Operation = "force-off-server"
	OperationForceOn         Operation = "force-on-server"
	OperationRestartBMC      Operation = "graceful-restart-bmc"
)

// OperationOf returns the operation that the object asks for, if any.
func OperationOf(object metav1.Object) Operation {
	return Operation(object.GetAnnotations()[OperationAnnotation])
}

// IsParked reports whether the server is parked, or is shutting down for that.
func (s *Server) IsParked() bool { return s.Annotations[ParkedAnnotation] == "true" }
