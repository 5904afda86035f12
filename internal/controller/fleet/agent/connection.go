package agent

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"

	coordinationv1 "k8s.io/api/coordination/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/runtime/kube"
)

// hubMapper knows the kinds that an agent uses, so that it need not discover the hub's whole API.
var hubMapper = newHubMapper()

func newHubMapper() meta.RESTMapper {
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
}

// newHubClient makes its own HTTP client if it is given none.
func newHubClient(config *rest.Config, httpClient *http.Client) (client.Client, error) {
	return client.New(config, client.Options{HTTPClient: httpClient, Scheme: kube.Scheme, Mapper: hubMapper, FieldOwner: "berth-agent"})
}

// hubConnection reaches the hub with one set of credentials.
type hubConnection struct {
	// client reads from the API server.
	client client.Client
	// cache has the member's ManagedCluster and its works.
	cache cache.Cache

	// onDialFailure is nil, or is set before the first request. It must not block.
	onDialFailure func()

	discovery *discovery.DiscoveryClient
	dialer    *connrotation.Dialer
	// dials counts the sockets that have been opened.
	dials atomic.Int64
}

func newHubConnection(credentials Credentials) (*hubConnection, error) {
	netDialer := &net.Dialer{Timeout: requestTimeout}
	hub := &hubConnection{dialer: connrotation.NewDialer(netDialer.DialContext)}
	config := credentials.Config()
	config.Dial = hub.dial
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	hub.discovery, err = discovery.NewDiscoveryClientForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	hub.client, err = newHubClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	hub.cache, err = cache.New(config, cache.Options{
		HTTPClient:       httpClient,
		Scheme:           kube.Scheme,
		Mapper:           hubMapper,
		DefaultTransform: cache.TransformStripManagedFields(),
		ByObject: map[client.Object]cache.ByObject{
			&workv1.ManifestWork{}:      {Namespaces: map[string]cache.Config{credentials.Cluster: {}}},
			&clusterv1.ManagedCluster{}: {Field: fields.OneTermEqualSelector("metadata.name", credentials.Cluster)},
		},
	})
	if err != nil {
		return nil, err
	}
	return hub, nil
}

func (h *hubConnection) dial(ctx context.Context, network, address string) (net.Conn, error) {
	socket, err := h.dialer.DialContext(ctx, network, address)
	if err != nil {
		if h.onDialFailure != nil {
			h.onDialFailure()
		}
		return nil, err
	}
	h.dials.Add(1)
	return socket, nil
}

// isStarting reports whether the hub's API server says that it is not ready. Until it has read its roles, it forbids everything.
func (h *hubConnection) isStarting(ctx context.Context) bool {
	var code int
	h.discovery.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).StatusCode(&code)
	return code >= http.StatusInternalServerError
}

// closeSockets closes all that are open, which may be dead without knowing it. The next request opens a new one.
func (h *hubConnection) closeSockets() { h.dialer.CloseAll() }
