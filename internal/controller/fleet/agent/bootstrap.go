package agent

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
)

// bootstrap takes one step towards the first certificate, with the bootstrap token. It returns errRestart once that is stored.
func (a *agent) bootstrap(ctx context.Context, hub client.Client, credentials Credentials) error {
	requestCtx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := credentials.RequestCertificate(requestCtx, hub, credentials.JoinKey, a.clock.Now()); err != nil {
		return err
	}
	// If berth join has changed the Secret meanwhile, the next session starts from that.
	if err := credentials.Save(ctx, a.member); err != nil && !kube.IsStale(err) {
		return err
	}
	return errRestart
}

// revokeBootstrapToken ends the token before its time. Errors are ignored, since it runs out anyway.
func (a *agent) revokeBootstrapToken(ctx context.Context, hub client.Client, credentials Credentials) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// If the Secret has changed, the token is a new one, from a berth join that has just run.
	stored, err := Load(ctx, a.member)
	if err != nil || stored != credentials || stored.Key != stored.JoinKey {
		return
	}
	account := metav1.ObjectMeta{Namespace: stored.Cluster, Name: protocol.BootstrapServiceAccount}
	_ = hub.Delete(ctx, &corev1.ServiceAccount{ObjectMeta: account})
	_ = hub.Delete(ctx, &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: protocol.BootstrapRoleName(stored.Cluster)}})
}
