package cluster

import (
	"context"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/specs"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// Snapshot is what Kubernetes runs for a cluster. Its methods do no I/O.
type Snapshot struct {
	// Set is nil unless the StatefulSet exists and is the cluster's.
	Set *appsv1.StatefulSet
	// Pods are by ordinal.
	Pods   map[int32]*corev1.Pod
	Claims []*corev1.PersistentVolumeClaim

	broker specs.Broker
}

// Observe reads a cluster's State. That is empty if the StatefulSet belongs to something else.
func Observe(ctx context.Context, reader client.Reader, cluster *rabbitmqv1.RabbitmqCluster) (*Snapshot, error) {
	broker := specs.Broker{RabbitmqCluster: cluster}
	snapshot := &Snapshot{broker: broker, Pods: map[int32]*corev1.Pod{}}
	set, err := kube.Find[appsv1.StatefulSet](ctx, reader, cluster.Namespace, broker.ServerName())
	if err != nil {
		return nil, err
	}
	if set != nil && !metav1.IsControlledBy(set, cluster) {
		return snapshot, nil
	}
	selected := []client.ListOption{client.InNamespace(cluster.Namespace), client.MatchingLabels(broker.Selector())}
	var pods corev1.PodList
	if err := reader.List(ctx, &pods, selected...); err != nil {
		return nil, err
	}
	var claims corev1.PersistentVolumeClaimList
	if err := reader.List(ctx, &claims, selected...); err != nil {
		return nil, err
	}
	snapshot.Set = set
	snapshot.Claims = kube.Pointers(claims.Items)
	for _, pod := range kube.Pointers(pods.Items) {
		if ordinal, ok := broker.Ordinal("", pod.Name); ok {
			snapshot.Pods[ordinal] = pod
		}
	}
	return snapshot, nil
}

func (s *Snapshot) sortedPods() []*corev1.Pod {
	var pods []*corev1.Pod
	for _, ordinal := range slices.Sorted(maps.Keys(s.Pods)) {
		pods = append(pods, s.Pods[ordinal])
	}
	return pods
}

func (s *Snapshot) readyPodNames() []string {
	var names []string
	for _, pod := range s.sortedPods() {
		if kube.IsPodReady(pod) {
			names = append(names, pod.Name)
		}
	}
	return names
}

// claimsOf returns the claims that one node has from the templates.
func (s *Snapshot) claimsOf(ordinal int32, templates []corev1.PersistentVolumeClaim) []*corev1.PersistentVolumeClaim {
	var claims []*corev1.PersistentVolumeClaim
	for _, claim := range s.Claims {
		isTemplate := func(template corev1.PersistentVolumeClaim) bool {
			return claim.Name == template.Name+"-"+s.broker.PodName(ordinal)
		}
		if slices.ContainsFunc(templates, isTemplate) {
			claims = append(claims, claim)
		}
	}
	return claims
}

// IsUpToDate reports whether the pod has the StatefulSet's newest revision.
func (s *Snapshot) IsUpToDate(pod *corev1.Pod) bool {
	return s.Set != nil && pod.Labels[appsv1.StatefulSetRevisionLabel] == s.Set.Status.UpdateRevision
}

// NodeOutcome says what one node waits for. It is empty for one that is ready and up to date. There must be a StatefulSet.
func (s *Snapshot) NodeOutcome(ordinal int32) status.Outcome {
	pod := s.Pods[ordinal]
	switch {
	case pod == nil:
		return status.Waiting(reasonPodMissing,
			"pod %s has not been made: see kubectl describe statefulset %s", s.broker.PodName(ordinal), s.broker.ServerName())
	case !kube.IsPodReady(pod):
		return s.unreadyOutcome(ordinal, pod)
	case s.IsUpToDate(pod):
		return status.Outcome{}
	case s.Set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType:
		return status.Waiting(reasonRollingOut, "pod %s is replaced when you delete it", pod.Name)
	}
	return status.Waiting(reasonRollingOut, "pod %s waits for its turn to be replaced", pod.Name)
}

func (s *Snapshot) unreadyOutcome(ordinal int32, pod *corev1.Pod) status.Outcome {
	outcome := kube.PodOutcome(pod)
	if outcome.Reason != kube.ReasonUnschedulable || pod.Spec.NodeName != "" {
		return outcome
	}
	for _, claim := range s.claimsOf(ordinal, s.Set.Spec.VolumeClaimTemplates) {
		if claim.Status.Phase != corev1.ClaimBound {
			outcome.Message += "; its claim " + claim.Name + " has no volume"
		}
	}
	return outcome
}

// rolloutOutcome says what the first so many nodes wait for, by the most severe reason among them. It is empty once they are rolled out.
func (s *Snapshot) rolloutOutcome(nodes int32) status.Outcome {
	if s.Set == nil || s.Set.Status.ObservedGeneration < s.Set.Generation {
		return status.Waiting(reasonRollingOut, "Kubernetes has yet to act on the StatefulSet %s", s.broker.ServerName())
	}
	var worst status.Outcome
	for ordinal := range nodes {
		if outcome := s.NodeOutcome(ordinal); severity(outcome.Reason) > severity(worst.Reason) {
			worst = outcome
		}
	}
	return worst
}

func (s *Snapshot) isRolledOut(nodes int32) bool { return s.rolloutOutcome(nodes) == status.Outcome{} }

// severity ranks the reasons of a normal rollout below all others.
func severity(reason string) int {
	normal := []string{"", reasonRollingOut, reasonPodMissing, kube.ReasonStarting, kube.ReasonStopping}
	if i := slices.Index(normal, reason); i >= 0 {
		return i
	}
	return len(normal)
}

// storageID changes when the first node starts with no data, and so may have lost its users.
func (s *Snapshot) storageID() types.UID {
	if claims := s.claimsOf(0, s.Set.Spec.VolumeClaimTemplates); len(claims) > 0 {
		return claims[0].UID
	}
	if pod := s.Pods[0]; pod != nil {
		return pod.UID
	}
	return ""
}

// brokerStatus returns the status of the pod's broker container, which is empty until the kubelet reports one.
func brokerStatus(pod *corev1.Pod) corev1.ContainerStatus {
	for _, container := range pod.Status.ContainerStatuses {
		if container.Name == specs.Container {
			return container
		}
	}
	return corev1.ContainerStatus{}
}

func isBrokerRunning(pod *corev1.Pod) bool { return brokerStatus(pod).State.Running != nil }
