package mysql

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

type entries = map[string][]byte

// keepSecret makes a Secret that outlives the cluster, or lets fill change one that berth made.
func keepSecret(ctx context.Context, writer client.Client, c specs.Cluster, name string, fill func(stored entries) (entries, error)) (entries, error) {
	secret, err := kube.Find[corev1.Secret](ctx, writer, c.Namespace, name)
	switch {
	case err != nil:
		return nil, err
	case secret == nil:
		secret = &corev1.Secret{ObjectMeta: c.Meta(name, specs.MySQL)}
		secret.Data, err = fill(nil)
		if err != nil {
			return nil, err
		}
		return secret.Data, writer.Create(ctx, secret)
	case !specs.IsMadeByBerth(secret):
		return secret.Data, fmt.Errorf("Secret %s: %w", name, kube.ErrNotOwned) //nolint:staticcheck // It is a kind's name.
	}
	data, err := fill(secret.Data)
	if err != nil {
		return nil, err
	}
	return data, kube.Patch(ctx, writer, secret, func() { secret.Data = data })
}

func (p *keeping) syncKey(ctx context.Context) error {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: p.Namespace, Name: p.KeyName()}}
	if err := p.client.Get(ctx, client.ObjectKeyFromObject(secret), secret); client.IgnoreNotFound(err) != nil {
		return err
	}
	key := secret.Data[member.KeyFile]
	if len(key) == 0 {
		key = []byte(member.NewKey())
	}
	wanted := &corev1.Secret{ObjectMeta: p.Meta(p.KeyName(), specs.MySQL), Data: entries{member.KeyFile: key}}
	wanted.ResourceVersion = secret.ResourceVersion
	return p.keep(ctx, true, wanted)
}

// syncTLS issues and renews the servers' certificate, unless someone else provides it.
func (p *keeping) syncTLS(ctx context.Context) (none status.Outcome, _ error) {
	stored, err := kube.Find[corev1.Secret](ctx, p.client, p.Namespace, p.TLSName())
	if err != nil {
		return none, err
	}
	isIssued := p.Spec.TLS != nil && p.Spec.TLS.IssuerConf != nil
	switch err := p.keep(ctx, isIssued, p.Certificate()); {
	case meta.IsNoMatchError(err) && isIssued:
		return status.Waiting("CertManagerMissing", "tls.issuerConf needs cert-manager, and berth does not sign in its place: install it, or remove tls.issuerConf"), nil
	case err != nil && !meta.IsNoMatchError(err):
		return none, err
	case isIssued && stored == nil:
		return status.Waiting("CertificateMissing", "cert-manager has yet to issue the Secret %s: see kubectl describe certificate %[1]s", p.TLSName()), nil
	case isIssued, stored != nil && !specs.IsMadeByBerth(stored):
		if err := specs.CheckCertificate(stored.Data); err != nil {
			return status.Stalled(reasonInvalid, "Secret %s needs tls.crt, tls.key and ca.crt in PEM: %v", stored.Name, err), nil
		}
		return none, nil
	}
	authority, err := keepSecret(ctx, p.client, p.Cluster, p.AuthorityName(), func(stored entries) (entries, error) { return p.AuthorityData(stored, time.Now()) })
	if err != nil {
		return none, err
	}
	var mistake error
	_, err = keepSecret(ctx, p.client, p.Cluster, p.TLSName(), func(stored entries) (data entries, _ error) {
		data, mistake = p.CertificateData(stored, authority, time.Now())
		return data, mistake
	})
	if mistake != nil {
		return status.Stalled(reasonInvalid, "tls.SANs: %v", mistake), nil
	}
	return none, err
}
