package rabbitmq

import (
	"context"
	"fmt"
	"slices"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/shrink"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// The reasons of Ready that others depend on.
const (
	reasonPaused          = "Paused"
	reasonRolling         = "RollingOut"
	reasonApplied         = "Applied"
	reasonZero            = "ScaledToZero"
	reasonNotOwned        = kube.ReasonNotOwned
	reasonSecretNotOwned  = "SecretNotOwned"
	reasonExternalMissing = "ExternalSecretMissing"
	reasonVault           = "CredentialsInVault"
	reasonTLS             = "TLSError"
	reasonInvalid         = "InvalidConfiguration"
	reasonVolumes         = "FailedReconcilePVC"
	reasonCommand         = "FailedCLICommand"
	reasonCheckingVersion = "CheckingVersion"
	reasonVersionUnknown  = "VersionUnknown"
	reasonVersionRefused  = "VersionRefused"
)

// failures gives upstream's reason of ReconcileSuccess for each outcome that is no mere wait.
var failures = map[string]string{
	reasonTLS: reasonTLS, reasonInvalid: reasonInvalid, reasonVolumes: reasonVolumes, reasonCommand: reasonCommand,
	shrink.ReasonRefused: "UnsupportedOperation", reasonVault: "UnsupportedOperation", reasonVersionRefused: "UnsupportedOperation", reasonVersionUnknown: "Error",
	reasonNotOwned: "Error", reasonSecretNotOwned: "Error", reasonExternalMissing: "Error", "SecretImmutable": "Error", "Error": "Error",
}

func conditions(cluster *rabbitmqv1.RabbitmqCluster) status.Conditions {
	return status.ConditionsOf(cluster, &cluster.Status.Conditions)
}

// record writes berth's conditions and upstream's four.
func (p *pass) record(ctx context.Context, outcome status.Outcome) {
	// RabbitMQ's own operator may leave out what berth's schema demands.
	p.Status.Conditions = slices.DeleteFunc(p.Status.Conditions, func(c metav1.Condition) bool { return c.Reason == "" || c.LastTransitionTime.IsZero() })
	c := conditions(p.RabbitmqCluster)
	c.Record(outcome)
	if p.Spec.SecretBackend.Vault != nil {
		c.SetUnsupported(status.Ignored{Fields: []string{"spec.secretBackend.vault"}, Why: "berth does not read Vault"})
	} else {
		c.SetUnsupported()
	}

	ready := len(p.readyPods())
	switch {
	case p.set == nil:
		c.SetStatus("AllReplicasReady", metav1.ConditionUnknown, "MissingStatefulSet", "there is no StatefulSet")
	case *p.set.Spec.Replicas == 0:
		c.Set("AllReplicasReady", false, reasonZero, "there are no pods")
	case ready < int(max(*p.set.Spec.Replicas, p.Replicas())):
		c.Set("AllReplicasReady", false, "NotAllPodsReady", fmt.Sprintf("%d/%d Pods ready", ready, max(*p.set.Spec.Replicas, p.Replicas())))
	default:
		c.Set("AllReplicasReady", true, "AllPodsAreReady", "")
	}
	var endpoints discoveryv1.EndpointSliceList
	switch err := p.client.List(ctx, &endpoints, client.InNamespace(p.Namespace), client.MatchingLabels{discoveryv1.LabelServiceName: p.Name}); {
	case err != nil:
		c.SetStatus("ClusterAvailable", metav1.ConditionUnknown, "CouldNotRetrieveEndpoints", err.Error())
	case slices.ContainsFunc(kube.Pointers(endpoints.Items), kube.HasReadyEndpoint):
		c.Set("ClusterAvailable", true, "AtLeastOneEndpointAvailable", "")
	default:
		c.Set("ClusterAvailable", false, "NoEndpointsAvailable", "the Service has no ready endpoint")
	}

	switch resources := p.Spec.Resources; {
	case outcome.Reason == reasonPaused:
		c.Set("NoWarnings", false, "ReconciliationPaused", outcome.Message)
		return
	case resources != nil && !resources.Requests.Memory().IsZero() && !resources.Requests.Memory().Equal(*resources.Limits.Memory()):
		c.Set("NoWarnings", false, "MemoryRequestAndLimitDifferent", "make them equal: the broker plans for its limit, and is evicted above its request")
	default:
		c.Set("NoWarnings", true, "NoWarnings", "")
	}

	switch failure := failures[outcome.Reason]; {
	case failure != "":
		c.Set("ReconcileSuccess", false, failure, outcome.Message)
	case p.Status.ObservedGeneration == p.Generation:
		c.Set("ReconcileSuccess", true, "Success", "")
	default:
		c.SetStatus("ReconcileSuccess", metav1.ConditionUnknown, "Initialising", outcome.Message)
	}
}
