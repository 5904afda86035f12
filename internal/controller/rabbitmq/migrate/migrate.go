// Package migrate takes over the brokers and the topology that RabbitMQ's own operators made,
// with no change that a pod or a client would notice. Nothing in it acts on what berth made itself.
package migrate

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"berth.dev/berth/api"
	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/specs"
	"berth.dev/berth/internal/runtime/statefulset"
)

// Adopted stands in status.applied for the revision under which the former operator did something.
const Adopted = "adopted"

// HasFormerTemplate reports whether the pod template is still that of the former operator. The StatefulSet may be nil.
func HasFormerTemplate(set *appsv1.StatefulSet) bool {
	return set != nil && !specs.MadeByBerth(set.Spec.Template.Annotations)
}

// HasUnappliedEdit reports whether the spec has an edit that the former operator refused or never saw, and that nobody
// has asked berth to apply. Applying it unasked could restart nodes, or remove some.
func HasUnappliedEdit(cluster *rabbitmqv1.RabbitmqCluster, set *appsv1.StatefulSet) bool {
	return HasFormerTemplate(set) &&
		set.Annotations[statefulset.RecordAnnotation] == "" &&
		cluster.Status.ObservedGeneration != cluster.Generation &&
		cluster.Annotations[api.UpdateAnnotation] == ""
}

// InheritedApplied returns status.applied for a broker that is in use. It stops berth from doing what it does to a new one:
// setting the default user's password, and enabling feature flags, which cannot be undone.
func InheritedApplied(broker specs.Broker, set *appsv1.StatefulSet, credentialsDigest string) rabbitmqv1.Applied {
	applied := broker.Status.Applied
	applied.FeatureFlags = Adopted
	applied.DefaultUser = credentialsDigest
	applied.Nodes = *set.Spec.Replicas
	if broker.Status.ObservedGeneration == broker.Generation {
		applied.Plugins = strings.Join(broker.Plugins(), ",")
	}
	if _, needsRebalance := broker.Annotations[specs.RebalanceAnnotation]; needsRebalance {
		applied.Rebalanced = Adopted
	}
	return applied
}
