package rabbitmq

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/internal/controller/rabbitmq/specs"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/status"
)

const (
	// usualStop is how long a pod may take to stop before berth asks it what it waits for.
	usualStop = 8 * time.Second
	// deletionPatience bounds the wait for pods on a node that is gone.
	deletionPatience = 2 * time.Minute
)

func isRunning(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.Name == specs.Container && c.State.Running != nil })
}

func stoppingFor(pod *corev1.Pod) time.Duration {
	return time.Since(pod.DeletionTimestamp.Time) + time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0))*time.Second
}

// leaveDeletedNamespace removes the pods of one at once. Kubernetes deletes them before the cluster, so they would wait
// for each other, and if they are still there after a few seconds it looks again only after half of their grace period.
func (p *pass) leaveDeletedNamespace(ctx context.Context) (isDeleted bool, _ error) {
	namespace, err := kube.Find[corev1.Namespace](ctx, p.client, "", p.Namespace)
	if namespace == nil || namespace.DeletionTimestamp == nil {
		return false, err
	}
	for _, pod := range p.pods {
		if err := p.client.Delete(ctx, pod, client.GracePeriodSeconds(0)); client.IgnoreNotFound(err) != nil {
			return true, err
		}
	}
	return true, nil
}

// hurry lets stopping pods go that have the label for that, and with all gives it to each: when every node goes, no quorum is left to wait for.
func (p *pass) hurry(ctx context.Context, all bool) error {
	for _, pod := range p.pods {
		if pod.DeletionTimestamp == nil || (!all && pod.Labels[specs.SkipChecksLabel] == "") {
			continue
		}
		err := kube.Patch(ctx, p.client, pod, func() { objectmeta.MergeLabels(pod, map[string]string{specs.SkipChecksLabel: "true"}) })
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		p.again = busyPeriod
		if isRunning(pod) {
			brief, cancel := context.WithTimeout(ctx, usualStop)
			// This fails for a pod that has stopped meanwhile, and is tried again for one that has not.
			if n := p.node(pod.Name); specs.MadeByBerth(pod.Annotations) {
				_ = n.SkipChecks(brief)
			} else {
				// The former operator's pods look for the label only once. Their wait ends with the broker.
				_ = n.Halt(brief)
			}
			cancel()
		}
	}
	return nil
}

// heldByQuorum names the queues that a stopping pod waits for.
func (p *pass) heldByQuorum(ctx context.Context) (none status.Outcome) {
	for _, ordinal := range p.ordinals() {
		pod := p.pods[ordinal]
		if pod.DeletionTimestamp == nil || !isRunning(pod) {
			continue
		}
		p.again = usualStop
		if stoppingFor(pod) < usualStop {
			continue
		}
		if queues, _ := p.node(pod.Name).Critical(ctx); len(queues) > 0 {
			p.Status.QuorumStatus = quorumStatus([]string{pod.Name}, 0)
			return status.Waiting("WaitingForQuorum", "pod %s stops once these have a majority without it: %s; give them more running members, or go on anyway with the pod's label %s=true",
				pod.Name, humanize.List(queues), specs.SkipChecksLabel)
		}
	}
	return none
}

// finalize sees the pods off, which would otherwise wait for each other until their grace period ends.
func (p *pass) finalize(ctx context.Context) error {
	if !controllerutil.ContainsFinalizer(p.RabbitmqCluster, finalizer) {
		return nil
	}
	// With kubectl delete --cascade=orphan, the broker is to go on running.
	if !controllerutil.ContainsFinalizer(p.RabbitmqCluster, metav1.FinalizerOrphanDependents) {
		if p.set != nil && p.set.DeletionTimestamp == nil {
			err := p.client.Delete(ctx, p.set, client.PropagationPolicy(metav1.DeletePropagationBackground), client.Preconditions{ResourceVersion: &p.set.ResourceVersion})
			if client.IgnoreNotFound(err) != nil {
				return err
			}
		}
		if err := p.hurry(ctx, true); err != nil || (len(p.pods) > 0 && time.Since(p.DeletionTimestamp.Time) < deletionPatience) {
			return err
		}
	}
	return client.IgnoreNotFound(kube.Patch(ctx, p.client, p.RabbitmqCluster, func() { controllerutil.RemoveFinalizer(p.RabbitmqCluster, finalizer) }))
}
