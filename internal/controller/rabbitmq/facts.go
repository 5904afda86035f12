package rabbitmq

import (
	"context"
	"errors"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/specs"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// facts is a cluster with what Kubernetes runs for it.
type facts struct {
	specs.Broker

	// set is nil unless the StatefulSet exists and is the cluster's.
	set    *appsv1.StatefulSet
	pods   map[int32]*corev1.Pod
	claims []*corev1.PersistentVolumeClaim
}

func readFacts(ctx context.Context, reader client.Reader, cluster *rabbitmqv1.RabbitmqCluster) (*facts, error) {
	f := &facts{Broker: specs.Broker{RabbitmqCluster: cluster}, pods: map[int32]*corev1.Pod{}}
	var pods corev1.PodList
	var claims corev1.PersistentVolumeClaimList
	ours := []client.ListOption{client.InNamespace(f.Namespace), client.MatchingLabels(f.Selector())}
	set, err := kube.Find[appsv1.StatefulSet](ctx, reader, f.Namespace, f.ServerName())
	if err := errors.Join(err, reader.List(ctx, &pods, ours...), reader.List(ctx, &claims, ours...)); err != nil {
		return nil, err
	}
	if set != nil && !metav1.IsControlledBy(set, cluster) {
		return f, nil
	}
	f.set, f.claims = set, kube.Pointers(claims.Items)
	for _, pod := range kube.Pointers(pods.Items) {
		if ordinal, ok := f.Ordinal("", pod.Name); ok {
			f.pods[ordinal] = pod
		}
	}
	return f, nil
}

func (f *facts) ordinals() []int32 { return slices.Sorted(maps.Keys(f.pods)) }

func (f *facts) readyPods() (names []string) {
	for _, ordinal := range f.ordinals() {
		if kube.IsPodReady(f.pods[ordinal]) {
			names = append(names, f.pods[ordinal].Name)
		}
	}
	return names
}

// claimsOf returns one node's.
func (f *facts) claimsOf(ordinal int32, templates []corev1.PersistentVolumeClaim) []*corev1.PersistentVolumeClaim {
	return slices.DeleteFunc(slices.Clone(f.claims), func(claim *corev1.PersistentVolumeClaim) bool {
		return !slices.ContainsFunc(templates, func(template corev1.PersistentVolumeClaim) bool {
			return claim.Name == template.Name+"-"+f.PodName(ordinal)
		})
	})
}

func (f *facts) isCurrent(pod *corev1.Pod) bool {
	return f.set != nil && pod.Labels[appsv1.StatefulSetRevisionLabel] == f.set.Status.UpdateRevision
}

// faultOf says what one node waits for. It is empty for one that is ready and up to date.
func (f *facts) faultOf(ordinal int32) status.Outcome {
	pod := f.pods[ordinal]
	if pod == nil {
		return status.Waiting("PodMissing", "pod %s has not been made: see kubectl describe statefulset %s", f.PodName(ordinal), f.ServerName())
	}
	fault := kube.PodOutcome(pod)
	if f.set != nil && pod.Spec.NodeName == "" {
		for _, claim := range f.claimsOf(ordinal, f.set.Spec.VolumeClaimTemplates) {
			if claim.Status.Phase != corev1.ClaimBound && fault.Reason == kube.ReasonUnschedulable {
				fault.Message += "; its claim " + claim.Name + " has no volume"
			}
		}
	}
	if fault.Reason == "" && !f.isCurrent(pod) {
		fault = status.Waiting(reasonRolling, "pod %s waits for its turn to be replaced", pod.Name)
		if f.set != nil && f.set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
			fault.Message = "pod " + pod.Name + " is replaced when you delete it"
		}
	}
	return fault
}

// wait returns what the first nodes wait for, by the fault that says most. It is empty once they are rolled out.
func (f *facts) wait(nodes int32) (worst status.Outcome) {
	if f.set == nil || f.set.Status.ObservedGeneration < f.set.Generation {
		return status.Waiting(reasonRolling, "Kubernetes has yet to act on the StatefulSet %s", f.ServerName())
	}
	mild := []string{"", reasonRolling, "PodMissing", kube.ReasonStarting, kube.ReasonStopping}
	for ordinal := range nodes {
		if fault := f.faultOf(ordinal); uint(slices.Index(mild, fault.Reason)) > uint(slices.Index(mild, worst.Reason)) {
			worst = fault
		}
	}
	return worst
}
