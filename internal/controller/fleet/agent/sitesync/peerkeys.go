package sitesync

import (
	"context"
	"crypto/ecdh"
	"crypto/rand"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/agent/sitereport"
)

// storePeerKeys gives the member's DNS server a key of its own, which never leaves the member, and the hub's list of its peers' keys.
func storePeerKeys(ctx context.Context, member client.Client, peers string) error {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: api.AgentNamespace, Name: api.PeerKeysSecret}}
	_, err := controllerutil.CreateOrUpdate(ctx, member, secret, func() error {
		private, err := ecdh.X25519().NewPrivateKey(secret.Data[api.PeerPrivateKey])
		if err != nil {
			private, err = ecdh.X25519().GenerateKey(rand.Reader)
		}
		if err != nil {
			return err
		}
		secret.Data = map[string][]byte{api.PeerPrivateKey: private.Bytes()}
		if peers != "" {
			secret.Data[api.PeerPublicKeys] = []byte(peers)
		}
		return nil
	})
	return err
}

// syncPeerKeys reads the Secret only if the hub's list has changed, or a zone shows that its server has no key.
func (c *Controller) syncPeerKeys(ctx context.Context, site *sitereport.Site, cluster *clusterv1.ManagedCluster) error {
	peers := cluster.Annotations[api.PeersAnnotation]
	isCurrent := c.storedPeers != nil && *c.storedPeers == peers && !site.LacksSigningKey()
	if !site.CanSign() || isCurrent {
		return nil
	}
	if err := storePeerKeys(ctx, c.options.Member, peers); err != nil {
		return fmt.Errorf("store the keys of its peers: %w", err)
	}
	c.storedPeers = &peers
	return nil
}
