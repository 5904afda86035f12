package mysql

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/status"
)

// growthAnnotation on a claim is written with its size, so that no resize goes uncounted.
const growthAnnotation = "berth.dev/autoscaled"

// growVolumes edits the claims, since a StatefulSet's template cannot change. A new member's claim is grown as soon as it is bound.
func (p *keeping) growVolumes(ctx context.Context) (obstacle status.Outcome, _ error) {
	spec, scaling := p.Spec.MySQL.VolumeSpec.PersistentVolumeClaim, cmp.Or(p.Spec.StorageScaling, &perconav1.StorageScaling{})
	if spec == nil || scaling.EnableExternalAutoscaling {
		return obstacle, nil
	}
	asked, isAllowed := spec.Resources.Requests.Storage(), scaling.EnableVolumeScaling || p.Spec.EnableVolumeExpansion
	ignore := func(why string) {
		if ignored := (status.Ignored{Fields: []string{"spec.mysql.volumeSpec.persistentVolumeClaim.resources"}, Why: why}); len(p.ignored) == 0 || p.ignored[len(p.ignored)-1].Why != why {
			p.ignored = append(p.ignored, ignored)
		}
	}
	if p.set != nil && len(p.set.Spec.VolumeClaimTemplates) > 0 && asked.Cmp(*p.set.Spec.VolumeClaimTemplates[0].Spec.Resources.Requests.Storage()) < 0 {
		ignore("volumes cannot shrink")
	}
	disks := p.askForDisks(ctx, scaling.Autoscaling)
	for _, claim := range p.claims {
		ordinal, isData := p.Ordinal(specs.ClaimPrefix, claim.Name)
		has := claim.Spec.Resources.Requests.Storage()
		var err error
		switch {
		case !isData || ordinal >= int(p.Spec.MySQL.Size) || claim.Status.Phase != corev1.ClaimBound || claim.DeletionTimestamp != nil:
		case has.Cmp(*asked) < 0 && !isAllowed:
			ignore("volumes grow only with storageScaling.enableVolumeScaling")
		case has.Cmp(*asked) < 0:
			err = p.resize(ctx, claim, *asked, nil)
		case claim.Status.Capacity.Storage().Cmp(*has) < 0:
			obstacle = cmp.Or(obstacle, status.Waiting("VolumeGrowing", "the volume %s has yet to grow to %s: see kubectl describe pvc %[1]s", claim.Name, has))
		case disks[ordinal].Size > 0:
			err = p.autoscale(ctx, claim, disks[ordinal], scaling.Autoscaling)
		}
		if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
			obstacle = status.Stalled(reasonInvalid, "the volume %s cannot grow: %v", claim.Name, err)
		} else if err != nil {
			return obstacle, err
		}
	}
	return obstacle, nil
}

func (p *keeping) resize(ctx context.Context, claim *corev1.PersistentVolumeClaim, size resource.Quantity, annotations map[string]string) error {
	return kube.StaleIfGone(kube.Patch(ctx, p.client, claim, func() {
		claim.Spec.Resources.Requests[corev1.ResourceStorage], claim.Annotations = size, objectmeta.Merged(claim.Annotations, annotations)
	}))
}

func (p *keeping) askForDisks(ctx context.Context, policy *perconav1.Autoscaling) map[int]member.Disk {
	if policy == nil || !policy.Enabled {
		p.growth = nil
		return nil
	}
	disks, s := map[int]member.Disk{}, &survey{workload: p.workload}
	if line, err := p.lines.to(ctx, p.Cluster); err == nil {
		s.askStates(ctx, line)
	}
	for ordinal, said := range s.answers {
		if said.err == nil {
			disks[ordinal] = said.state.Disk
		}
	}
	return disks
}

func (p *keeping) autoscale(ctx context.Context, claim *corev1.PersistentVolumeClaim, disk member.Disk, policy *perconav1.Autoscaling) error {
	var growth perconav1.VolumeGrowth
	_ = json.Unmarshal([]byte(claim.Annotations[growthAnnotation]), &growth)
	has := *claim.Spec.Resources.Requests.Storage()
	switch size := grownSize(has, disk, policy); {
	case size == nil:
	case size.Cmp(has) <= 0:
		growth.LastError = fmt.Sprintf("it is over %d%% full, and has reached maxSize", policy.TriggerThresholdPercent)
	default:
		grown := perconav1.VolumeGrowth{LastResizeTime: new(metav1.Now().Rfc3339Copy()), ResizeCount: growth.ResizeCount + 1}
		note, _ := json.Marshal(grown)
		if err := p.resize(ctx, claim, *size, map[string]string{growthAnnotation: string(note)}); apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
			growth.LastError = err.Error()
		} else if err != nil {
			return err
		} else {
			has, growth = *size, grown
		}
	}
	growth.CurrentSize = has.String()
	if p.growth == nil {
		p.growth = map[string]perconav1.VolumeGrowth{}
	}
	p.growth[claim.Name] = growth
	return nil
}

// grownSize returns nil for a volume that has room. The use is also measured against the claim, so
// that a file system which has yet to follow it, or never will, does not have it grow again and again.
func grownSize(has resource.Quantity, disk member.Disk, policy *perconav1.Autoscaling) *resource.Quantity {
	if 100*(disk.Size-disk.Free) < int64(policy.TriggerThresholdPercent)*max(disk.Size, has.Value()*95/100) {
		return nil
	}
	size := has.DeepCopy()
	size.Add(*policy.GrowthStep)
	if policy.MaxSize != nil && size.Cmp(*policy.MaxSize) > 0 {
		return policy.MaxSize
	}
	return &size
}
