package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

const (
	// OperationAnnotation asks for an Operation.
	OperationAnnotation = "metal.ironcore.dev/operation"
	// ParkedAnnotation is "true" on a Server between the operations park and unpark.
	ParkedAnnotation = "metal.ironcore.dev/parked"
	// NamespacesAnnotation keeps a Server for the claims of these namespaces, separated by commas.
	// A Server that has none of its own follows its BMC's.
	NamespacesAnnotation = "berth.dev/claim-namespaces"
	// BootFromAnnotation lists the MACs, addresses or networks from which a Server asks for its iPXE script, separated by commas.
	BootFromAnnotation = "berth.dev/boot-from"
	// InstalledAnnotation is "true" on a claim with the boot policy Once that has had its boot.
	InstalledAnnotation = "berth.dev/installed"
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
	OperationRetryErase      Operation = "retry-erase"
	OperationSkipErase       Operation = "skip-erase"
	OperationReinstall       Operation = "reinstall"
)

// OperationOf returns the operation that the object asks for, if any.
func OperationOf(object metav1.Object) Operation {
	return Operation(object.GetAnnotations()[OperationAnnotation])
}

// IsParked reports whether the server is parked, or is shutting down for that.
func (s *Server) IsParked() bool { return s.Annotations[ParkedAnnotation] == "true" }
