package source

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/runtime/kube"
)

// Snapshot is the Objects of a command. It lists each kind from the API server when that is first needed.
type Snapshot struct {
	list      func(kind schema.GroupKind, namespace string) ([]metav1.Object, error)
	namespace string
	listings  map[Key]listing
	err       error
	denied    bool
}

type listing struct {
	byKey map[Key][]metav1.Object
	err   error
}

// NewSnapshot returns one that has read nothing yet. With a namespace, it reads others only where a key names them.
func NewSnapshot(ctx context.Context, reader client.Reader, namespace string) *Snapshot {
	return &Snapshot{
		list: func(kind schema.GroupKind, namespace string) ([]metav1.Object, error) {
			if IsOptional(kind) {
				return listOptional(ctx, reader, kind, namespace)
			}
			return listStandard(ctx, reader, kind, namespace)
		},
		namespace: namespace,
		listings:  map[Key]listing{},
	}
}

// Read implements Objects.
func (s *Snapshot) Read(key Key) ([]metav1.Object, error) {
	scope := Key{Kind: key.Kind}
	searchesAllNamespaces := key.Namespace == "" && key.Label != ""
	if s.namespace != "" && !searchesAllNamespaces {
		scope.Namespace = cmp.Or(key.Namespace, s.namespace)
	}
	found, isListed := s.listings[scope]
	if !isListed {
		found = s.load(scope)
		s.listings[scope] = found
	}
	return found.byKey[key], found.err
}

func (s *Snapshot) load(scope Key) listing {
	objects, err := s.list(scope.Kind, scope.Namespace)
	isOptional := IsOptional(scope.Kind)
	// The user of one namespace may not list zones, and a role that is made for Gslbs may well leave out the other kinds.
	isElsewhere := isOptional || scope.Namespace != s.namespace || scope.Kind == ZoneDelegation
	if apierrors.IsForbidden(err) && (isElsewhere || (s.namespace != "" && !slices.Contains(GslbKinds, scope.Kind))) {
		s.denied = true
	} else if !isOptional && s.err == nil {
		s.err = err
	}
	byKey := map[Key][]metav1.Object{}
	for _, object := range objects {
		for _, key := range KeysOf(scope.Kind, object) {
			byKey[key] = append(byKey[key], object)
		}
	}
	return listing{byKey: byKey, err: err}
}

// Err returns the first failure to list a kind that is always served.
func (s *Snapshot) Err() error { return s.err }

// Denied reports whether something that a Gslb refers to is not for this user to read.
func (s *Snapshot) Denied() bool { return s.denied }

// listOptional uses the first version that the cluster serves.
func listOptional(ctx context.Context, reader client.Reader, kind schema.GroupKind, namespace string) ([]metav1.Object, error) {
	optional := optionalKinds[kind]
	for _, version := range optional.versions {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(kind.WithVersion(version))
		err := reader.List(ctx, list, client.InNamespace(namespace))
		if meta.IsNoMatchError(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		var objects []metav1.Object
		for _, item := range kube.Pointers(list.Items) {
			objects = append(objects, optional.decode(item))
		}
		return objects, nil
	}
	return nil, errNotServed(kind)
}

func listStandard(ctx context.Context, reader client.Reader, kind schema.GroupKind, namespace string) ([]metav1.Object, error) {
	list, err := kube.Scheme.New(versioned(kind).GroupVersion().WithKind(kind.Kind + "List"))
	if err != nil {
		return nil, err
	}
	if err := reader.List(ctx, list.(client.ObjectList), client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	var objects []metav1.Object
	err = meta.EachListItem(list, func(item runtime.Object) error {
		objects = append(objects, item.(metav1.Object))
		return nil
	})
	return objects, err
}
