package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	toolscache "k8s.io/client-go/tools/cache"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/internal/controller/fleet/agent/clusterstatus"
	"berth.dev/berth/internal/controller/fleet/agent/manifestwork"
	"berth.dev/berth/internal/controller/fleet/agent/sitesync"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
)

// credentialsPoll is how soon the agent notices that berth join or berth leave has run.
const credentialsPoll = 5 * time.Second

// session is the parts that run for one connection to the hub.
type session struct {
	agent       *agent
	credentials Credentials
	hub         *hubConnection

	authority *authorityWatch
	lease     *leaseRenewer
	hold      *restoreHold
	status    *clusterstatus.Controller
	site      *sitesync.Controller
}

// runSession returns when the context ends or one of the parts fails, and all have stopped.
func (a *agent) runSession(ctx context.Context, hub *hubConnection, credentials Credentials) error {
	s := a.newSession(hub, credentials)
	if err := s.lease.renew(ctx, requestTimeout); err != nil {
		return err
	}
	if err := s.hold.load(ctx); err != nil {
		return err
	}
	a.revokeBootstrapToken(ctx, hub.client, credentials)
	reportExpiry(ctx, hub.client, credentials)
	greeting := fmt.Sprintf("Connected to %s as %s.", credentials.Server, credentials.Cluster)
	if s.hold.heldBy != "" {
		greeting += " That hub was restored from a snapshot, so what differs here stays until berth snapshot confirm."
	}
	a.out.printf("%s", greeting)

	rotator := &certificateRotator{
		credentials: credentials,
		hub:         hub.client,
		member:      a.member,
		authority:   s.authority,
		renewEvery:  a.options.RenewEvery,
		clock:       a.clock,
		out:         a.out,
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, part := range []func(context.Context) error{
		hub.cache.Start,
		s.watchCluster,
		s.watchCredentials,
		s.lease.run,
		s.hold.run,
		rotator.run,
		s.status.Run,
		s.site.Run,
		s.runWorks,
	} {
		group.Go(func() error { return part(ctx) })
	}
	return group.Wait()
}

func (a *agent) newSession(hub *hubConnection, credentials Credentials) *session {
	lease := newLeaseRenewer(hub, credentials, a.clock, a.out)
	// Failures during an outage are not reported, since the lease renewer has said all that there is to say.
	reporter := clusterstatus.New(clusterstatus.Options{
		Cluster:      credentials.Cluster,
		Hub:          hub.client,
		HubCache:     hub.cache,
		Member:       a.member,
		MemberConfig: a.memberConfig,
		Clock:        a.clock,
		OnFailure: func(err error) {
			if !lease.isHubUnreachable.Load() {
				a.out.printf("Its status is incomplete: %v", err)
			}
		},
	})
	site := sitesync.New(sitesync.Options{
		Cluster:      credentials.Cluster,
		Hub:          hub.client,
		HubCache:     hub.cache,
		Member:       a.member,
		MemberConfig: a.memberConfig,
		Clock:        a.clock,
		OnResult: func(err error) {
			if err == nil {
				reporter.SetSiteReportResult(nil)
			} else if !lease.isHubUnreachable.Load() {
				a.out.printf("Its DNS cannot be reported: %v", err)
				reporter.SetSiteReportResult(err)
			}
		},
	})
	return &session{
		agent:       a,
		credentials: credentials,
		hub:         hub,
		authority:   &authorityWatch{hub: hub, changed: newTrigger()},
		lease:       lease,
		hold:        &restoreHold{hub: hub, cluster: credentials.Cluster, changed: newTrigger()},
		status:      reporter,
		site:        site,
	}
}

// watchCluster passes the changes of the ManagedCluster on to the other parts. It returns once that is set up.
func (s *session) watchCluster(ctx context.Context) error {
	informer, err := s.hub.cache.GetInformer(ctx, &clusterv1.ManagedCluster{})
	if err != nil {
		return err
	}
	changed := func(object any) {
		cluster := object.(*clusterv1.ManagedCluster)
		s.hold.observe(cluster)
		s.site.Trigger()
		s.status.Trigger()
		s.lease.observe(cluster)
		s.authority.observe(cluster)
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    changed,
		UpdateFunc: func(_, object any) { changed(object) },
		DeleteFunc: func(any) { s.lease.due.fire() },
	})
	return err
}

// watchCredentials ends the session when the member's Secret has changed or gone.
func (s *session) watchCredentials(ctx context.Context) error {
	for sleep(ctx, credentialsPoll) {
		stored, err := Load(ctx, s.agent.member)
		if errors.Is(err, ErrNotJoined) || err == nil && stored != s.credentials {
			return errRestart
		}
	}
	return nil
}

func (s *session) runWorks(ctx context.Context) error {
	// With a cache that has not synced, every work would seem to have vanished from the hub.
	if _, err := s.hub.cache.GetInformer(ctx, &workv1.ManifestWork{}); err != nil {
		return err
	}
	if !s.hub.cache.WaitForCacheSync(ctx) {
		return nil
	}
	return manifestwork.Run(ctx, manifestwork.Options{
		Cluster:      s.credentials.Cluster,
		Agent:        s.credentials.Agent,
		HubHash:      workload.HubHash(s.credentials.HubHash),
		Hub:          s.hub.client,
		HubCache:     s.hub.cache,
		Member:       s.agent.member,
		MemberConfig: s.agent.memberConfig,
		Clock:        s.agent.clock,
		EvictAfter:   s.agent.options.EvictAfter,
		OnDataLeft:   s.status.Trigger,
		HeldBy:       s.hold.heldBy,
		CheckHold:    s.hold.check,
		OnCompared:   s.site.SetComparison,
	})
}
