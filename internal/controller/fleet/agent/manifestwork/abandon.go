package manifestwork

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/runtime/kube"
)

// Abandon lets go of all that a hub's works have brought, while no agent runs, and returns how many objects that is.
// They stay as they are, but for the annotation by which a work that brings them again takes them back.
func Abandon(ctx context.Context, options Options) (kept int, err error) {
	d := &delivery{Options: options}
	d.objects, err = dynamic.NewForConfig(d.MemberConfig)
	if err != nil {
		return 0, err
	}
	var records workv1.AppliedManifestWorkList
	if err := d.Member.List(ctx, &records); err != nil {
		return 0, err
	}
	objects := sets.New[string]()
	for _, record := range kube.Pointers(records.Items) {
		work := record.Spec.ManifestWorkName
		// One with a finalizer is that of Open Cluster Management's agent, and owns its objects.
		if record.Name != d.recordName(work) || len(record.Finalizers) > 0 {
			continue
		}
		err := d.editListed(ctx, record, func(object *unstructured.Unstructured) {
			if own, _ := markersOn(object, d.markerKey(work)); own != nil {
				objects.Insert(string(object.GetUID()))
				annotate(object, d.markerKey(work), "")
				annotate(object, api.LeftByAnnotation, work)
			}
		})
		if err == nil {
			err = client.IgnoreNotFound(d.Member.Delete(ctx, record))
		}
		if err != nil {
			return 0, err
		}
	}
	return len(objects), nil
}

// editListed changes each of a record's objects that exists.
func (d *delivery) editListed(ctx context.Context, record *workv1.AppliedManifestWork, change func(*unstructured.Unstructured)) error {
	for _, e := range record.Status.AppliedResources {
		err := kube.Retry(func() error {
			live, err := find(ctx, d.Member, &e)
			if live != nil {
				_, err = edit(ctx, clientFor(d.objects, e), live, change)
			}
			return client.IgnoreNotFound(err)
		})
		if err != nil {
			return fmt.Errorf("%s: %w", describe(e.ResourceIdentifier), err)
		}
	}
	return nil
}
