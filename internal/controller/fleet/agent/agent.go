// Package agent is a member's side of the fleet. It only dials out.
//
// Each connection to the hub is a session, which runs these parts side by side:
//
//   - The lease renewer is the heartbeat, and notices when the hub is out of reach or no longer accepts the cluster.
//   - The certificate rotator gets a new client certificate in time.
//   - The package clusterstatus writes the status of the ManagedCluster.
//   - The package sitesync passes drains on to the member's DNS, and writes the SiteReport.
//   - The package manifestwork applies the works.
//
// A session ends when its credentials change, when a restore of the hub begins or stops holding the cluster, or when the hub is
// back after an outage. The next one starts from nothing.
package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/runtime/humanize"
)

const (
	retryDelay     = time.Second
	requestTimeout = 10 * time.Second
)

// errRestart ends a session so that the next can begin at once.
var errRestart = errors.New("restart")

// Options are the agent's settings.
type Options struct {
	// RenewEvery, if set, renews the certificate sooner than its life calls for.
	RenewEvery time.Duration
	// EvictAfter is how long the objects of a work stay after that has vanished from the hub.
	EvictAfter time.Duration
	// Out gets a line whenever the agent's state changes.
	Out io.Writer
}

// agent is what outlasts a session.
type agent struct {
	options      Options
	member       client.Client
	memberConfig *rest.Config
	clock        clock.PassiveClock
	out          *printer
}

// Run returns when the context ends, or at once if the cluster has not joined.
func Run(ctx context.Context, config *rest.Config, member client.WithWatch, options Options) error {
	if _, err := Load(ctx, member); err != nil {
		return err
	}
	realClock := clock.RealClock{}
	a := &agent{
		options:      options,
		member:       member,
		memberConfig: config,
		clock:        realClock,
		out:          &printer{writer: options.Out, clock: realClock},
	}
	for ctx.Err() == nil {
		if err := a.connect(ctx); !errors.Is(err, errRestart) && ctx.Err() == nil {
			a.out.printf("Not connected: %v", err)
			sleep(ctx, retryDelay)
		}
	}
	return nil
}

// connect runs one session, or gets the first certificate if there is still a bootstrap token.
func (a *agent) connect(ctx context.Context) error {
	credentials, err := Load(ctx, a.member)
	if err != nil {
		return err
	}
	isBootstrap := credentials.Token != ""
	if !isBootstrap && !credentials.hasCertificateAt(a.clock.Now()) {
		return errors.New("its certificate has run out: run berth join again")
	}
	hub, err := newHubConnection(credentials)
	if err != nil {
		return err
	}
	defer hub.closeSockets()
	if isBootstrap {
		return a.bootstrap(ctx, hub.client, credentials)
	}
	return a.runSession(ctx, hub, credentials)
}

// printer writes the agent's state for a person to read. It leaves out a line that is the same as the last.
type printer struct {
	writer io.Writer
	clock  clock.PassiveClock

	mu       sync.Mutex
	lastLine string
}

func (p *printer) printf(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if line := humanize.Printable(fmt.Sprintf(format, args...)); line != p.lastLine {
		p.lastLine = line
		fmt.Fprintln(p.writer, p.clock.Now().Format(time.DateTime), line)
	}
}
