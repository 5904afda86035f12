package mysql

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/internal/kube"
	"berth.dev/berth/internal/mysql/decide"
	"berth.dev/berth/internal/mysql/objects"
)

const reasonCheckingImage, reasonVersionRefused = "CheckingImage", "VersionRefused"

// checkImage runs a new mysql.image away from the data, before a member that serves is stopped for it. A tag does not tell its version.
func (p *keeping) checkImage(ctx context.Context, wanted *appsv1.StatefulSet, term decide.Term) (obstacle kube.Outcome, _ error) {
	check, image := p.ImageCheck(wanted), p.Spec.MySQL.Image
	hasRun := term.Primary != decide.Nobody || term.Standby || slices.ContainsFunc(p.pods, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
	if p.set == nil || objects.ImageOf(p.set.Spec.Template.Spec) == image || !hasRun {
		return obstacle, p.keep(ctx, false, check)
	}
	const stays = "the members keep the image that they have"
	obstacle = kube.Waiting(reasonCheckingImage, "pod %s finds out which MySQL %s has; until then %s", check.Name, image, stays)
	stored, err := kube.Find[corev1.Pod](ctx, p.client, p.Namespace, check.Name)
	switch {
	case err != nil:
		return obstacle, err
	case stored == nil:
		if err := controllerutil.SetControllerReference(p.PerconaServerMySQL, check, kube.Scheme); err != nil {
			return obstacle, err
		}
		return obstacle, p.client.Create(ctx, check)
	case !metav1.IsControlledBy(stored, p):
		return kube.Waiting(reasonNotOwned, "the pod %s belongs to something else: delete it", check.Name), nil
	case !objects.IsSameCheck(stored, check):
		return obstacle, p.keep(ctx, false, stored)
	}
	for _, container := range stored.Status.ContainerStatuses {
		switch ended := container.State.Terminated; {
		case ended == nil || container.Name != string(objects.MySQL):
		case ended.ExitCode == 0:
			return kube.Outcome{}, nil
		case ended.Reason == "Error" && ended.Message != "":
			why := strings.TrimPrefix(strings.TrimSpace(ended.Message), "berth-instance: ")
			return kube.Invalid(reasonVersionRefused, "mysql.image %s is refused, and %s: %s", image, stays, why), nil
		}
	}
	if stored.Status.Phase == corev1.PodFailed {
		// It was evicted or killed, and has told nothing.
		return obstacle, p.keep(ctx, false, stored)
	} else if fault := kube.FaultOf(stored); fault.Reason != "" && fault.Reason != kube.ReasonStarting {
		obstacle.Message = fault.Message + "; " + stays
	}
	return obstacle, nil
}
