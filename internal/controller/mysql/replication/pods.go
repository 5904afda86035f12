package replication

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/mysql/failover"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/kube"
)

// labelPrimary moves the label by which Services select the primary.
func (s *syncer) labelPrimary(ctx context.Context, plan failover.Plan) error {
	target := plan.Target()
	var errs []error
	for _, m := range s.observed.Snapshot().Members {
		pod := s.observed.Workload.Pod(m.Ordinal)
		if pod == nil || (target == failover.NoMember && mayTakeWrites(m)) {
			// A primary that only berth cannot reach retains the label until there is another.
			continue
		}
		err := kube.Patch(ctx, s.live, pod, func() {
			delete(pod.Labels, specs.PrimaryLabel)
			if m.Ordinal == target {
				pod.Labels[specs.PrimaryLabel] = "true"
			}
		})
		errs = append(errs, client.IgnoreNotFound(err))
	}
	return errors.Join(errs...)
}

// mayTakeWrites is false only for a member that is known to take none.
func mayTakeWrites(m failover.Member) bool {
	if m.Gone || m.Down {
		return false
	}
	return !m.Running || m.Writable
}

// applyRouterSlices leads the Router's ports by the labels that labelPrimary has set.
func (s *syncer) applyRouterSlices(ctx context.Context) error {
	w := s.observed.Workload
	if s.cluster.Proxy() != specs.Router || !s.cluster.IsAppliedTo(w.StatefulSet) {
		return nil
	}
	var errs []error
	for _, slice := range s.cluster.RouterSlices(w.Pods, kube.IsPodReady) {
		_, err := s.applier.Apply(ctx, s.cluster.PerconaServerMySQL, slice)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// updatePods removes the requests that are handled, and then the pods that are to be replaced.
func (s *syncer) updatePods(ctx context.Context, plan failover.Plan) error {
	for _, ordinal := range plan.HandledRequests {
		if err := s.removeRequest(ctx, ordinal); err != nil {
			return err
		}
	}
	for _, ordinal := range plan.Replace {
		if err := s.confirmRecord(ctx); err != nil {
			return err
		}
		pod := s.observed.Workload.Pod(ordinal)
		if err := s.live.Delete(ctx, pod, client.Preconditions{UID: &pod.UID}); err != nil {
			return kube.StaleIfGone(err)
		}
	}
	return nil
}

func (s *syncer) removeRequest(ctx context.Context, ordinal int) error {
	pod := s.observed.Workload.Pod(ordinal)
	request := failover.Request(pod.Annotations[failover.RequestAnnotation])
	if err := kube.Patch(ctx, s.live, pod, func() { delete(pod.Annotations, failover.RequestAnnotation) }); err != nil {
		return kube.StaleIfGone(err)
	}
	isPrimary := ordinal == s.observed.Record.Term.Primary
	wasCarriedOut := request.IsKnown() && isPrimary == request.IsPromotion()
	if !wasCarriedOut {
		s.recorder.Record(events.Event{
			Regarding: s.cluster.PerconaServerMySQL,
			Related:   pod,
			Type:      corev1.EventTypeWarning,
			Reason:    "RequestDropped",
			Action:    eventAction,
			Note:      fmt.Sprintf("%s=%s on %s was not carried out: %s.", failover.RequestAnnotation, request, pod.Name, request.Precondition()),
		})
	}
	return nil
}
