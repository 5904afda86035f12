package payload

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"regexp"

	corev1 "k8s.io/api/core/v1"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/boot/image"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

const (
	ignitionKey  = "ignition"
	userDataType = corev1.SecretType("metal.ironcore.dev/user-data")
)

var butaneVariant = regexp.MustCompile(`(?m)^variant:|"variant"\s*:`)

// HasSecrets reports whether the claim has an Ignition or user data.
func HasSecrets(claim *metalv1.ServerClaim) bool {
	return claim.Spec.IgnitionSecretRef != nil || claim.Spec.UserDataRef != nil
}

func (l *Loader) secret(ctx context.Context, claim *metalv1.ServerClaim, field, name string) (*corev1.Secret, error) {
	if name == "" {
		return nil, reconcile.Stalled("SecretNotFound", "spec.%s needs a name", field)
	}
	secret, err := kube.Find[corev1.Secret](ctx, l.Secrets, claim.Namespace, name)
	if err != nil {
		return nil, err
	}
	if secret == nil {
		return nil, reconcile.Stalled("SecretNotFound", "Secret %s, which spec.%s names, does not exist: create it in the namespace %s",
			name, field, claim.Namespace)
	}
	return secret, nil
}

// Ignition returns the claim's Ignition configuration, or nil if it has none.
func (l *Loader) Ignition(ctx context.Context, claim *metalv1.ServerClaim) ([]byte, error) {
	if claim.Spec.IgnitionSecretRef == nil {
		return nil, nil
	}
	secret, err := l.secret(ctx, claim, "ignitionSecretRef", claim.Spec.IgnitionSecretRef.Name)
	if err != nil {
		return nil, err
	}
	return ignitionIn(secret)
}

// ignitionIn quotes nothing of the content in its errors.
func ignitionIn(secret *corev1.Secret) ([]byte, error) {
	content, found := secret.Data[ignitionKey]
	if !found {
		return nil, reconcile.Stalled("BadIgnition", "Secret %s has no key %s: put the configuration there", secret.Name, ignitionKey)
	}
	content = bytes.TrimPrefix(content, []byte("\ufeff"))
	var config struct{ Ignition struct{ Version string } }
	if err := json.Unmarshal(content, &config); err == nil && config.Ignition.Version != "" {
		return content, nil
	}
	if string(secret.Data["format"]) == "fcos" || butaneVariant.Match(content) {
		return nil, reconcile.Stalled("ButaneNotTranslated", "Secret %[1]s holds Butane, which berth does not translate: "+
			"run butane --strict config.bu > config.ign, "+
			"and replace the Secret with kubectl create secret generic %[1]s --from-file=ignition=config.ign", secret.Name)
	}
	return nil, reconcile.Stalled("BadIgnition", "the key %s of Secret %s is not JSON with ignition.version: check it with ignition-validate",
		ignitionKey, secret.Name)
}

// UserData returns the claim's user data by key, or nil if it has none.
func (l *Loader) UserData(ctx context.Context, claim *metalv1.ServerClaim) (map[string][]byte, error) {
	if claim.Spec.UserDataRef == nil {
		return nil, nil
	}
	secret, err := l.secret(ctx, claim, "userDataRef", claim.Spec.UserDataRef.Name)
	if err != nil {
		return nil, err
	}
	if secret.Type != userDataType {
		// Otherwise whoever may write claims could read every Secret of the namespace.
		return nil, reconcile.Stalled("BadUserData", "Secret %s has the type %s: make it again with --type=%s",
			secret.Name, secret.Type, userDataType)
	}
	return secret.Data, nil
}

// Login returns the credentials that the claim's pull secrets have for the image.
func (l *Loader) Login(ctx context.Context, claim *metalv1.ServerClaim, imageName string) (image.Login, error) {
	reference, err := l.Registries.Reference(imageName)
	if err != nil {
		return image.Login{}, err
	}
	secrets := make([]*corev1.Secret, len(claim.Spec.ImagePullSecrets))
	for i, ref := range claim.Spec.ImagePullSecrets {
		secrets[i], err = l.secret(ctx, claim, fmt.Sprintf("imagePullSecrets[%d]", i), ref.Name)
		if err != nil {
			return image.Login{}, err
		}
	}
	return image.LoginFor(reference.Context(), secrets)
}
