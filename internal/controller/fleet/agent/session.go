package agent

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/agent/manifestwork"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
)

// credentialsPoll is how soon the agent notices that berth join has run again.
const credentialsPoll = 5 * time.Second

// hubKinds spares agents the discovery of the hub's whole API.
var hubKinds = func() meta.RESTMapper {
	mapper := meta.NewDefaultRESTMapper(nil)
	for kind, scope := range map[schema.GroupVersionKind]meta.RESTScope{
		{Group: "certificates.k8s.io", Version: "v1", Kind: "CertificateSigningRequest"}: meta.RESTScopeRoot,
		{Group: clusterv1.GroupName, Version: "v1", Kind: "ManagedCluster"}:              meta.RESTScopeRoot,
		{Group: rbacv1.GroupName, Version: "v1", Kind: "ClusterRoleBinding"}:             meta.RESTScopeRoot,
		{Group: workv1.GroupName, Version: "v1", Kind: "ManifestWork"}:                   meta.RESTScopeNamespace,
		{Group: workv1.GroupName, Version: "v1", Kind: "ManifestWorkList"}:               meta.RESTScopeNamespace,
		{Group: coordinationv1.GroupName, Version: "v1", Kind: "Lease"}:                  meta.RESTScopeNamespace,
		berthv1.GroupVersion.WithKind("SiteReport"):                                      meta.RESTScopeNamespace,
		{Version: "v1", Kind: "ServiceAccount"}:                                          meta.RESTScopeNamespace,
	} {
		mapper.Add(kind, scope)
	}
	return mapper
}()

// session is one connection to the hub.
type session struct {
	*agent

	credentials Credentials
	hub         client.Client
	cached      cache.Cache
	// hangUp closes its connections, which may be dead without knowing it.
	hangUp func()
	// These wake the loops early.
	leaseDue, reportDue, siteDue chan struct{}
	leasePeriod                  atomic.Int64
	isAway                       atomic.Bool
	// siteFault says why the SiteReport cannot be written. It is empty if it can, and nil before that is known.
	siteFault atomic.Pointer[string]
	hold
}

func (a *agent) connect(credentials Credentials) (*session, error) {
	dialer := connrotation.NewDialer((&net.Dialer{Timeout: requestTimeout}).DialContext)
	s := &session{agent: a, credentials: credentials, hangUp: dialer.CloseAll, leaseDue: make(chan struct{}, 1), reportDue: make(chan struct{}, 1), siteDue: make(chan struct{}, 1)}
	s.outdated = make(chan struct{}, 1)
	config := credentials.Config()
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		connection, err := dialer.DialContext(ctx, network, address)
		if err == nil {
			s.connections.Add(1)
		}
		return connection, err
	}
	connection, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	s.hub, err = client.New(config, client.Options{HTTPClient: connection, Scheme: kube.Scheme, Mapper: hubKinds, FieldOwner: "berth-agent"})
	if err != nil {
		return nil, err
	}
	s.cached, err = cache.New(config, cache.Options{
		HTTPClient: connection, Scheme: kube.Scheme, Mapper: hubKinds, DefaultTransform: cache.TransformStripManagedFields(),
		ByObject: map[client.Object]cache.ByObject{
			&workv1.ManifestWork{}:      {Namespaces: map[string]cache.Config{credentials.Cluster: {}}},
			&clusterv1.ManagedCluster{}: {Field: fields.OneTermEqualSelector("metadata.name", credentials.Cluster)},
		},
	})
	return s, err
}

func wake(due chan struct{}) {
	select {
	case due <- struct{}{}:
	default:
	}
}

func (s *session) run(ctx context.Context) error {
	if err := s.renewLease(ctx, requestTimeout); err != nil {
		return err
	}
	if err := s.readHold(ctx); err != nil {
		return err
	}
	// Until the cluster has been read, too often is better than too seldom.
	s.leasePeriod.Store(int64(time.Second))
	s.dropToken(ctx)
	if s.heldBy == "" {
		s.say("Connected to %s as %s.", s.credentials.Server, s.credentials.Cluster)
	} else {
		s.say("Connected to %s as %s. That hub was restored from a snapshot, so what differs here stays until berth snapshot confirm.", s.credentials.Server, s.credentials.Cluster)
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, part := range []func(context.Context) error{s.cached.Start, s.keepLease, s.keepReporting, s.keepSite, s.renew, s.followCredentials, s.followHold, s.deliver} {
		group.Go(func() error { return part(ctx) })
	}
	return group.Wait()
}

func (s *session) deliver(ctx context.Context) error {
	if _, err := s.cached.GetInformer(ctx, &workv1.ManifestWork{}); err != nil || !s.cached.WaitForCacheSync(ctx) {
		return err
	}
	return manifestwork.Run(ctx, manifestwork.Options{
		Cluster: s.credentials.Cluster, Agent: s.credentials.Agent, HubHash: s.credentials.HubHash,
		Hub: s.hub, Works: s.cached, Member: s.member, MemberConfig: s.config,
		EvictAfter: s.EvictAfter, DataLeft: func() { wake(s.reportDue) },
		HeldBy: s.heldBy, CheckHold: s.checkHold, Compared: func(comparison *berthv1.Comparison) {
			s.comparison.Store(comparison)
			wake(s.siteDue)
		},
	})
}

// dropToken ends the bootstrap token before its time. If that fails, it still runs out.
func (s *session) dropToken(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// The token in the Secret may be a new one, from a berth join that has just run.
	if now, err := Load(ctx, s.member); err == nil && now == s.credentials && now.Key == now.JoinKey {
		_ = s.hub.Delete(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: now.Cluster, Name: protocol.JoinAccount}})
		_ = s.hub.Delete(ctx, &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: protocol.JoinRoleName(now.Cluster)}})
	}
}

func (s *session) followCredentials(ctx context.Context) error {
	for pause(ctx, credentialsPoll) {
		if now, err := Load(ctx, s.member); errors.Is(err, ErrNotJoined) || err == nil && now != s.credentials {
			return errRestart
		}
	}
	return nil
}
