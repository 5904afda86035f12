package manifestwork

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/agent/applyplan"
	"berth.dev/berth/internal/controller/fleet/agent/ignore"
)

// application writes one manifest to the member.
type application struct {
	*item

	work    *workv1.ManifestWork
	objects dynamic.ResourceInterface
	key     string
	marker  marker
	// managers are the field managers that the work uses for the object, or did last.
	managers applyplan.Managers
	// live is nil if the object does not exist, and previous if the work has not applied it.
	live     *unstructured.Unstructured
	previous *marker
	rivals   map[string]marker
}

func (d *delivery) newApplication(
	objects dynamic.ResourceInterface, work *workv1.ManifestWork, it *item, live *unstructured.Unstructured,
) (*application, error) {
	own, err := d.markerFor(work, it)
	if err != nil {
		return nil, err
	}
	a := &application{item: it, work: work, objects: objects, key: d.markerKey(work.Name), marker: own, live: live}
	a.previous, a.rivals = markersOn(live, a.key)
	if it.strategy() == workv1.UpdateStrategyTypeServerSideApply {
		a.marker.Manager = cmp.Or(a.serverSideConfig().FieldManager, workv1.DefaultFieldManager)
		if repeats := applyplan.DuplicateKeysIn(it.object); len(repeats) > 0 {
			return nil, fmt.Errorf("%w: %s is there more than once, which ServerSideApply refuses: keep one, or use the strategy Update",
				errMistake, repeats[0])
		}
	}
	a.managers = applyplan.Managers{a.marker.Manager}
	if a.previous != nil {
		a.managers = append(a.managers, a.previous.Manager)
	}
	return a, nil
}

// apply returns the object as it then is. With an error, it returns what there was, if anything.
func (a *application) apply(ctx context.Context) (applied *unstructured.Unstructured, err error) {
	switch a.strategy() {
	case workv1.UpdateStrategyTypeReadOnly:
		return a.live, nil
	case workv1.UpdateStrategyTypeCreateOnly:
		applied, err = a.createOnly(ctx)
	case workv1.UpdateStrategyTypeServerSideApply:
		applied, err = a.serverSide(ctx, a.serverSideConfig())
	case workv1.UpdateStrategyTypeUpdate, "":
		applied, err = a.update(ctx)
	default:
		err = fmt.Errorf("%w: this agent is older than the strategy %s: run berth join again with a newer image", errMistake, a.strategy())
	}
	if err == nil {
		applied, err = a.tidy(ctx, applied)
	}
	if err != nil {
		return a.live, err
	}
	return applied, nil
}

func (a *application) serverSideConfig() *workv1.ServerSideApplyConfig {
	return cmp.Or(a.config.UpdateStrategy.ServerSideApply, &workv1.ServerSideApplyConfig{})
}

// changesObjects reports whether the strategy brings an edit to an object that exists.
func (a *application) changesObjects() bool {
	return slices.Contains([]workv1.UpdateStrategyType{"", workv1.UpdateStrategyTypeUpdate, workv1.UpdateStrategyTypeServerSideApply},
		a.strategy())
}

func (a *application) isUnchanged() bool {
	return a.previous != nil && a.previous.Digest == a.marker.Digest
}

func (a *application) isEdited() bool { return a.previous != nil && !a.isUnchanged() }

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
	applyplan.DropPlaceholders(wanted, a.live, a.managers)
	if applyplan.Expires(wanted) && a.changesObjects() && !a.isEndOnRecord() {
		applyplan.PostponeExpiry(wanted, a.live)
	}
	return wanted
}

// reclaim lets the next apply remove what the work had to write without server-side apply.
func (a *application) reclaim(ctx context.Context) error {
	if a.previous == nil {
		return nil
	}
	return a.editLive(ctx, func(live *unstructured.Unstructured) {
		applyplan.DuplicateKeysIn(a.object).Reclaim(live, a.previous.Manager)
	})
}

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
	if err := a.reclaim(ctx); err != nil {
		return nil, err
	}
	if len(a.rivals) > 0 && a.isUnchanged() {
		// Of two works that want one field, the later edit wins. Otherwise they would take turns for ever.
		applied, err := a.send(ctx, a.wanted(), false)
		if _, isConflict := errors.AsType[fieldConflict](err); !isConflict {
			return applied, err
		}
		if a.changesNothing(ctx) {
			return a.live, nil
		}
		for _, key := range slices.Sorted(maps.Keys(a.rivals)) {
			rival := a.rivals[key]
			isNamed := func(manager string) bool { return strings.Contains(err.Error(), `"`+manager+`"`) }
			if isNamed(rival.Manager) || isNamed(applyplan.PatchManager(rival.Manager)) {
				return nil, fmt.Errorf("the work %s wants it otherwise: %w", rival.Work, err)
			}
		}
	}
	applied, err := a.send(ctx, a.wanted(), true)
	if err != nil || len(a.rivals) > 0 || !applyplan.IsConfigMapOrSecret(applied) {
		return applied, err
	}
	return edit(ctx, a.objects, applied, func(object *unstructured.Unstructured) { applyplan.DropExtraKeys(a.object, object) })
}

// changesNothing tells a disagreement from a value that the server drops or rewrites, such as {} or 1000m.
// It reports those as conflicts too, even between two works that give the same.
func (a *application) changesNothing(ctx context.Context) bool {
	preview, err := a.write(ctx, a.wanted(), metav1.PatchOptions{FieldManager: a.marker.Manager, Force: new(true), DryRun: dryRun})
	if err != nil {
		return false
	}
	preview.SetManagedFields(a.live.GetManagedFields())
	return equality.Semantic.DeepEqual(preview, a.live)
}

func (a *application) serverSide(ctx context.Context, config *workv1.ServerSideApplyConfig) (*unstructured.Unstructured, error) {
	if err := a.reclaim(ctx); err != nil {
		return nil, err
	}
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
		if err := ignore.CopyLiveValues(ctx, wanted, source, fields); err != nil {
			return nil, fmt.Errorf("%w: ignoreFields: %w", errMistake, err)
		}
	}
	// A path may have covered the annotations.
	annotate(wanted, a.key, a.marker.String())
	if a.live != nil {
		wanted.SetResourceVersion(a.live.GetResourceVersion())
		if a.previous != nil && a.previous.Manager != a.marker.Manager {
			// The work must not conflict with its earlier self.
			if err := a.editLive(ctx, a.handOver); err != nil {
				return nil, err
			}
		}
	}
	return a.send(ctx, wanted, config.Force)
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
