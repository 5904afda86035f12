// Package hardware has what the controllers of BMCs and of Servers share: their clients of the API server and of the BMCs,
// how an object leads to a BMC's address and credentials, and what a BMC's errors mean for a status.
package hardware

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"berth.dev/berth/internal/controller/metal/redfish"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
)

const (
	// Workers is so high that BMCs which hang leave plenty for the rest. A worker that waits costs almost nothing.
	Workers = 1024
	// Writers keeps that many workers from flooding the API server.
	Writers = 8

	// PollInterval is how often a BMC is asked while nothing is expected to change.
	PollInterval = 2 * time.Minute
	// RetryInterval is how soon a BMC is asked again after it has failed.
	RetryInterval = 5 * time.Second
)

// Ignored is the outcome of an object that berth has been told to leave alone.
var Ignored = status.Waiting("Ignored", "it has the operation ignore")

// Clients are what the two controllers talk through.
type Clients struct {
	// Client reads from the cache, and has at most Writers writes under way.
	Client client.Client
	// Live reads from the API server.
	Live client.Reader
	// BMCs has one session for each BMC.
	BMCs     *redfish.Pool
	Recorder *events.Recorder
}

// NewClients returns clients that work for as long as the manager runs. Each write first calls beforeWrite.
func NewClients(ctx context.Context, mgr manager.Manager, beforeWrite func(context.Context)) (*Clients, error) {
	recorder, err := events.NewRecorder(ctx, mgr.GetConfig(), "metal")
	if err != nil {
		return nil, err
	}
	clients := &Clients{
		Client:   newThrottledClient(mgr.GetClient(), beforeWrite),
		Live:     mgr.GetAPIReader(),
		BMCs:     &redfish.Pool{},
		Recorder: recorder,
	}
	return clients, mgr.Add(manager.RunnableFunc(clients.closeIdleSessions))
}

// closeIdleSessions logs out of the BMCs that are no longer polled, and out of all when berth stops.
func (c *Clients) closeIdleSessions(ctx context.Context) error {
	ticks := time.Tick(PollInterval)
	for {
		select {
		case <-ticks:
			c.BMCs.CloseIdle(ctx, 2*PollInterval)
		case <-ctx.Done():
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			defer cancel()
			c.BMCs.CloseIdle(ctx, 0)
			return nil
		}
	}
}

// PollAfter asks for another pass. The delay is jittered, so that a rack of BMCs is not asked at one moment.
func PollAfter(pass *reconcile.Pass, delay time.Duration) {
	pass.RequeueAfter(wait.Jitter(delay, 0.2))
}
