package resources

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"berth.dev/berth/internal/controller/mysql/conditions"
	"berth.dev/berth/internal/controller/mysql/failover"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/controller/mysql/workload"
	"berth.dev/berth/internal/runtime/podcheck"
	"berth.dev/berth/internal/runtime/reconcile"
)

const (
	reasonCheckingImage = "CheckingImage"
	imageStays          = "the members keep the image that they have"
)

// holdUncheckedImage leaves the stored pod template in the wanted StatefulSet until a new mysql.image has passed its check.
// It returns only failures, and puts a wait in s.imageWait.
func (s *syncer) holdUncheckedImage(ctx context.Context, wanted *appsv1.StatefulSet, term failover.Term) error {
	checkPod := s.cluster.ImageCheckPod(wanted)
	if !needsImageCheck(s.workload, term) {
		return s.remove(ctx, checkPod)
	}
	err := s.checkImage(ctx, checkPod)
	if err == nil {
		return nil
	}
	specs.PostponeEdit(wanted, s.workload.StatefulSet)
	if reconcile.IsFailure(err) {
		return err
	}
	s.imageWait = err
	return nil
}

// needsImageCheck reports whether mysql.image has changed on a cluster that may have data.
func needsImageCheck(w *workload.Workload, term failover.Term) bool {
	if w.StatefulSet == nil || specs.ImageOf(w.StatefulSet.Spec.Template.Spec) == w.Cluster.Spec.MySQL.Image {
		return false
	}
	isRunning := func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning }
	return term.Primary != failover.NoMember || term.Standby || slices.ContainsFunc(w.Pods, isRunning)
}

// checkImage runs a new image away from the data, before a member is stopped for it, because a tag does not tell its version.
// It returns nil once the image has passed.
func (s *syncer) checkImage(ctx context.Context, checkPod *corev1.Pod) error {
	image := s.cluster.Spec.MySQL.Image
	checking := reconcile.Waiting(reasonCheckingImage, "pod %s finds out which MySQL %s has; until then %s",
		checkPod.Name, image, imageStays).After(pollPeriod)
	check, err := podcheck.Run(ctx, s.client, s.cluster.PerconaServerMySQL, checkPod)
	if err != nil {
		return err
	}
	switch exit := check.Exit; {
	case exit == nil:
	case exit.Code == 0:
		return nil
	case exit.Reason == "Error" && exit.Message != "":
		why := strings.TrimPrefix(strings.TrimSpace(exit.Message), "berth-instance: ")
		return reconcile.Stalled(conditions.ReasonVersionRefused, "mysql.image %s is refused, and %s: %s", image, imageStays, why)
	case check.Pod.Status.Phase == corev1.PodFailed:
		// It was evicted or killed before it had a result, so the next pass makes another.
		if err := s.remove(ctx, check.Pod); err != nil {
			return err
		}
		return checking
	}
	if outcome, isStuck := check.Stuck(); isStuck {
		checking.Message = outcome.Message + "; " + imageStays
	}
	return checking
}
