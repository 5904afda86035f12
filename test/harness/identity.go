package harness

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/fleet/agent"
	"berth.dev/berth/internal/controller/fleet/registration"
	"berth.dev/berth/internal/runtime/kube"
)

// Identity is a member as the hub knows it, with real credentials and no cluster behind them.
type Identity struct {
	agent.Credentials

	Client client.WithWatch
	kinds  meta.RESTMapper
}

// Invite does the hub's part of berth join. The identity then has its bootstrap token.
func (h *Hub) Invite(ctx context.Context, name string, labels map[string]string, lease time.Duration) (*Identity, error) {
	i := &Identity{
		Credentials: agent.Credentials{Cluster: name, Server: h.Config.Host, Authority: string(h.Config.CAData)},
		kinds:       h.Client.RESTMapper(),
	}
	if err := i.NewIdentity(); err != nil {
		return nil, err
	}
	join := registration.Join{Name: name, Labels: labels, Lease: lease, TokenLife: time.Hour}
	if _, err := join.Invite(ctx, h.Client, &i.Credentials); err != nil {
		return nil, err
	}
	return i, i.connect()
}

// Admit accepts the cluster, and returns when the identity has its certificate and its rights.
func (h *Hub) Admit(ctx context.Context, i *Identity) error {
	for _, step := range []func() error{
		func() error { return registration.Accept(ctx, h.Client, i.Cluster, "") },
		func() error { return i.RequestCertificate(ctx, i.Client, i.JoinKey, time.Now()) },
		i.connect,
		func() error { return agent.RenewLease(ctx, i.Client, i.Cluster, time.Now()) },
	} {
		var last error
		err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, Timeout, true, func(context.Context) (bool, error) {
			last = step()
			return last == nil, nil
		})
		if err != nil {
			return last
		}
	}
	return nil
}

func (i *Identity) connect() (err error) {
	config := i.Config()
	config.Proxy = kube.NoProxy
	i.Client, err = client.NewWithWatch(config, client.Options{Scheme: kube.Scheme, Mapper: i.kinds})
	return err
}
