// Package podcheck asks questions before a database's or broker's pods change: what an image holds,
// by running it once in a pod of its own, and whether the cluster can run pods at all.
package podcheck

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/internal/runtime/digest"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
)

const (
	// specAnnotation has a digest of a check's spec, which admission may change in the stored pod.
	specAnnotation = "berth.dev/check"
	// notOwnedDelay is when to look again at a pod of something else, which no watch covers.
	notOwnedDelay = 2 * time.Second
	// noExitCode is that of a pod that failed with no word from its container, as an evicted one may.
	noExitCode = -1
)

// Check says how far a check has got.
type Check struct {
	// Pod is nil until it is stored as wanted.
	Pod *corev1.Pod
	// Exit is nil until the check has ended.
	Exit *Exit
}

// Exit is how a check's container ended.
type Exit struct {
	Code int32
	// Reason is the kubelet's, such as Error or OOMKilled. It is empty if the pod failed with no word from its container.
	Reason string
	// Message is the container's termination message, or else why the pod failed.
	Message string
}

// Run creates a pod whose one container runs once, or replaces the pod of an earlier check. Call it until the Check has an Exit.
// It returns a WaitingError if the name is taken by a pod of something else.
func Run(ctx context.Context, c client.Client, owner client.Object, wanted *corev1.Pod) (Check, error) {
	specDigest := digest.Of(wanted.Spec, 12)
	stored, err := kube.Find[corev1.Pod](ctx, c, wanted.Namespace, wanted.Name)
	if err != nil {
		return Check{}, err
	}
	switch {
	case stored == nil:
		metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, specAnnotation, specDigest)
		if err := controllerutil.SetControllerReference(owner, wanted, kube.Scheme); err != nil {
			return Check{}, err
		}
		return Check{}, c.Create(ctx, wanted)
	case !metav1.IsControlledBy(stored, owner):
		return Check{}, reconcile.Waiting(kube.ReasonNotOwned, "pod %s belongs to something else: delete it", stored.Name).After(notOwnedDelay)
	case stored.DeletionTimestamp != nil:
		return Check{}, nil
	case stored.Annotations[specAnnotation] != specDigest:
		return Check{}, client.IgnoreNotFound(c.Delete(ctx, stored, client.Preconditions{UID: &stored.UID}))
	}
	return Check{Pod: stored, Exit: exitOf(stored, wanted.Spec.Containers[0].Name)}, nil
}

// exitOf goes by the container's name, because admission may have added others.
func exitOf(pod *corev1.Pod, containerName string) *Exit {
	for _, container := range pod.Status.ContainerStatuses {
		if ended := container.State.Terminated; container.Name == containerName && ended != nil {
			return &Exit{Code: ended.ExitCode, Reason: ended.Reason, Message: ended.Message}
		}
	}
	if pod.Status.Phase == corev1.PodFailed {
		return &Exit{Code: noExitCode, Message: pod.Status.Message}
	}
	return nil
}

// Stuck says what keeps the pod from running, such as an image that cannot be pulled. It is false for a pod that is merely starting.
func (c Check) Stuck() (status.Outcome, bool) {
	if c.Pod == nil {
		return status.Outcome{}, false
	}
	outcome := kube.PodOutcome(c.Pod)
	return outcome, outcome.Reason != "" && outcome.Reason != kube.ReasonStarting
}
