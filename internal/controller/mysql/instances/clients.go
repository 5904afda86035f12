// Package instances calls berth-instance, which runs in each MySQL pod. It keeps a client for each cluster, and asks all members at once.
package instances

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/instance/mysql/member"
)

// Clients has a client for each cluster's members, by the version of the cluster's control key.
type Clients struct {
	cache, live client.Reader
	open        *lru.Cache
}

// NewClients takes a manager's cache, and a reader of the API server.
func NewClients(cache, live client.Reader) *Clients {
	return &Clients{cache: cache, live: live, open: lru.New(1 << 12)}
}

// For returns the client for a cluster's members. The error is NotFound until the cluster has its control key.
func (c *Clients) For(ctx context.Context, cluster specs.Cluster) (*member.Client, error) {
	key := client.ObjectKey{Namespace: cluster.Namespace, Name: cluster.ControlKeyName()}
	metadata := &metav1.PartialObjectMetadata{}
	metadata.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Secret"))
	if err := c.cache.Get(ctx, key, metadata); err != nil {
		return nil, err
	}
	keyVersion := string(metadata.UID) + metadata.ResourceVersion
	if open, found := c.open.Get(keyVersion); found {
		return open.(*member.Client), nil
	}
	secret := &corev1.Secret{}
	if err := c.live.Get(ctx, key, secret); err != nil {
		return nil, err
	}
	opened, err := member.NewClient(member.Key(secret.Data[member.KeyFile]))
	if err != nil {
		return nil, err
	}
	c.open.Add(keyVersion, opened)
	return opened, nil
}
