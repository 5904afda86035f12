package rabbitmq

import (
	"bytes"
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/specs"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// syncBinding leaves a running broker's binding on the scheme that its nodes have, until settle.
func (p *pass) syncBinding(ctx context.Context) (status.Outcome, error) {
	name := p.SecretName()
	obstacle, err := p.syncCredentials(ctx, p.Status.ObservedGeneration > 0)
	if err != nil {
		return obstacle, err
	}
	if obstacle.Reason != "" {
		// A misspelt externalSecret must not take away the binding that works.
		if last := p.Status.Binding; last == nil || last.Name == name || obstacle.Reason == reasonVault {
			p.Status.Binding, p.Status.DefaultUser = nil, nil
		}
		return obstacle, nil
	}
	p.Status.Binding = &corev1.LocalObjectReference{Name: name}
	p.Status.DefaultUser = &rabbitmqv1.DefaultUser{
		SecretReference: &rabbitmqv1.SecretReference{
			Name: name, Namespace: p.Namespace,
			Keys: map[string]string{specs.UsernameKey: specs.UsernameKey, specs.PasswordKey: specs.PasswordKey},
		},
		ServiceReference: &rabbitmqv1.ServiceReference{Name: p.Name, Namespace: p.Namespace},
	}
	return obstacle, nil
}

func (p *pass) syncCredentials(ctx context.Context, keepScheme bool) (none status.Outcome, err error) {
	if vault := p.Spec.SecretBackend.Vault; vault != nil && vault.DefaultUserPath != "" {
		return status.Waiting(reasonVault, "berth does not read Vault, and makes no Secret in its place: use secretBackend.externalSecret"), nil
	}
	name, needed := p.SecretName(), []string{specs.UsernameKey, specs.PasswordKey}
	if p.Spec.SecretBackend.ExternalSecret.Name == "" {
		p.credentials, none, err = p.keepSecret(ctx, name, needed, func(stored map[string][]byte) map[string][]byte { return p.BindingData(stored, keepScheme) })
		return none, err
	}
	secret, err := kube.Find[corev1.Secret](ctx, p.client, p.Namespace, name)
	if !hasKeys(secret, needed...) {
		return status.Waiting(reasonExternalMissing, "Secret %s must exist, with a username and a password", name), err
	}
	p.credentials = secret.Data
	return none, nil
}

// syncCookie takes a lost cookie back from a running node, since a node with a new one could not join the others.
func (p *pass) syncCookie(ctx context.Context) (obstacle status.Outcome, _ error) {
	secret, err := kube.Find[corev1.Secret](ctx, p.client, p.Namespace, p.CookieName())
	var running []byte
	for _, pod := range p.pods {
		if err == nil && running == nil && !hasKeys(secret, specs.CookieKey) && isRunning(pod) {
			running, err = p.node(pod.Name).Cookie(ctx)
		}
	}
	if err != nil {
		return obstacle, err
	}
	p.cookie, obstacle, err = p.keepSecret(ctx, p.CookieName(), []string{specs.CookieKey}, func(stored map[string][]byte) map[string][]byte {
		return specs.CookieData(stored, p.credentials, running)
	})
	return obstacle, err
}

func hasKeys(secret *corev1.Secret, keys ...string) bool {
	for _, key := range keys {
		if secret == nil || len(secret.Data[key]) == 0 {
			return false
		}
	}
	return true
}

// keepSecret makes a Secret, or fills in one that has the needed keys. Making it beforehand is how people
// choose its values, and it then stays theirs and outlives the cluster.
func (p *pass) keepSecret(ctx context.Context, name string, needed []string, fill func(stored map[string][]byte) map[string][]byte) (data map[string][]byte, obstacle status.Outcome, _ error) {
	secret, err := kube.Find[corev1.Secret](ctx, p.client, p.Namespace, name)
	switch {
	case err != nil:
		return nil, obstacle, err
	case secret == nil:
		secret = &corev1.Secret{ObjectMeta: p.Meta(name), Type: corev1.SecretTypeOpaque, Data: fill(nil)}
		if err := controllerutil.SetControllerReference(p.RabbitmqCluster, secret, kube.Scheme); err != nil {
			return nil, obstacle, err
		}
		return secret.Data, obstacle, p.client.Create(ctx, secret)
	case metav1.IsControlledBy(secret, p):
	case metav1.GetControllerOf(secret) != nil || !hasKeys(secret, needed...):
		return nil, status.Waiting(reasonSecretNotOwned, "Secret %s belongs to something else: delete it, or for credentials name it in secretBackend.externalSecret", name), nil
	}
	data = fill(secret.Data)
	if secret.Immutable != nil && *secret.Immutable && !maps.EqualFunc(data, secret.Data, bytes.Equal) {
		return nil, status.Stalled("SecretImmutable", "Secret %s is immutable, and lacks berth's entries: for credentials, name it in secretBackend.externalSecret", name), nil
	}
	return data, obstacle, kube.Patch(ctx, p.client, secret, func() {
		secret.Data = data
		if metav1.IsControlledBy(secret, p) {
			p.Inherit(secret)
		}
	})
}

func (p *pass) checkTLS(ctx context.Context) (none status.Outcome, _ error) {
	tls := p.Spec.TLS
	switch vault := p.Spec.SecretBackend.Vault; {
	case vault != nil && vault.TLS.PKIIssuerPath != "":
		return status.Waiting(reasonTLS, "berth does not read Vault, and runs no broker without the TLS that was asked for: use tls.secretName"), nil
	case tls.SecretName == "" && (tls.DisableNonTLSListeners || tls.CASecretName != ""):
		return status.Stalled(reasonTLS, "tls.disableNonTLSListeners and tls.caSecretName need tls.secretName"), nil
	}
	for _, need := range [][2]string{{tls.SecretName, corev1.TLSCertKey}, {tls.SecretName, corev1.TLSPrivateKeyKey}, {tls.CASecretName, specs.CAKey}} {
		if need[0] == "" {
			continue
		}
		if secret, err := kube.Find[corev1.Secret](ctx, p.client, p.Namespace, need[0]); !hasKeys(secret, need[1]) {
			return status.Waiting(reasonTLS, "Secret %s must exist, with the key %s", need[0], need[1]), err
		}
	}
	return none, nil
}
