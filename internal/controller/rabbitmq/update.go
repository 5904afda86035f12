package rabbitmq

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/internal/controller/rabbitmq/specs"
	"berth.dev/berth/internal/controller/rabbitmq/upgrade"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

const (
	// recordAnnotation on the StatefulSet has its upgrade.Record.
	recordAnnotation = "berth.dev/pods"
	conditionPending = kube.ConditionUpdatePending
)

// lastRecord makes one up for pods that have none, as RabbitMQ's own operator leaves them.
// Those stand for the spec that was last rolled out.
func (f *facts) lastRecord(next upgrade.Record) (last upgrade.Record) {
	if f.set == nil {
		for _, pod := range f.pods {
			last.Image = specs.ImageOf(pod.Spec)
		}
		return last
	}
	if json.Unmarshal([]byte(f.set.Annotations[recordAnnotation]), &last) == nil {
		return last
	}
	return upgrade.Record{Generation: f.Status.ObservedGeneration, Options: next.Options, Image: specs.ImageOf(f.set.Spec.Template.Spec)}
}

// wantedSet returns the StatefulSet that the spec asks for, but with the pods that it has unless their owner has asked for others.
func (p *pass) wantedSet(ctx context.Context, userConfSecret string) (_ *appsv1.StatefulSet, obstacle status.Outcome, _ error) {
	p.Version = cmp.Or(p.lastRecord(upgrade.Record{}).Version, p.Annotations[specs.VersionAnnotation])
	wanted, next, obstacle := p.render(userConfSecret)
	if obstacle.Reason == "" {
		obstacle = p.checkVolumes(wanted)
	}
	if obstacle.Reason != "" {
		return nil, obstacle, nil
	}
	last := p.lastRecord(next)
	p.held = p.set != nil && last.Holds(next)
	p.notePending(last, next)
	switch {
	case p.held:
		wanted.Spec.Template, next.Pods, next.Image = p.set.Spec.Template, last.Pods, last.Image
	// berth's startup probe depends on the version, which older operators did not note.
	case (last.Image != next.Image || (p.Version == "" && p.isInherited())) && p.size(wanted).leaving == nil:
		if obstacle, err := p.changeVersion(ctx, wanted.Spec.Template, last.Image == next.Image); obstacle.Reason != "" || err != nil {
			return nil, obstacle, err
		}
		wanted, next, obstacle = p.render(userConfSecret)
	}
	if last.Version != "" && last.Version == p.Annotations[specs.AllowVersionAnnotation] {
		// It has served, and would let a later downgrade through.
		p.annotations[specs.AllowVersionAnnotation] = ""
	}
	// The check's pod holds its answer until the record does.
	if last.Image == next.Image {
		if err := p.applier.Remove(ctx, p.RabbitmqCluster, &corev1.Pod{ObjectMeta: p.Meta(p.VersionCheckName())}); err != nil {
			return nil, obstacle, err
		}
	}
	text, err := json.Marshal(next)
	metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, recordAnnotation, string(text))
	return wanted, obstacle, err
}

func (p *pass) render(userConfSecret string) (set *appsv1.StatefulSet, record upgrade.Record, obstacle status.Outcome) {
	set, setErr := p.StatefulSet(userConfSecret, p.presentAnnotations(), time.Now())
	record, err := p.Record(userConfSecret)
	err = cmp.Or(setErr, err)
	if err != nil {
		obstacle = status.Stalled(reasonInvalid, "override: %v", err)
	}
	return set, record, obstacle
}

func (p *pass) notePending(last, next upgrade.Record) {
	c := conditions(p.RabbitmqCluster)
	if !p.held {
		c.Remove(conditionPending)
		return
	}
	reason, cause := "BerthChanged", "this build of berth would make other pods"
	if last.Pods == "" && p.isInherited() {
		reason, cause = "Adopted", "the pods are those of the former operator"
	}
	c.Set(conditionPending, true, reason, cause+". "+p.howToAsk(next.Pods))
}

func (f *facts) howToAsk(value string) string {
	pace := "which restarts the nodes one at a time"
	if len(f.set.Spec.VolumeClaimTemplates) == 0 {
		pace += ", EACH LOSING ITS DATA since storage is 0"
	}
	return fmt.Sprintf("To update the pods, %s: kubectl annotate rabbitmqcluster %s -n %s --overwrite %s=%s", pace, f.Name, f.Namespace, kube.UpdateAnnotation, value)
}

// serverConfig keeps the files that held pods started with, since one that is replaced reads them again.
func (p *pass) serverConfig(ctx context.Context, nodes int32) (*corev1.ConfigMap, error) {
	config := p.ServerConfig(nodes)
	if !p.held {
		return config, nil
	}
	stored, err := kube.Find[corev1.ConfigMap](ctx, p.client, p.Namespace, config.Name)
	if stored != nil {
		config.Data = specs.Resized(stored.Data, nodes)
	}
	return config, err
}
