package site

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/delegation"
	"berth.dev/berth/internal/runtime/kube"
)

// ensureZoneDelegation stores a zone of the settings as an object. No flag sets doFinalize, so that stays as it is.
// It reads from the API server, because the cache has not been started.
func ensureZoneDelegation(ctx context.Context, c cluster.Cluster, spec k8gbv1.ZoneDelegationSpec) error {
	name := delegation.Zone{Name: string(spec.LoadBalancedZone)}.Hyphenated()
	zone, err := kube.Find[k8gbv1.ZoneDelegation](ctx, c.GetAPIReader(), "", name)
	if err != nil {
		return err
	}
	if zone == nil {
		return c.GetClient().Create(ctx, &k8gbv1.ZoneDelegation{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec})
	}
	spec.DoFinalize = zone.Spec.DoFinalize
	return kube.Patch(ctx, c.GetClient(), zone, func() { zone.Spec = spec })
}
