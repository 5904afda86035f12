package agent

import (
	"context"
	"crypto/sha256"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	certutil "k8s.io/client-go/util/cert"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/runtime/digest"
)

// authorityWatch notices that berth rotate has given the hub a new certificate authority.
type authorityWatch struct {
	hub     *hubConnection
	changed trigger
	// announced is the digest on the ManagedCluster.
	announced atomic.Pointer[string]
}

func (w *authorityWatch) observe(cluster *clusterv1.ManagedCluster) {
	announced := cluster.Annotations[api.AuthorityAnnotation]
	if last := w.announced.Swap(&announced); announced != "" && (last == nil || *last != announced) {
		w.changed.fire()
	}
}

// fetchIfNew returns the hub's authority if that has been announced, and the credentials are not from it yet. Otherwise it is empty.
// The annotation is only a reason to ask: whoever may label a cluster must not choose whom it trusts.
func (w *authorityWatch) fetchIfNew(ctx context.Context, credentials Credentials) (string, error) {
	announced := w.announced.Load()
	if announced == nil || *announced == "" {
		return "", nil
	}
	if *announced == digest.Short(credentials.Authority, sha256.Size) && credentials.isSignedByAuthority() {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	authority, err := w.hub.discovery.RESTClient().Get().AbsPath(api.AuthorityRoute).DoRaw(ctx)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || err == nil && *announced != digest.Short(authority, sha256.Size) {
		// The annotation is left from an earlier rotation, or came with an export from another hub.
		return "", nil
	}
	return string(authority), err
}

func (c *Credentials) isSignedByAuthority() bool {
	authorities, err := certutil.ParseCertsPEM([]byte(c.Authority))
	return err == nil && c.leaf() != nil && c.leaf().CheckSignatureFrom(authorities[0]) == nil
}
