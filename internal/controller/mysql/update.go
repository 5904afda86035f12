package mysql

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"

	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/runtime/kube"
)

// keepSet leaves the pods as an earlier berth made them, until their owner asks for a change.
func (p *keeping) keepSet(ctx context.Context, wanted, stored *appsv1.StatefulSet) error {
	if specs.IsUnasked(wanted, stored) {
		specs.KeepPods(wanted, stored)
		p.updatePending = true
	}
	return p.keep(ctx, true, wanted)
}

func (p *keeping) reportUpdate() {
	if !p.updatePending {
		conditions(p.Cluster).Remove(conditionUpdate)
		return
	}
	conditions(p.Cluster).Set(conditionUpdate, true, "NewBerth", fmt.Sprintf(
		`the pods are as another build of berth made them, and go on working. To replace them as updateStrategy says, run: kubectl annotate --overwrite -n %s perconaservermysql/%s %s="$(date +%%s)"`,
		p.Namespace, p.Name, kube.UpdateAnnotation))
}
