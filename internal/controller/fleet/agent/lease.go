package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/fleet/protocol"
)

// RenewLease is an agent's heartbeat.
func RenewLease(ctx context.Context, hub client.Client, cluster string) error {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: cluster, Name: protocol.LeaseName}}
	patch := fmt.Appendf(nil, `{"spec":{"renewTime":%q}}`, time.Now().UTC().Format(metav1.RFC3339Micro))
	return hub.Patch(ctx, lease, client.RawPatch(types.MergePatchType, patch))
}

var errRefused = errors.New("the hub does not accept this cluster")

func (s *session) renewLease(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := RenewLease(ctx, s.hub, s.credentials.Cluster)
	if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
		return fmt.Errorf("%w, whose objects stay as they are: run berth accept %s there", errRefused, s.credentials.Cluster)
	} else if cause, isNetwork := errors.AsType[*net.OpError](err); isNetwork {
		return fmt.Errorf("cannot reach %s: %w", s.credentials.Server, cause.Err)
	}
	return err
}

// keepLease lets the session go on while the hub is away, so that drift is still repaired.
func (s *session) keepLease(ctx context.Context) error {
	for {
		period := time.Duration(s.leasePeriod.Load())
		next := wait.Jitter(period*9/10, 0.1)
		if s.isAway.Load() {
			next = min(next, wait.Jitter(retryPause, 1))
		}
		select {
		case <-ctx.Done():
			return nil
		case <-s.leaseDue:
		case <-time.After(next):
		}
		switch err := s.renewLease(ctx, min(requestTimeout, 2*period)); {
		case errors.Is(err, errRefused):
			return err
		case err != nil && ctx.Err() == nil:
			s.say("The hub is away, and the works stay as they are: %v", err)
			s.hangUp()
			s.isAway.Store(true)
		case s.isAway.Load():
			// New watches are quicker than those which have been backing off.
			return errRestart
		}
	}
}
