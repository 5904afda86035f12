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
func (u *upRun) openAPIPort(ctx context.Context) (net.Listener, error) {
	for _, name := range u.address.Names {
		if !isCertificateName(name) {
			return nil, fmt.Errorf("--tls-san %q is no host name or IP address: leave out any scheme and port", name)
		}
	}
	saved, err := u.dir.Address()
	if err != nil {
		return nil, err
	}
	if saved.Listen != "" {
		if err := u.listen.Resume(saved.Listen); err != nil {
			return nil, fmt.Errorf("the address that is kept in %s: %w", u.dir, err)
		}
	}
	listener, err := u.listen.TCP(ctx)
	if err != nil {
		if saved.Listen == u.listen.String() {
			return nil, fmt.Errorf("%w, but know that clusters have joined at this one", err)
		}
		return nil, err
	}
	port := listener.Addr().(*net.TCPAddr).Port
	names := slices.Concat(u.address.Names, saved.Names)
	slices.Sort(names)
	u.address = datadir.Address{
		Listen: net.JoinHostPort(u.listen.Host(), strconv.Itoa(port)),
		Names:  slices.Compact(names),
	}
	if saved.Listen != "" && saved.Listen != u.address.Listen {
		fmt.Fprintf(u.out, "Clusters have joined at %s. Those that cannot reach %s must run berth join again.\n", saved.Listen, u.address.Listen)
	}
	return listener, nil
}

func isCertificateName(name string) bool {
	return net.ParseIP(name) != nil || isName(name) || len(validation.IsWildcardDNS1123Subdomain(name)) == 0
}

// saveAddressOnJoin stores the address once any cluster has a ClusterRole, which it gets from berth join.
func (u *upRun) saveAddressOnJoin(ctx context.Context, hub client.WithWatch) error {
	stopErr := poll(ctx, 100*time.Millisecond, func() (bool, error) {
		roles, err := hub.Watch(ctx, &rbacv1.ClusterRoleList{}, client.HasLabels{clusterv1.ClusterNameLabelKey})
		if err != nil {
			// The watch is opened again.
			return false, nil
		}
		defer roles.Stop()
		event := <-roles.ResultChan()
		return event.Type == watch.Added, nil
	})
	if stopErr != nil {
		// berth is stopping, and no cluster has joined.
		return nil
	}
	return u.dir.SaveAddress(u.address)
}
