package topology

import (
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Two objects are duplicates if they name the same entity on the same broker, also through different references.

// objectsByPath has a pass's own objects of one kind.
type objectsByPath map[string][]Object

func groupByPath(items []*item) objectsByPath {
	byPath := objectsByPath{}
	for _, it := range items {
		path := it.path()
		byPath[path] = append(byPath[path], it.object)
	}
	return byPath
}

// indexedPath is the value of pathIndex. It goes by the status for the kinds whose path depends on other objects.
func indexedPath(object Object) string {
	if entity, err := entityFromSpec(object); err == nil && entity != nil {
		return entity.Path()
	}
	return statusOf(object).Declared.Path
}

// listAtPath lists the objects with a path, on any broker. They must not be edited.
func (s *syncer) listAtPath(ctx context.Context, k *kind, path string) ([]Object, error) {
	return k.list(ctx, s.client, client.MatchingFields{pathIndex: path}, client.UnsafeDisableDeepCopy)
}

// duplicatesOf lists the objects other than the item that have a path on this broker.
func (s *syncer) duplicatesOf(ctx context.Context, own objectsByPath, it *item, path string) ([]Object, error) {
	if path == "" {
		return nil, nil
	}
	all, err := s.listAtPath(ctx, it.kind, path)
	if err != nil {
		return nil, err
	}
	throughOthers := slices.DeleteFunc(all, func(object Object) bool { return !s.isDeclaredThroughOtherReference(object) })
	isItem := func(object Object) bool { return object.GetUID() == it.object.GetUID() }
	return slices.DeleteFunc(append(throughOthers, own[path]...), isItem), nil
}

// isDeclaredThroughOtherReference reports whether the object is on this broker, and yet no part of this pass.
func (s *syncer) isDeclaredThroughOtherReference(object Object) bool {
	return referenceOf(object) != s.reference && statusOf(object).Declared.Broker == s.broker.id
}

// hasPossibleDuplicate reports whether an object with the same path and another reference is too new for its broker to be known.
func (s *syncer) hasPossibleDuplicate(ctx context.Context, it *item) (bool, error) {
	all, err := s.listAtPath(ctx, it.kind, it.path())
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(all, func(object Object) bool {
		return referenceOf(object) != s.reference && !isDeleting(object) && len(statusOf(object).Conditions) == 0
	}), nil
}
