package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/runtime/kube"
)

// RolloutStatus returns what the rollout of berth's Deployment waits for, or "" once it is complete.
// It fails for a pod that will not start by itself.
func (c Cluster) RolloutStatus(ctx context.Context, namespace string) (string, error) {
	var deployment appsv1.Deployment
	if err := c.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &deployment); err != nil {
		return "", err
	}
	var pods corev1.PodList
	selector := client.MatchingLabels(deployment.Spec.Selector.MatchLabels)
	if err := c.Client.List(ctx, &pods, client.InNamespace(namespace), selector); err != nil {
		return "", err
	}
	return rolloutStatus(&deployment, kube.Pointers(pods.Items))
}

func rolloutStatus(deployment *appsv1.Deployment, pods []*corev1.Pod) (string, error) {
	current := deployment.Status
	wanted := *deployment.Spec.Replicas
	if current.ObservedGeneration < deployment.Generation {
		return "the cluster has not acted on the Deployment; berth up has no nodes, and needs no install", nil
	}
	if current.UpdatedReplicas == wanted && current.AvailableReplicas == wanted && current.Replicas == wanted {
		return "", nil
	}
	var cause string
	for _, pod := range pods {
		// A pod of the previous install may have the very problem that this one fixes.
		if !isCurrentPod(pod, deployment) {
			continue
		}
		outcome := kube.PodOutcome(pod)
		switch outcome.Reason {
		case kube.ReasonImageNotPulled:
			return "", fmt.Errorf("%s\nNo image is published. Push a release's to your registry, "+
				"or your own with make image PUSH=REGISTRY/berth:TAG, and give it with --image", outcome.Message)
		case kube.ReasonCrashing:
			return "", errors.New(outcome.Message)
		}
		cause = cmp.Or(cause, outcome.Message)
	}
	for _, condition := range current.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			cause = condition.Message
		}
	}
	return cmp.Or(cause, fmt.Sprintf("%d of %d replicas are up to date", current.UpdatedReplicas, wanted)), nil
}

func isCurrentPod(pod *corev1.Pod, deployment *appsv1.Deployment) bool {
	running := pod.Spec.Containers[0]
	wanted := deployment.Spec.Template.Spec.Containers[0]
	return pod.DeletionTimestamp == nil && running.Image == wanted.Image && slices.Equal(running.Args, wanted.Args)
}
