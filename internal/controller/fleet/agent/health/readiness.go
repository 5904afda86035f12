// Package health reads conditions and feedback from the objects on a member. It does no I/O.
package health

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
)

// readiness says whether an object does its job. The zero value says that it does.
type readiness struct {
	// message says what is missing, or what has failed.
	message string
	failed  bool
}

func notReady(format string, args ...any) readiness {
	return readiness{message: fmt.Sprintf(format, args...)}
}

var notObserved = notReady("its controller has not caught up with it")

var (
	deploymentKind = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	daemonSetKind  = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}
	jobKind        = schema.GroupKind{Group: "batch", Kind: "Job"}
	podKind        = schema.GroupKind{Kind: "Pod"}
)

var readinessByKind = map[schema.GroupKind]func(*unstructured.Unstructured) readiness{
	deploymentKind:                       typed(deploymentReadiness),
	daemonSetKind:                        typed(daemonSetReadiness),
	{Group: "apps", Kind: "StatefulSet"}: typed(statefulSetReadiness),
	jobKind:                              byConditions("Failed", "Complete"),
	podKind:                              podReadiness,

	{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}: byConditions("", "Established"),
}

// ownKinds lists, by group, those of berth's kinds that have the condition Ready.
var ownKinds = map[string][]string{
	"metal.ironcore.dev": {"BMC", "Endpoint", "Server", "ServerClaim", "ServerReadinessRule"},
	"k8gb.io":            {"Gslb", "ZoneDelegation"},
	"k8gb.absa.oss":      {"Gslb"},
	"ohmyglb.absa.oss":   {"Gslb"},
	"ps.percona.com":     {"PerconaServerMySQL", "PerconaServerMySQLBackup", "PerconaServerMySQLRestore"},
	workv1.GroupName:     {"ManifestWorkReplicaSet"},
	"servicebinding.io":  {"ServiceBinding"},
	"rabbitmq.com": {
		"RabbitmqCluster", "Binding", "Exchange", "Federation", "OperatorPolicy", "Permission", "Policy", "Queue",
		"Shovel", "SuperStream", "TopicPermission", "User", "Vhost",
	},
}

// IsOwnGroup reports whether berth's controllers serve the API group.
func IsOwnGroup(group string) bool { return ownKinds[group] != nil }

// conflictReasons are those with which berth's kinds wait for what only one object can have, such as a host or a folder.
var conflictReasons = []string{
	"HostTaken", "FolderTaken", "VariableTaken", "Conflict", "ServerNotFree", "DuplicateMACAddress", "DuplicateUUID",
}

// HasConflict reports whether the object cannot be ready until another of its kind has gone.
func HasConflict(object *unstructured.Unstructured) bool {
	// RabbitMQ's topology has its exact reason in a condition of its own.
	return IsOwnGroup(object.GroupVersionKind().Group) &&
		(slices.Contains(conflictReasons, currentCondition(object, api.ConditionReady).Reason) ||
			slices.Contains(conflictReasons, currentCondition(object, rabbitmqv1.ConditionDeclared).Reason))
}

// readinessOf reports false for a kind that is ready by existing.
func readinessOf(object *unstructured.Unstructured) (state readiness, known bool) {
	kind := object.GroupVersionKind().GroupKind()
	check := readinessByKind[kind]
	if slices.Contains(ownKinds[kind.Group], kind.Kind) {
		// The second is what RabbitMQ's own operator writes.
		check = byConditions(api.ConditionStalled, api.ConditionReady, "AllReplicasReady")
	}
	switch {
	case object.GetDeletionTimestamp() != nil:
		return notReady("it is being deleted"), true
	case check == nil:
		return readiness{}, false
	}
	return check(object), true
}

func typed[T any](check func(*T) readiness) func(*unstructured.Unstructured) readiness {
	return func(object *unstructured.Unstructured) readiness {
		value := new(T)
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, value); err != nil {
			return notReady("it cannot be read: %v", err)
		}
		return check(value)
	}
}

// replicasOf applies Kubernetes' default.
func replicasOf(count *int32) int32 { return ptr.Deref(count, 1) }

func deploymentReadiness(d *appsv1.Deployment) readiness {
	status := d.Status
	wanted := replicasOf(d.Spec.Replicas)
	stuck := slices.IndexFunc(status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Reason == "ProgressDeadlineExceeded" })
	switch {
	case status.ObservedGeneration < d.Generation:
		return notObserved
	case stuck >= 0:
		return readiness{message: status.Conditions[stuck].Message, failed: true}
	case status.UpdatedReplicas < wanted:
		return notReady("%d of %d replicas are updated", status.UpdatedReplicas, wanted)
	case status.Replicas > status.UpdatedReplicas:
		return notReady("%d old replicas have yet to stop", status.Replicas-status.UpdatedReplicas)
	case status.AvailableReplicas < wanted:
		return notReady("%d of %d replicas are available", status.AvailableReplicas, wanted)
	}
	return readiness{}
}

func statefulSetReadiness(s *appsv1.StatefulSet) readiness {
	status := s.Status
	wanted := replicasOf(s.Spec.Replicas)
	toUpdate := wanted
	if strategy := s.Spec.UpdateStrategy; strategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
		toUpdate = 0
	} else if strategy.RollingUpdate != nil && strategy.RollingUpdate.Partition != nil {
		toUpdate -= *strategy.RollingUpdate.Partition
	}
	switch {
	case status.ObservedGeneration < s.Generation:
		return notObserved
	case status.UpdatedReplicas < toUpdate:
		return notReady("%d of %d replicas are updated", status.UpdatedReplicas, toUpdate)
	case status.AvailableReplicas < wanted:
		return notReady("%d of %d replicas are available", status.AvailableReplicas, wanted)
	}
	return readiness{}
}

func daemonSetReadiness(d *appsv1.DaemonSet) readiness {
	status := d.Status
	switch {
	case status.ObservedGeneration < d.Generation:
		return notObserved
	case status.UpdatedNumberScheduled < status.DesiredNumberScheduled && d.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType:
		return notReady("%d of %d pods are updated", status.UpdatedNumberScheduled, status.DesiredNumberScheduled)
	case status.NumberAvailable < status.DesiredNumberScheduled:
		return notReady("%d of %d pods are available", status.NumberAvailable, status.DesiredNumberScheduled)
	}
	return readiness{}
}

// IsCompleteJob reports whether the object is a Job that has succeeded.
func IsCompleteJob(object *unstructured.Unstructured) bool {
	return object.GroupVersionKind().GroupKind() == jobKind && currentCondition(object, "Complete").Status == metav1.ConditionTrue
}

// HasEnded reports whether the object is a Job or Pod that has succeeded or failed.
func HasEnded(object *unstructured.Unstructured) bool {
	switch object.GroupVersionKind().GroupKind() {
	case jobKind:
		return IsCompleteJob(object) || currentCondition(object, "Failed").Status == metav1.ConditionTrue
	case podKind:
		return phaseOf(object) == "Succeeded" || phaseOf(object) == "Failed"
	}
	return false
}

func phaseOf(object *unstructured.Unstructured) string {
	phase, _, _ := unstructured.NestedString(object.Object, "status", "phase")
	return phase
}

func podReadiness(object *unstructured.Unstructured) readiness {
	switch phaseOf(object) {
	case "Succeeded":
		return readiness{}
	case "Failed":
		return readiness{message: "it has failed", failed: true}
	}
	return byConditions("", "Ready")(object)
}

// currentCondition gives only the type of one that is outdated. One that records no generation is taken as current.
func currentCondition(object *unstructured.Unstructured, conditionType string) (found metav1.Condition) {
	field, _, _ := unstructured.NestedFieldNoCopy(object.Object, "status", "conditions")
	list, _ := field.([]any)
	for _, entry := range list {
		if fields, _ := entry.(map[string]any); fields["type"] == conditionType {
			status, _ := fields["status"].(string)
			reason, _ := fields["reason"].(string)
			message, _ := fields["message"].(string)
			found.Type = conditionType
			if generation, _ := fields["observedGeneration"].(int64); generation == 0 || generation == object.GetGeneration() {
				found.Status = metav1.ConditionStatus(status)
				found.Reason = reason
				found.Message = message
			}
		}
	}
	return found
}

// byConditions returns a check that fails if the condition failure is True, and else goes by the first of the others that is there.
func byConditions(failure string, successes ...string) func(*unstructured.Unstructured) readiness {
	return func(object *unstructured.Unstructured) readiness {
		if found := currentCondition(object, failure); found.Status == metav1.ConditionTrue {
			return readiness{message: cmp.Or(found.Message, "it is "+failure), failed: true}
		}
		for _, success := range successes {
			found := currentCondition(object, success)
			if found.Status == metav1.ConditionTrue {
				return readiness{}
			}
			if found.Type != "" {
				return notReady("%s", cmp.Or(found.Message, "it is not yet "+success))
			}
		}
		return notReady("it is not yet %s", successes[0])
	}
}
