package controlplane

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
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
	rotationPeriod   = 2 * time.Second
	purgeRetryPeriod = time.Minute
	// reloadTimeout is above the minute after which the API server reads its files even if it was not told of a change.
	reloadTimeout = 90 * time.Second
)

// rotate stores all the new keys in one step, so that after a kill the hub has either none of them, or goes on with all.
// It returns once the new kubeconfig works. An earlier encryption key is kept for reading until the next start.
func (p *controlPlane) rotate(ctx context.Context, wanted hubapi.Keys) (hubapi.Rotation, error) {
	p.rotating.Lock()
	defer p.rotating.Unlock()
	if shortage := p.quota.shortage(); shortage != nil && wanted.EncryptionKey {
		return hubapi.Rotation{}, shortage
	}
	begins := wanted.Authority && p.certs.keys().PreviousAuthority == nil
	ended := p.certs.validUsers()
	if err := p.clients.agents.Save(); err != nil {
		return hubapi.Rotation{}, err
	}
	if err := p.certs.changeKeys(func(keys *pki.Keys) (*pki.Keys, error) { return keys.Replace(begins, wanted.EncryptionKey) }); err != nil {
		return hubapi.Rotation{}, err
	}
	p.encryption.use(p.certs.keys().EncryptionKeys)
	p.needsPurge = p.needsPurge || wanted.EncryptionKey
	p.tokens.announce()
	p.watches.checkSoon()
	if err := p.certs.renew(); err != nil {
		return hubapi.Rotation{}, err
	}
	if err := p.awaitReload(ctx); err != nil {
		return hubapi.Rotation{}, err
	}
	rotation, err := p.advanceRotation(ctx)
	if begins {
		rotation.HasBegun, rotation.EndedUsers = true, ended
	}
	if err == nil && wanted.EncryptionKey {
		rotation.Reencrypted, err = p.reencryptAndPurge(ctx)
	}
	if err != nil {
		return rotation, fmt.Errorf("the keys are replaced, and the hub goes on trying the rest: %w", err)
	}
	return rotation, nil
}

// reencryptAndPurge leaves nothing in etcd's files that is in the clear, or under an earlier key.
func (p *controlPlane) reencryptAndPurge(ctx context.Context) (int, error) {
	count, err := p.reencrypt(ctx)
	if err != nil {
		return count, err
	}
	return count, p.purge(ctx)
}

func (p *controlPlane) reencrypt(ctx context.Context) (count int, _ error) {
	// A write that was on its way when the key changed may land behind the first round.
	for {
		rewritten, err := p.encryption.reencrypt(ctx, p.store)
		count += rewritten
		if err != nil {
			return count, fmt.Errorf("encrypt the store: %w", err)
		}
		if rewritten == 0 {
			return count, nil
		}
	}
}

func (p *controlPlane) purge(ctx context.Context) error {
	_, used := p.store.sizes()
	needed := quota.NeededToDefragment(used)
	if free, reserved := p.quota.releaseReserveBelow(needed); free+reserved < needed {
		return fmt.Errorf("the disk of %s has no room to rewrite the store without its old copies: free %d MiB there",
			p.options.Dir, needed/mib+1)
	}
	if err := p.store.purgeHistory(ctx); err != nil {
		return fmt.Errorf("remove the old copies from the store: %w", err)
	}
	p.needsPurge = false
	return nil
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
	steps, purges := time.Tick(rotationPeriod), time.Tick(purgeRetryPeriod)
	for {
		var err error
		select {
		case <-ctx.Done():
			return
		case <-steps:
			_, err = p.rotation(ctx)
		case <-purges:
			err = p.retryPurge(ctx)
		}
		if err != nil && ctx.Err() == nil {
			slog.Error("The replacement of the keys cannot go on yet", "error", err)
		}
	}
}

func (p *controlPlane) retryPurge(ctx context.Context) (err error) {
	p.rotating.Lock()
	defer p.rotating.Unlock()
	if p.needsPurge {
		_, err = p.reencryptAndPurge(ctx)
	}
	return err
}

// rotation takes a step, and returns where the rotation then stands.
func (p *controlPlane) rotation(ctx context.Context) (hubapi.Rotation, error) {
	p.rotating.Lock()
	defer p.rotating.Unlock()
	rotation, err := p.advanceRotation(ctx)
	// Saving here, and not for each request, keeps many members that join at once from each waiting for the disk.
	return rotation, cmp.Or(err, p.clients.agents.Save())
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
		switch {
		case !hasCertificate(cluster):
			continue
		case !cluster.Spec.HubAcceptsClient:
			rotation.Revoked = append(rotation.Revoked, cluster.Name)
		case !p.clients.hasMoved(cluster.Name):
			rotation.WaitsFor = append(rotation.WaitsFor, cluster.Name)
		}
		// One that has moved needs this too: it may have renewed its certificate just then, and trust only the previous authority.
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
	return hubapi.Rotation{Revoked: rotation.Revoked}, p.dropPreviousAuthority()
}

func hasCertificate(cluster *clusterv1.ManagedCluster) bool {
	hasJoined := meta.IsStatusConditionTrue(cluster.Status.Conditions, clusterv1.ManagedClusterConditionJoined)
	return hasJoined && !api.IsInventoryOnly(cluster)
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
	// Members would not connect to a hub from any earlier snapshot.
	p.needsSnapshot.Store(true)
	slog.Info("The previous authority is no longer trusted")
	return nil
}
