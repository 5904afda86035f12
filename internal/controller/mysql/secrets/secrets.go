// Package secrets writes the Secrets that have no owner, because they must outlive their MySQL cluster as its volumes do.
package secrets

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/runtime/kube"
)

// Data is the content of a Secret.
type Data = map[string][]byte

// Ensure creates or updates a Secret with what fill returns, and returns that too. fill gets nil if there is no Secret yet.
// A Secret that berth did not make is left alone.
func Ensure(ctx context.Context, c client.Client, cluster specs.Cluster, name string, fill func(stored Data) (Data, error)) (Data, error) {
	secret, err := kube.Find[corev1.Secret](ctx, c, cluster.Namespace, name)
	if err != nil {
		return nil, err
	}
	if secret == nil {
		data, err := fill(nil)
		if err != nil {
			return nil, err
		}
		return data, c.Create(ctx, &corev1.Secret{ObjectMeta: cluster.Meta(name, specs.MySQL), Data: data})
	}
	if !specs.IsMadeByBerth(secret) {
		return nil, fmt.Errorf("Secret %s: %w", name, kube.ErrNotOwned) //nolint:staticcheck // It is a kind's name.
	}
	data, err := fill(secret.Data)
	if err != nil {
		return nil, err
	}
	return data, kube.Patch(ctx, c, secret, func() { secret.Data = data })
}
