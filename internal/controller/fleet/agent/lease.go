package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/protocol"
)

// RenewLease is an agent's heartbeat.
func RenewLease(ctx context.Context, hub client.Client, cluster string, now time.Time) error {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: cluster, Name: protocol.LeaseName}}
	patch := fmt.Appendf(nil, `{"spec":{"renewTime":%q}}`, now.UTC().Format(metav1.RFC3339Micro))
	return hub.Patch(ctx, lease, client.RawPatch(types.MergePatchType, patch))
}

// reportExpiry tells the hub when the certificate runs out. Errors are ignored, since it is only for a metric.
func reportExpiry(ctx context.Context, hub client.Client, credentials Credentials) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: credentials.Cluster, Name: protocol.LeaseName}}
	end := credentials.leaf().NotAfter.UTC().Format(time.RFC3339)
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, api.CertificateExpiryAnnotation, end)
	_ = hub.Patch(ctx, lease, client.RawPatch(types.MergePatchType, patch))
}

var errNotAccepted = errors.New("the hub does not accept this cluster")

// leaseRenewer renews the lease once in each period. How that goes tells the agent whether the hub is there, and still accepts it.
type leaseRenewer struct {
	hub     *hubConnection
	cluster string
	server  string
	out     *printer
	clock   clock.PassiveClock

	due trigger
	// period is a time.Duration.
	period           atomic.Int64
	isHubUnreachable atomic.Bool
}

func newLeaseRenewer(hub *hubConnection, credentials Credentials, c clock.PassiveClock, out *printer) *leaseRenewer {
	renewer := &leaseRenewer{hub: hub, cluster: credentials.Cluster, server: credentials.Server, clock: c, out: out, due: newTrigger()}
	// Until the cluster has been read, too often is better than too seldom.
	renewer.period.Store(int64(time.Second))
	hub.onDialFailure = renewer.checkHub
	return renewer
}

// checkHub renews at once, so that an outage between two renewals is noticed too. After one that goes unnoticed,
// the watches would go on backing off for up to a minute.
func (l *leaseRenewer) checkHub() {
	if !l.isHubUnreachable.Load() {
		l.due.fire()
	}
}

// observe renews at once if the period has changed, or if the cluster has been revoked, which the agent learns from the refusal.
func (l *leaseRenewer) observe(cluster *clusterv1.ManagedCluster) {
	period := int64(protocol.LeasePeriod(cluster))
	previous := l.period.Swap(period)
	if previous != period || !cluster.Spec.HubAcceptsClient {
		l.due.fire()
	}
}

// run lets the session go on while the hub is out of reach, so that drift is still repaired.
func (l *leaseRenewer) run(ctx context.Context) error {
	for {
		period := time.Duration(l.period.Load())
		delay := wait.Jitter(period*9/10, 0.1)
		if l.isHubUnreachable.Load() {
			delay = min(delay, wait.Jitter(retryDelay, 1))
		}
		if !l.due.wait(ctx, delay) {
			return nil
		}
		err := l.renew(ctx, min(requestTimeout, 2*period))
		switch {
		case errors.Is(err, errNotAccepted):
			return err
		case err != nil && ctx.Err() == nil:
			l.out.printf("The hub is away, and the works stay as they are: %v", err)
			l.hub.closeSockets()
			l.isHubUnreachable.Store(true)
		case l.isHubUnreachable.Load():
			// The hub is back. New watches are quicker than those which have been backing off.
			return errRestart
		}
	}
}

func (l *leaseRenewer) renew(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := RenewLease(ctx, l.hub.client, l.cluster, l.clock.Now())
	if apierrors.IsForbidden(err) && l.hub.isStarting(ctx) {
		return fmt.Errorf("%s is not ready", l.server)
	}
	if apierrors.IsUnauthorized(err) {
		return fmt.Errorf("%w, whose objects stay as they are: it no longer takes its certificate, so run berth join again", errNotAccepted)
	}
	if apierrors.IsForbidden(err) {
		return fmt.Errorf("%w, whose objects stay as they are: run berth accept %s there", errNotAccepted, l.cluster)
	}
	if networkErr, isNetwork := errors.AsType[*net.OpError](err); isNetwork {
		return fmt.Errorf("cannot reach %s: %w", l.server, networkErr.Err)
	}
	return err
}
