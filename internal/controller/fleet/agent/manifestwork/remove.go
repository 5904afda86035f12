package manifestwork

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/agent/removal"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
)

const (
	removalPoll = 500 * time.Millisecond
	// removalPasses is enough for a work's contents, then its namespaces, and then to see that those are gone.
	removalPasses = 3
	// orphanRecord lists the objects that works have left on purpose, so that no later removal deletes their namespace.
	orphanRecord = "berth-orphaned"
)

// remove deletes the objects or lets go of them, and returns those that it is not done with. The work is nil if it is gone.
func (d *delivery) remove(ctx context.Context, name string, work *workv1.ManifestWork, entries []entry) (remaining []entry, _ error) {
	remaining = entries
	for range removalPasses {
		pass := &removalPass{survey: &survey{delivery: d}, name: name, work: work, going: entries}
		objects, failure := pass.observe(ctx, remaining)
		plan := removal.Next(objects)
		if err := d.recordOrphans(ctx, plan.Orphans); err != nil {
			return remaining, err
		}
		for _, step := range plan.Steps {
			if err := pass.take(ctx, step); err != nil {
				failure = kube.MoreSevere(failure, fmt.Errorf("%s: %w", describe(step.Object.ResourceIdentifier), err))
			}
		}
		remaining = plan.Remaining
		if failure != nil || len(plan.Steps) == 0 {
			return remaining, failure
		}
	}
	return remaining, nil
}

// recordOrphans also forgets those of the same namespaces that have gone since, so that the record does not grow for ever.
func (d *delivery) recordOrphans(ctx context.Context, orphans []entry) error {
	if len(orphans) == 0 {
		return nil
	}
	return kube.Retry(func() error {
		record, err := d.note(ctx, nil, orphanRecord, "", nil)
		if err != nil {
			return err
		}
		listed := record.Status.AppliedResources
		added := slices.DeleteFunc(slices.Clone(orphans), func(e entry) bool { return contains(listed, e) })
		var kept []entry
		for _, e := range listed {
			if slices.ContainsFunc(added, func(other entry) bool { return other.Namespace == e.Namespace }) {
				if live, err := find(ctx, d.Member, &e); live == nil && err == nil {
					continue
				}
			}
			kept = append(kept, e)
		}
		return d.relist(ctx, record, append(kept, added...))
	})
}

func (p *removalPass) take(ctx context.Context, step removal.Step) (err error) {
	e := step.Object.AppliedManifestResourceMeta
	live := p.live[e.ResourceIdentifier]
	switch step.Action {
	case removal.Delete:
		return p.delete(ctx, e, live)
	case removal.Wait:
		return fmt.Errorf("it stays for the work %s, which has yet to be applied", step.Object.WantedBy)
	case removal.Leave:
		live, err = p.leave(ctx, p.name, e, live)
		if err != nil {
			return err
		}
	}
	_, err = edit(ctx, clientFor(p.objects, e), live, func(object *unstructured.Unstructured) { annotate(object, p.markerKey(p.name), "") })
	return client.IgnoreNotFound(err)
}

func (p *removalPass) delete(ctx context.Context, e entry, live *unstructured.Unstructured) error {
	claims, err := p.claimsOf(ctx, live)
	for _, claim := range kube.Pointers(claims) {
		id := identity{Resource: "persistentvolumeclaims", Namespace: e.Namespace, Name: claim.GetName()}
		_, leaveErr := p.leave(ctx, p.name, entry{ResourceIdentifier: id, Version: "v1"}, claim)
		err = cmp.Or(err, client.IgnoreNotFound(leaveErr))
	}
	if err != nil {
		return err
	}
	own, _ := markersOn(live, p.markerKey(p.name))
	executor, propagation := own.Executor, metav1.DeletePropagationBackground
	if p.work != nil {
		executor = executorOf(p.work)
	}
	if p.work != nil && protocol.StopsFirst(p.work) {
		// The hub starts the new copy once this work is gone, so that must not be before its pods are.
		propagation = metav1.DeletePropagationForeground
	}
	objects, err := p.as(executor)
	if err != nil {
		return err
	}
	return client.IgnoreNotFound(clientFor(objects, e).Delete(ctx, e.Name, metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: new(live.GetUID()), ResourceVersion: new(live.GetResourceVersion())},
		PropagationPolicy: &propagation,
	}))
}

// leave marks an object as kept for its data, and then lists it. The work lets go only after both.
func (d *delivery) leave(ctx context.Context, work string, e entry, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	live, err := edit(ctx, clientFor(d.objects, e), live, func(object *unstructured.Unstructured) { annotate(object, api.LeftByAnnotation, work) })
	if err == nil {
		_, err = d.note(ctx, nil, leftRecord, "", []entry{e})
	}
	if err == nil {
		slog.Info("Left in place for its data", "object", describe(e.ResourceIdentifier), "work", work)
		d.DataLeft()
	}
	return live, err
}
