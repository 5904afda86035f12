package boot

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
)

const (
	ignitionKey  = "ignition"
	userDataType = corev1.SecretType("metal.ironcore.dev/user-data")
)

var butaneVariant = regexp.MustCompile(`(?m)^variant:|"variant"\s*:`)

func (s *Service) secret(ctx context.Context, claim *metalv1.ServerClaim, field, name string) (*corev1.Secret, error) {
	if name == "" {
		return nil, image.Badf("SecretNotFound", "spec.%s needs a name", field)
	}
	secret, err := kube.Find[corev1.Secret](ctx, s.live, claim.Namespace, name)
	if err == nil && secret == nil {
		err = image.Badf("SecretNotFound", "Secret %s, which spec.%s names, does not exist: create it in the namespace %s", name, field, claim.Namespace)
	}
	return secret, err
}

// ignition returns nil if the claim has none.
func (s *Service) ignition(ctx context.Context, claim *metalv1.ServerClaim) ([]byte, error) {
	if claim.Spec.IgnitionSecretRef == nil {
		return nil, nil
	}
	secret, err := s.secret(ctx, claim, "ignitionSecretRef", claim.Spec.IgnitionSecretRef.Name)
	if err != nil {
		return nil, err
	}
	return ignitionIn(secret)
}

// ignitionIn quotes nothing of the content in its errors.
func ignitionIn(secret *corev1.Secret) ([]byte, error) {
	content, found := secret.Data[ignitionKey]
	content = bytes.TrimPrefix(content, []byte("\ufeff"))
	var config struct{ Ignition struct{ Version string } }
	switch err := json.Unmarshal(content, &config); {
	case err == nil && config.Ignition.Version != "":
		return content, nil
	case !found:
		return nil, image.Badf("BadIgnition", "Secret %s has no key %s: put the configuration there", secret.Name, ignitionKey)
	case string(secret.Data["format"]) == "fcos" || butaneVariant.Match(content):
		return nil, image.Badf("ButaneNotTranslated", "Secret %[1]s holds Butane, which berth does not translate: "+
			"run butane --strict config.bu > config.ign, and replace the Secret with kubectl create secret generic %[1]s --from-file=ignition=config.ign", secret.Name)
	}
	return nil, image.Badf("BadIgnition", "the key %s of Secret %s is not JSON with ignition.version: check it with ignition-validate", ignitionKey, secret.Name)
}

// userData returns nil if the claim has none.
func (s *Service) userData(ctx context.Context, claim *metalv1.ServerClaim) (map[string][]byte, error) {
	if claim.Spec.UserDataRef == nil {
		return nil, nil
	}
	secret, err := s.secret(ctx, claim, "userDataRef", claim.Spec.UserDataRef.Name)
	if err != nil {
		return nil, err
	} else if secret.Type != userDataType {
		// Otherwise whoever may write claims could read every Secret of the namespace.
		return nil, image.Badf("BadUserData", "Secret %s has the type %s: make it again with --type=%s", secret.Name, secret.Type, userDataType)
	}
	return secret.Data, nil
}

func (s *Service) login(ctx context.Context, claim *metalv1.ServerClaim, name string) (none image.Login, _ error) {
	reference, err := s.Registries.Reference(name)
	if err != nil {
		return none, err
	}
	secrets := make([]*corev1.Secret, len(claim.Spec.ImagePullSecrets))
	for i, ref := range claim.Spec.ImagePullSecrets {
		secrets[i], err = s.secret(ctx, claim, fmt.Sprintf("imagePullSecrets[%d]", i), ref.Name)
		if err != nil {
			return none, err
		}
	}
	return image.LoginFor(reference.Context(), secrets)
}
