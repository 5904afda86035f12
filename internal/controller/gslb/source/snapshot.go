package source

import (
	"cmp"
	"context"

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
			return listAll(ctx, reader, kind, namespace)
		},
		namespace: namespace, listings: map[Key]listing{},
	}
}

// Read implements Objects.
func (s *Snapshot) Read(key Key) ([]metav1.Object, error) {
	scope := Key{Kind: key.Kind}
	if s.namespace != "" && (key.Namespace != "" || key.Label == "") {
		scope.Namespace = cmp.Or(key.Namespace, s.namespace)
	}
	found, listed := s.listings[scope]
	if !listed {
		objects, err := s.list(scope.Kind, scope.Namespace)
		found = listing{map[Key][]metav1.Object{}, err}
		for _, object := range objects {
			for _, key := range KeysOf(key.Kind, object) {
				found.byKey[key] = append(found.byKey[key], object)
			}
		}
		s.listings[scope] = found
		if _, isOptional := optionalKinds[key.Kind]; apierrors.IsForbidden(err) && (isOptional || scope.Namespace != s.namespace) {
			s.denied = true
		} else if !isOptional {
			s.err = cmp.Or(s.err, err)
		}
	}
	return found.byKey[key], found.err
}

// Err returns the first failure to list a kind that is always served.
func (s *Snapshot) Err() error { return s.err }

// Denied reports whether something that a Gslb refers to is not for this user to read.
func (s *Snapshot) Denied() bool { return s.denied }

func listAll(ctx context.Context, reader client.Reader, kind schema.GroupKind, namespace string) (objects []metav1.Object, err error) {
	if optional, isOptional := optionalKinds[kind]; isOptional {
		for _, version := range optional.versions {
			list := &unstructured.UnstructuredList{}
			list.SetGroupVersionKind(kind.WithVersion(version))
			if err := reader.List(ctx, list, client.InNamespace(namespace)); meta.IsNoMatchError(err) {
				continue
			} else if err != nil {
				return nil, err
			}
			for _, item := range kube.Pointers(list.Items) {
				objects = append(objects, optional.decode(item))
			}
			return objects, nil
		}
		return nil, errNotServed(kind)
	}
	list, err := kube.Scheme.New(versioned(kind).GroupVersion().WithKind(kind.Kind + "List"))
	if err == nil {
		err = reader.List(ctx, list.(client.ObjectList), client.InNamespace(namespace))
	}
	if err != nil {
		return nil, err
	}
	err = meta.EachListItem(list, func(item runtime.Object) error {
		objects = append(objects, item.(metav1.Object))
		return nil
	})
	return objects, err
}
