package manifestwork

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/internal/runtime/kube"
)

// findInherited knows the records of Open Cluster Management's agent by their finalizer.
func (d *delivery) findInherited(records []workv1.AppliedManifestWork) {
	byWork := map[string][]string{}
	for _, record := range kube.Pointers(records) {
		if controllerutil.ContainsFinalizer(record, workv1.AppliedManifestWorkFinalizer) {
			byWork[record.Spec.ManifestWorkName] = append(byWork[record.Spec.ManifestWorkName], record.Name)
		}
	}
	for work, names := range byWork {
		d.inherited.Store(work, names)
	}
}

// inherit frees a work's objects from such records. Those own them, so deleting one, or its CRD, would delete data too.
// A record under another hash is taken only for a work that this hub has, since the hub's address may have been another.
func (d *delivery) inherit(ctx context.Context, work string, isOnHub bool) error {
	names, found := d.inherited.Load(work)
	if !found {
		return nil
	}
	for _, name := range names.([]string) {
		record, err := kube.Find[workv1.AppliedManifestWork](ctx, d.Member, "", name)
		if record != nil && (isOnHub || name == d.recordName(work)) {
			err = d.disown(ctx, record)
		}
		if err != nil {
			return err
		}
	}
	d.inherited.Delete(work)
	return nil
}

func (d *delivery) disown(ctx context.Context, record *workv1.AppliedManifestWork) error {
	err := d.editListed(ctx, record, func(object *unstructured.Unstructured) {
		if owners := object.GetOwnerReferences(); len(owners) > 0 {
			object.SetOwnerReferences(slices.DeleteFunc(owners, func(owner metav1.OwnerReference) bool { return owner.UID == record.UID }))
		}
	})
	if err != nil {
		return err
	}
	// The garbage collector frees what the record owns and has not come to list.
	if err := d.Member.Delete(ctx, record, client.Preconditions{UID: &record.UID}, client.PropagationPolicy(metav1.DeletePropagationOrphan)); err != nil {
		return client.IgnoreNotFound(err)
	}
	stored, err := kube.Find[workv1.AppliedManifestWork](ctx, d.Member, "", record.Name)
	if stored == nil {
		return err
	}
	if err := kube.Patch(ctx, d.Member, stored, func() { controllerutil.RemoveFinalizer(stored, workv1.AppliedManifestWorkFinalizer) }); client.IgnoreNotFound(err) != nil {
		return err
	}
	// The work's own record may need the name.
	return kube.ErrStale
}
