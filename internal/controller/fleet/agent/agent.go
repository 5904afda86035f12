// Package agent is a member's side of the fleet. It only dials out.
package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
)

const (
	retryPause     = time.Second
	requestTimeout = 10 * time.Second
)

// errRestart ends a session so that the next can begin at once.
var errRestart = errors.New("restart")

// Options are the agent's settings.
type Options struct {
	// RenewEvery, if set, renews the certificate sooner than its life calls for.
	RenewEvery time.Duration
	EvictAfter time.Duration
	// Out gets a line whenever the agent's state changes.
	Out io.Writer
}

type agent struct {
	Options

	config *rest.Config
	member client.WithWatch

	mu       sync.Mutex
	lastSaid string
}

// Run returns when the context ends, or at once if the cluster has not joined.
func Run(ctx context.Context, config *rest.Config, member client.WithWatch, options Options) error {
	a := &agent{Options: options, config: config, member: member}
	if _, err := Load(ctx, member); err != nil {
		return err
	}
	for ctx.Err() == nil {
		if err := a.attend(ctx); !errors.Is(err, errRestart) && ctx.Err() == nil {
			a.say("Not connected: %v", err)
			pause(ctx, retryPause)
		}
	}
	return nil
}

// attend lasts as long as one set of credentials and one connection do.
func (a *agent) attend(ctx context.Context) error {
	credentials, err := Load(ctx, a.member)
	if err != nil {
		return err
	}
	if leaf := credentials.leaf(); credentials.Token == "" && (leaf == nil || time.Now().After(leaf.NotAfter)) {
		return errors.New("its certificate has run out: run berth join again")
	}
	s, err := a.connect(credentials)
	if err != nil {
		return err
	}
	defer s.hangUp()
	if credentials.Token == "" {
		return s.run(ctx)
	}
	limited, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := credentials.Certify(limited, s.hub, credentials.JoinKey); err != nil {
		return err
	}
	if err := credentials.Save(ctx, a.member); err != nil && !kube.IsStale(err) {
		return err
	}
	return errRestart
}

// say does not repeat itself.
func (a *agent) say(format string, args ...any) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if line := humanize.Printable(fmt.Sprintf(format, args...)); line != a.lastSaid {
		a.lastSaid = line
		fmt.Fprintln(a.Out, time.Now().Format(time.DateTime), line)
	}
}

// pause reports false if the context ends first.
func pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}
