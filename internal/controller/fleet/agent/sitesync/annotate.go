package sitesync

import (
	"context"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/agent/sitereport"
	"berth.dev/berth/internal/runtime/kube"
)

// annotateSite takes the site out of its zones for a drain, and out of the hosts whose works have been replaced.
// It goes on past a failure.
func annotateSite(ctx context.Context, member client.Client, site *sitereport.Site, isDraining bool) error {
	var failure error
	for _, zone := range site.Zones {
		var err error
		if isDraining {
			err = annotate(ctx, member, zone, api.DrainAnnotation, api.DrainByHub)
		} else if sitereport.IsDrainedByHub(zone) {
			err = annotate(ctx, member, zone, api.DrainAnnotation, "")
		}
		failure = kube.MoreSevere(failure, err)
	}
	for _, g := range site.Gslbs {
		leaving := strings.Join(site.LeavingHosts(g), ",")
		err := annotate(ctx, member, g.Object.(client.Object), api.LeavingHostsAnnotation, leaving)
		failure = kube.MoreSevere(failure, err)
	}
	return failure
}

// annotate takes an object of the cache, which it does not edit. With no value it removes the annotation.
func annotate(ctx context.Context, member client.Client, cached client.Object, key, value string) error {
	if cached.GetAnnotations()[key] == value {
		return nil
	}
	object := cached.DeepCopyObject().(client.Object)
	return client.IgnoreNotFound(kube.Annotate(ctx, member, object, key, value))
}
