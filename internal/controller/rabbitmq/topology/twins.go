package topology

import (
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/runtime/objectmeta"
)

// twins finds the objects of one kind that name the same thing, also through another reference to the broker.
type twins struct {
	*pass

	here map[string][]Object
}

func (p *pass) twinsAmong(k *kind) twins {
	t := twins{p, map[string][]Object{}}
	for _, it := range p.items[k] {
		t.here[it.path()] = append(t.here[it.path()], it.Object)
	}
	return t
}

func indexedPath(object Object) string {
	if wanted, _ := wantedBySpec(object); wanted != nil {
		return wanted.Path()
	}
	return statusOf(object).Declared.Path
}

func atPath(path string) []client.ListOption {
	return []client.ListOption{client.MatchingFields{pathIndex: path}, client.UnsafeDisableDeepCopy}
}

// elsewhere lists the objects with that path and another reference, which may or may not lead to this broker.
func (t twins) elsewhere(ctx context.Context, k *kind, path string) ([]Object, error) {
	objects, err := k.list(ctx, t.client, atPath(path)...)
	return slices.DeleteFunc(objects, func(o Object) bool { return referenceOf(o) == t.reference }), err
}

func (t twins) of(ctx context.Context, it *item, path string) ([]Object, error) {
	if path == "" {
		return nil, nil
	}
	objects, err := t.elsewhere(ctx, it.kind, path)
	objects = slices.DeleteFunc(objects, func(o Object) bool { return statusOf(o).Declared.Broker != t.id })
	return slices.DeleteFunc(append(objects, t.here[path]...), func(o Object) bool { return o.GetUID() == it.GetUID() }), err
}

// anyUnplaced reports whether an object of the same name is too new for its broker to be known.
func (t twins) anyUnplaced(ctx context.Context, it *item) (bool, error) {
	objects, err := t.elsewhere(ctx, it.kind, it.path())
	return slices.ContainsFunc(objects, func(o Object) bool { return o.GetDeletionTimestamp() == nil && len(statusOf(o).Conditions) == 0 }), err
}

// elderOf returns the twin that has the say, if that is not the object itself: one that was declared before one that was not, and then the older.
func (t twins) elderOf(ctx context.Context, it *item) (Object, error) {
	if it.kind.fixed {
		return nil, nil
	}
	rivals, err := t.of(ctx, it, it.path())
	rivals = slices.DeleteFunc(append(rivals, it.Object), func(o Object) bool { return o.GetDeletionTimestamp() != nil })
	if holders := slices.DeleteFunc(slices.Clone(rivals), func(o Object) bool { return statusOf(o).Declared.Path != it.path() }); len(holders) > 0 {
		rivals = holders
	}
	if eldest := slices.MinFunc(rivals, objectmeta.OlderFirst); eldest.GetUID() != it.GetUID() {
		return eldest, err
	}
	return nil, err
}
