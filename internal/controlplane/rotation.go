package controlplane

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controlplane/hubapi"
	"berth.dev/berth/internal/controlplane/pki"
	"berth.dev/berth/internal/controlplane/quota"
	"berth.dev/berth/internal/runtime/digest"
	"berth.dev/berth/internal/runtime/kube"
)

const (
	rotationPeriod = 2 * time.Second
	// reloadTimeout is above the minute after which the API server reads its files even if it was not told of a change.
	reloadTimeout = 90 * time.Second
)

// rotateEncryptionKey returns how many objects it has encrypted again. The earlier key is kept for reading until the next start.
func (p *controlPlane) rotateEncryptionKey(ctx context.Context) (int, error) {
	p.rotating.Lock()
	defer p.rotating.Unlock()
	if shortage := p.quota.shortage(); shortage != nil {
		return 0, shortage
	}
	if err := p.certs.changeKeys((*pki.Keys).ReplaceEncryptionKey); err != nil {
		return 0, err
	}
	p.encryption.use(p.certs.keys().EncryptionKeys)
	return p.reencrypt(ctx)
}

// reencrypt leaves nothing in etcd's files that is in the clear, or under an earlier key.
func (p *controlPlane) reencrypt(ctx context.Context) (count int, _ error) {
	// A write that was on its way when the key changed may land behind the first round.
	for {
		rewritten, err := p.encryption.reencrypt(ctx, p.store)
		if err != nil {
			return count, fmt.Errorf("encrypt the store: %w", err)
		}
		if rewritten == 0 {
			break
		}
		count += rewritten
	}
	_, used := p.store.sizes()
	needed := quota.NeededToDefragment(used)
	if free, reserved := p.quota.releaseReserveBelow(needed); free+reserved < needed {
		return count, fmt.Errorf("the disk of %s has no room to rewrite the store: free %d MiB there", p.options.Dir, needed/mib+1)
	}
	if err := p.store.purgeHistory(ctx); err != nil {
		return count, fmt.Errorf("remove the old copies from the store: %w", err)
	}
	return count, nil
}

// rotateAuthority begins a rotation, unless one is under way. It returns once the new kubeconfig works.
func (p *controlPlane) rotateAuthority(ctx context.Context) (hubapi.Rotation, error) {
	p.rotating.Lock()
	defer p.rotating.Unlock()
	var ended []string
	if p.certs.keys().PreviousAuthority == nil {
		for _, held := range p.certs.listKubeconfigs() {
			if !held.Revoked && held.User != hubapi.Administrator {
				ended = append(ended, held.User)
			}
		}
		if err := p.certs.changeKeys((*pki.Keys).ReplaceAuthority); err != nil {
			return hubapi.Rotation{}, err
		}
		p.tokens.announce()
		p.watches.checkSoon()
	}
	if err := p.certs.renew(); err != nil {
		return hubapi.Rotation{}, err
	}
	if err := p.awaitReload(ctx); err != nil {
		return hubapi.Rotation{}, err
	}
	rotation, err := p.advanceRotation(ctx)
	rotation.EndedUsers = slices.Compact(ended)
	return rotation, err
}

// awaitReload waits until the API server has read the files of the present authority.
func (p *controlPlane) awaitReload(ctx context.Context) error {
	admin, err := p.certs.issueAdmin()
	if err != nil {
		return err
	}
	admin.Proxy = kube.NoProxy
	server, err := discovery.NewDiscoveryClientForConfig(kube.Configure(admin))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, reloadTimeout)
	defer cancel()
	if err := pollUntil(ctx, func() bool { return server.RESTClient().Get().AbsPath("/version").Do(ctx).Error() == nil }); err != nil {
		return fmt.Errorf("the API server has not taken up the new authority, and will at its next start: %w", err)
	}
	return nil
}

// runRotation carries a rotation on after the command has ended, and after a restart.
func (p *controlPlane) runRotation(ctx context.Context) {
	for ticks := time.Tick(rotationPeriod); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if _, err := p.rotation(ctx); err != nil && ctx.Err() == nil {
			slog.Error("The rotation of the authority cannot go on yet", "error", err)
		}
	}
}

// rotation takes a step, and returns where the rotation then stands.
func (p *controlPlane) rotation(ctx context.Context) (hubapi.Rotation, error) {
	p.rotating.Lock()
	defer p.rotating.Unlock()
	return p.advanceRotation(ctx)
}

// advanceRotation tells the members of the new authority, and drops the previous one once all have moved.
func (p *controlPlane) advanceRotation(ctx context.Context) (hubapi.Rotation, error) {
	keys := p.certs.keys()
	if keys.PreviousAuthority == nil {
		return hubapi.Rotation{}, nil
	}
	var clusters clusterv1.ManagedClusterList
	if err := p.client.List(ctx, &clusters); err != nil {
		return hubapi.Rotation{}, err
	}
	rotation := hubapi.Rotation{IsUnderWay: true}
	for _, cluster := range kube.Pointers(clusters.Items) {
		if !hasCertificate(cluster) || p.clients.hasMoved(cluster.Name) {
			continue
		}
		rotation.WaitsFor = append(rotation.WaitsFor, cluster.Name)
		err := kube.Patch(ctx, p.client, cluster, func() {
			metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, api.AuthorityAnnotation, digest.Short(keys.AuthorityPEM, sha256.Size))
		})
		if client.IgnoreNotFound(err) != nil && !kube.IsStale(err) {
			return rotation, err
		}
	}
	if len(rotation.WaitsFor) > 0 {
		return rotation, nil
	}
	return hubapi.Rotation{}, p.dropPreviousAuthority()
}

// hasCertificate reports whether the cluster is a member that the end of its certificate would shut out.
func hasCertificate(cluster *clusterv1.ManagedCluster) bool {
	hasJoined := meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ManagedClusterConditionJoined)
	return hasJoined && cluster.Spec.HubAcceptsClient && !api.IsInventoryOnly(cluster)
}

// endRotation does not wait for the members, and returns those that it has shut out.
func (p *controlPlane) endRotation(ctx context.Context) (hubapi.Rotation, error) {
	p.rotating.Lock()
	defer p.rotating.Unlock()
	rotation, err := p.advanceRotation(ctx)
	if err != nil || !rotation.IsUnderWay {
		return rotation, err
	}
	return hubapi.Rotation{WaitsFor: rotation.WaitsFor}, p.dropPreviousAuthority()
}

func (p *controlPlane) dropPreviousAuthority() error {
	if err := p.certs.changeKeys((*pki.Keys).DropPreviousAuthority); err != nil {
		return err
	}
	p.watches.checkSoon()
	slog.Info("The previous authority is no longer trusted")
	return nil
}
