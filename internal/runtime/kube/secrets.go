package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Secrets reads a Secret again only when the cache of metadata shows a change. So only those in use are held in memory.
type Secrets struct {
	cache, live client.Reader
	recent      *lru.Cache
}

// NewSecrets takes a manager's cache, and a reader of the API server.
func NewSecrets(ctx context.Context, cached cache.Cache, live client.Reader) (*Secrets, error) {
	s := &Secrets{cache: cached, live: live, recent: lru.New(1 << 14)}
	informer, err := cached.GetInformer(ctx, secretMetadata())
	if err != nil {
		return nil, err
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{DeleteFunc: func(secret any) {
		if name, err := toolscache.DeletionHandlingObjectToName(secret); err == nil {
			s.recent.Remove(name.AsNamespacedName())
		}
	}})
	return s, err
}

func secretMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}}
}

// Find returns nil only if the API server has no such Secret. The result must not be edited.
func (s *Secrets) Find(ctx context.Context, key client.ObjectKey) (*corev1.Secret, error) {
	if key.Name == "" {
		return nil, nil
	}
	if remembered, found := s.recent.Get(key); found {
		secret := remembered.(*corev1.Secret)
		cached := secretMetadata()
		if s.cache.Get(ctx, key, cached) == nil && cached.ResourceVersion == secret.ResourceVersion {
			return secret, nil
		}
		s.recent.Remove(key)
	}
	secret, err := Find[corev1.Secret](ctx, s.live, key.Namespace, key.Name)
	if secret != nil {
		s.recent.Add(key, secret)
	}
	return secret, err
}
