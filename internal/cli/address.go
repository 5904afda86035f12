package cli

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/watch"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controlplane/datadir"
)

// openAPIPort listens where members expect the hub, unless --listen names another port.
func (u *up) openAPIPort(ctx context.Context) (net.Listener, error) {
	for _, name := range u.address.Names {
		if net.ParseIP(name) == nil && len(validation.IsDNS1123Subdomain(name)) > 0 && len(validation.IsWildcardDNS1123Subdomain(name)) > 0 {
			return nil, fmt.Errorf("--tls-san %q is no host name or IP address: leave out any scheme and port", name)
		}
	}
	kept, err := u.dir.Address()
	if err != nil {
		return nil, err
	}
	if kept.Listen != "" {
		if err := u.listen.Resume(kept.Listen); err != nil {
			return nil, fmt.Errorf("the address that is kept in %s: %w", u.dir, err)
		}
	}
	listener, err := u.listen.TCP(ctx)
	if err != nil && kept.Listen == u.listen.String() {
		return nil, fmt.Errorf("%w, but know that clusters have joined at this one", err)
	} else if err != nil {
		return nil, err
	}
	u.address = datadir.Address{
		Listen: net.JoinHostPort(u.listen.Host(), strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)),
		Names:  slices.Compact(slices.Sorted(slices.Values(append(u.address.Names, kept.Names...)))),
	}
	if kept.Listen != "" && kept.Listen != u.address.Listen {
		fmt.Fprintf(u.out, "Clusters have joined at %s. Those that cannot reach %s must run berth join again.\n", kept.Listen, u.address.Listen)
	}
	return listener, nil
}

// keepAddress stores the address once any cluster has a role, which it does from berth join on.
func (u *up) keepAddress(ctx context.Context, hub client.WithWatch) error {
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		roles, err := hub.Watch(ctx, &rbacv1.ClusterRoleList{}, client.HasLabels{clusterv1.ClusterNameLabelKey})
		if err != nil {
			continue
		}
		event := <-roles.ResultChan()
		roles.Stop()
		if event.Type == watch.Added {
			return u.dir.KeepAddress(u.address)
		}
	}
	return nil
}
