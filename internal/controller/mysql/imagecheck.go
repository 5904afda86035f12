package mysql

import (
	"cmp"
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"berth.dev/berth/internal/controller/mysql/failover"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

const reasonCheckingImage, reasonVersionRefused = "CheckingImage", "VersionRefused"

// checkImage runs a new mysql.image away from the data, before a member that serves is stopped for it. A tag does not tell its version.
func (p *keeping) checkImage(ctx context.Context, wanted *appsv1.StatefulSet, term failover.Term) (obstacle status.Outcome, _ error) {
	check, image := p.ImageCheck(wanted), p.Spec.MySQL.Image
	hasRun := term.Primary != failover.Nobody || term.Standby || slices.ContainsFunc(p.pods, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
	if p.set == nil || specs.ImageOf(p.set.Spec.Template.Spec) == image || !hasRun {
		return obstacle, p.keep(ctx, false, check)
	}
	const stays = "the members keep the image that they have"
	obstacle = status.Waiting(reasonCheckingImage, "pod %s finds out which MySQL %s has; until then %s", check.Name, image, stays)
	stored, foreign, err := kube.RunCheck(ctx, p.client, p.PerconaServerMySQL, check)
	if stored == nil {
		return cmp.Or(foreign, obstacle), err
	}
	for _, container := range stored.Status.ContainerStatuses {
		switch ended := container.State.Terminated; {
		case ended == nil || container.Name != string(specs.MySQL):
		case ended.ExitCode == 0:
			return status.Outcome{}, nil
		case ended.Reason == "Error" && ended.Message != "":
			why := strings.TrimPrefix(strings.TrimSpace(ended.Message), "berth-instance: ")
			return status.Stalled(reasonVersionRefused, "mysql.image %s is refused, and %s: %s", image, stays, why), nil
		}
	}
	if stored.Status.Phase == corev1.PodFailed {
		// It was evicted or killed, and has told nothing.
		return obstacle, p.keep(ctx, false, stored)
	} else if fault := kube.PodOutcome(stored); fault.Reason != "" && fault.Reason != kube.ReasonStarting {
		obstacle.Message = fault.Message + "; " + stays
	}
	return obstacle, nil
}
