package resources

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	certutil "k8s.io/client-go/util/cert"

	"berth.dev/berth/internal/controller/mysql/conditions"
	"berth.dev/berth/internal/controller/mysql/secrets"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/expiry"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

func (s *syncer) ensureControlKey(ctx context.Context) error {
	name := s.cluster.ControlKeyName()
	stored, err := kube.Find[corev1.Secret](ctx, s.client, s.cluster.Namespace, name)
	if err != nil {
		return err
	}
	wanted := &corev1.Secret{ObjectMeta: s.cluster.Meta(name, specs.MySQL)}
	var key []byte
	if stored != nil {
		key = stored.Data[member.KeyFile]
		wanted.ResourceVersion = stored.ResourceVersion
	}
	if len(key) == 0 {
		key = []byte(member.NewKey())
	}
	wanted.Data = secrets.Data{member.KeyFile: key}
	return s.apply(ctx, wanted)
}

// ensureTLS issues and renews the servers' certificate, unless cert-manager or the user provides it.
func (s *syncer) ensureTLS(ctx context.Context) error {
	name := s.cluster.TLSName()
	stored, err := kube.Find[corev1.Secret](ctx, s.client, s.cluster.Namespace, name)
	if err != nil {
		return err
	}
	s.exportExpiry(stored)
	usesCertManager := s.cluster.Spec.TLS != nil && s.cluster.Spec.TLS.IssuerConf != nil
	err = s.applyOrRemove(ctx, usesCertManager, s.cluster.Certificate())
	lacksCertManager := meta.IsNoMatchError(err)
	switch {
	case err != nil && !lacksCertManager:
		return err
	case usesCertManager && lacksCertManager:
		return reconcile.Waiting("CertManagerMissing",
			"tls.issuerConf needs cert-manager, and berth does not sign in its place: install it, or remove tls.issuerConf")
	case usesCertManager && stored == nil:
		return reconcile.Waiting("CertificateMissing",
			"cert-manager has yet to issue the Secret %s: see kubectl describe certificate %[1]s", name)
	case usesCertManager, stored != nil && !specs.IsMadeByBerth(stored):
		if err := specs.CheckCertificate(stored.Data); err != nil {
			return conditions.Invalid("Secret %s needs tls.crt, tls.key and ca.crt in PEM: %v", name, err)
		}
		return nil
	}
	return s.issueCertificate(ctx)
}

// exportExpiry takes the Secret with the servers' certificate, or nil. A change of it brings another pass.
func (s *syncer) exportExpiry(secret *corev1.Secret) {
	if secret == nil {
		return
	}
	if chain, err := certutil.ParseCertsPEM(secret.Data[corev1.TLSCertKey]); err == nil {
		expiry.MySQL.Set(s.cluster.Namespace, s.cluster.Name, chain[0].NotAfter)
	}
}

func (s *syncer) issueCertificate(ctx context.Context) error {
	ca, err := secrets.Ensure(ctx, s.client, s.cluster, s.cluster.CAName(), func(stored secrets.Data) (secrets.Data, error) {
		return s.cluster.CAData(stored, s.pass.Now())
	})
	if err != nil {
		return err
	}
	_, err = secrets.Ensure(ctx, s.client, s.cluster, s.cluster.TLSName(), func(stored secrets.Data) (secrets.Data, error) {
		data, err := s.cluster.CertificateData(stored, ca, s.pass.Now())
		if err != nil {
			return nil, conditions.Invalid("tls.SANs: %v", err)
		}
		return data, nil
	})
	return err
}
