package rabbitmq

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

func sizeOf(claim corev1.PersistentVolumeClaim) *resource.Quantity {
	return claim.Spec.Resources.Requests.Storage()
}

// checkVolumes refuses a change that the nodes' data would not come through.
func (p *pass) checkVolumes(wanted *appsv1.StatefulSet) (none status.Outcome) {
	asked := wanted.Spec.VolumeClaimTemplates
	if p.set == nil {
		for _, claim := range p.claims {
			if strings.HasSuffix(claim.Name, "-"+p.PodName(0)) && metav1.IsControlledBy(claim, p) && !slices.Contains(p.claimsOf(0, asked), claim) {
				return status.Stalled(reasonVolumes, "the claim %s has the cluster's data, and the spec leaves it out: undo that", claim.Name)
			}
		}
		return none
	}
	had := p.set.Spec.VolumeClaimTemplates
	if !slices.EqualFunc(had, asked, func(a, b corev1.PersistentVolumeClaim) bool {
		return a.Name == b.Name && ptr.Equal(a.Spec.StorageClassName, b.Spec.StorageClassName)
	}) {
		return status.Stalled(reasonVolumes, "a cluster cannot gain or lose a volume, nor change its class: undo that, or make a new cluster")
	}
	for i := range asked {
		if sizeOf(asked[i]).Cmp(*sizeOf(had[i])) < 0 {
			return status.Stalled(reasonVolumes, "the volume %s cannot shrink from %s to %s: set it back", had[i].Name, sizeOf(had[i]), sizeOf(asked[i]))
		}
	}
	return none
}

// growClaims compares with the claims themselves, so that it goes on wherever it was interrupted.
func (p *pass) growClaims(ctx context.Context, wanted *appsv1.StatefulSet) (none status.Outcome, _ error) {
	for _, template := range wanted.Spec.VolumeClaimTemplates {
		for _, claim := range p.claims {
			if _, isNodes := p.Ordinal(template.Name+"-", claim.Name); !isNodes || claim.DeletionTimestamp != nil || sizeOf(*claim).Cmp(*sizeOf(template)) >= 0 {
				continue
			}
			err := kube.Patch(ctx, p.client, claim, func() { claim.Spec.Resources.Requests[corev1.ResourceStorage] = *sizeOf(template) })
			if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
				p.again = blockedPeriod
				return status.Waiting(reasonVolumes, "the claim %s cannot grow: %v", claim.Name, err), nil
			} else if err != nil {
				return none, err
			}
		}
	}
	return none, nil
}

// needsLargerTemplates waits until all pods are alike, since the next StatefulSet takes its annotations from one.
// Held pods would not survive it.
func (p *pass) needsLargerTemplates(wanted *appsv1.StatefulSet, size size) bool {
	return p.set != nil && !p.held && size.leaving == nil && size.replicas == *p.set.Spec.Replicas && p.wait(size.replicas).Reason == "" &&
		!slices.EqualFunc(p.set.Spec.VolumeClaimTemplates, wanted.Spec.VolumeClaimTemplates, func(a, b corev1.PersistentVolumeClaim) bool {
			return sizeOf(a).Equal(*sizeOf(b))
		})
}

// replaceSet is the only way to change its claim templates. The pods keep running, and the next one adopts them.
func (p *pass) replaceSet(ctx context.Context) error {
	return kube.StaleIfGone(p.client.Delete(ctx, p.set, client.PropagationPolicy(metav1.DeletePropagationOrphan),
		client.Preconditions{UID: &p.set.UID, ResourceVersion: &p.set.ResourceVersion}))
}

// growing names a volume that has yet to reach the size of its claim.
func (f *facts) growing() (none status.Outcome) {
	for _, claim := range f.claims {
		if has := claim.Status.Capacity.Storage(); claim.Status.Phase == corev1.ClaimBound && has.Cmp(*sizeOf(*claim)) < 0 {
			return status.Waiting("VolumeGrowing", "the volume of %s is still %s, and is to be %s", claim.Name, has, sizeOf(*claim))
		}
	}
	return none
}
