package delivery

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/fleet/ignore"
)

// application writes one manifest to the member.
type application struct {
	*item

	objects dynamic.ResourceInterface
	key     string
	marker  marker
	// live is nil if the object does not exist, and previous if the work has not applied it.
	live     *unstructured.Unstructured
	previous *marker
	rivals   map[string]marker
}

// apply returns the object as it then is. With an error, it returns what there was, if anything.
func (d *delivery) apply(ctx context.Context, objects dynamic.ResourceInterface, work *workv1.ManifestWork, it *item, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	own, err := d.markerFor(work, it)
	if err != nil {
		return live, err
	}
	a := &application{item: it, objects: objects, key: d.markerKey(work.Name), marker: own, live: live}
	a.previous, a.rivals = markersOn(live, a.key)
	var applied *unstructured.Unstructured
	switch it.strategy() {
	case workv1.UpdateStrategyTypeReadOnly:
		return live, nil
	case workv1.UpdateStrategyTypeCreateOnly:
		applied, err = a.createOnly(ctx)
	case workv1.UpdateStrategyTypeServerSideApply:
		applied, err = a.serverSide(ctx, cmp.Or(it.config.UpdateStrategy.ServerSideApply, &workv1.ServerSideApplyConfig{}))
	case workv1.UpdateStrategyTypeUpdate, "":
		applied, err = a.update(ctx)
	default:
		return live, fmt.Errorf("%w: this agent is older than the strategy %s: run berth join again with a newer image", errMistake, it.strategy())
	}
	if err == nil {
		applied, err = a.tidy(ctx, applied)
	}
	if err != nil {
		return live, err
	}
	return applied, nil
}

func (a *application) isUnchanged() bool {
	return a.previous != nil && a.previous.Digest == a.marker.Digest
}

func (a *application) wanted() *unstructured.Unstructured {
	wanted := a.object.DeepCopy()
	annotate(wanted, a.key, a.marker.String())
	if text, _, err := unstructured.NestedStringMap(wanted.Object, "stringData"); err == nil && a.Group == "" && a.Resource == "secrets" {
		// The server would not remove a key that had been applied as stringData.
		delete(wanted.Object, "stringData")
		for key, value := range text {
			if wanted.Object["data"] == nil {
				delete(wanted.Object, "data")
			}
			_ = unstructured.SetNestedField(wanted.Object, base64.StdEncoding.EncodeToString([]byte(value)), "data", key)
		}
	}
	return wanted
}

func (a *application) send(ctx context.Context, object *unstructured.Unstructured, manager string, force bool) (*unstructured.Unstructured, error) {
	content, err := object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	applied, err := a.objects.Patch(ctx, a.Name, types.ApplyPatchType, content, metav1.PatchOptions{FieldManager: manager, Force: &force})
	if apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict) {
		return nil, fieldConflict(err.Error())
	}
	return applied, err
}

// fieldConflict is no lost race, though the API gives both the same status.
type fieldConflict string

func (c fieldConflict) Error() string { return string(c) }

func (a *application) createOnly(ctx context.Context) (*unstructured.Unstructured, error) {
	switch {
	case a.live == nil:
		return a.objects.Create(ctx, a.wanted(), metav1.CreateOptions{FieldManager: a.marker.Manager})
	case a.previous == nil && len(a.rivals) == 0 && a.live.GetAnnotations()[api.LeftByAnnotation] == "":
		// No work has made it, so none may delete it.
		return a.live, nil
	case a.previous != nil:
		a.marker.Manager = a.previous.Manager
	}
	return edit(ctx, a.objects, a.live, func(object *unstructured.Unstructured) { annotate(object, a.key, a.marker.String()) })
}

func (a *application) update(ctx context.Context) (*unstructured.Unstructured, error) {
	if len(a.rivals) > 0 && a.isUnchanged() {
		// Of two works that want one field, the later edit wins. Otherwise they would take turns for ever.
		applied, err := a.send(ctx, a.wanted(), a.marker.Manager, false)
		if _, isConflict := errors.AsType[fieldConflict](err); !isConflict {
			return applied, err
		}
		for _, key := range slices.Sorted(maps.Keys(a.rivals)) {
			if rival := a.rivals[key]; strings.Contains(err.Error(), `"`+rival.Manager+`"`) {
				return nil, fmt.Errorf("the work %s wants it otherwise: %w", rival.Work, err)
			}
		}
	}
	applied, err := a.send(ctx, a.wanted(), a.marker.Manager, true)
	if err != nil || len(a.rivals) > 0 || a.Group != "" || a.Resource != "configmaps" {
		return applied, err
	}
	// A further key is a further file or variable in the pods.
	return edit(ctx, a.objects, applied, func(object *unstructured.Unstructured) {
		for _, field := range []string{"data", "binaryData"} {
			if wanted, given := a.object.Object[field].(map[string]any); given {
				stored, _ := object.Object[field].(map[string]any)
				maps.DeleteFunc(stored, func(key string, _ any) bool { return wanted[key] == nil })
			}
		}
	})
}

func (a *application) serverSide(ctx context.Context, config *workv1.ServerSideApplyConfig) (*unstructured.Unstructured, error) {
	a.marker.Manager = cmp.Or(config.FieldManager, workv1.DefaultFieldManager)
	wanted := a.wanted()
	for _, key := range slices.Sorted(maps.Keys(a.rivals)) {
		if rival := a.rivals[key]; rival.Manager == a.marker.Manager {
			if rival.Digest != a.marker.Digest && a.isUnchanged() {
				return nil, fmt.Errorf("the work %s applies another manifest as %s too: give each its own fieldManager", rival.Work, rival.Manager)
			}
			annotate(wanted, key, rival.String())
		}
	}
	for _, fields := range config.IgnoreFields {
		source := a.live
		if fields.Condition == workv1.IgnoreFieldsConditionOnSpokeChange && !a.isUnchanged() {
			source = nil
		}
		if err := ignore.Keep(ctx, wanted, source, fields); err != nil {
			return nil, fmt.Errorf("%w: ignoreFields: %w", errMistake, err)
		}
	}
	// A path may have covered the annotations.
	annotate(wanted, a.key, a.marker.String())
	if a.live != nil {
		wanted.SetResourceVersion(a.live.GetResourceVersion())
		if a.previous != nil && a.previous.Manager != a.marker.Manager {
			// The work must not conflict with its earlier self.
			handed, err := edit(ctx, a.objects, a.live, a.handOver)
			if err != nil {
				return nil, err
			}
			wanted.SetResourceVersion(handed.GetResourceVersion())
		}
	}
	return a.send(ctx, wanted, a.marker.Manager, config.Force)
}

// handOver gives the fields of the work's last manager to its present one, or lets go of them if that has some already.
func (a *application) handOver(object *unstructured.Unstructured) {
	for _, rival := range a.rivals {
		if rival.Manager == a.previous.Manager {
			return
		}
	}
	entries := object.GetManagedFields()
	isOf := func(manager string) func(metav1.ManagedFieldsEntry) bool {
		return func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == manager }
	}
	if slices.ContainsFunc(entries, isOf(a.marker.Manager)) {
		entries = slices.DeleteFunc(entries, isOf(a.previous.Manager))
	} else if i := slices.IndexFunc(entries, isOf(a.previous.Manager)); i >= 0 {
		entries[i].Manager, entries[i].Operation = a.marker.Manager, metav1.ManagedFieldsOperationApply
	}
	object.SetManagedFields(entries)
}

// tidy takes back an object that was left for its data, and drops the claims of the work's last manager.
func (a *application) tidy(ctx context.Context, applied *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	return edit(ctx, a.objects, applied, func(object *unstructured.Unstructured) {
		annotate(object, api.LeftByAnnotation, "")
		if a.previous != nil && a.previous.Manager != a.marker.Manager {
			a.handOver(object)
		}
	})
}
