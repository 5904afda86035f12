package worktemplate

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	workv1 "open-cluster-management.io/api/work/v1"
	strictjson "sigs.k8s.io/json"

	"berth.dev/berth/api"
)

// Secrets are those of a set's namespace, by name.
type Secrets map[string]*corev1.Secret

// MissingSecretError names a Secret that the template asks for.
type MissingSecretError struct{ Name string }

func (e MissingSecretError) Error() string {
	return fmt.Sprintf("the Secret %s does not exist in the set's namespace", e.Name)
}

// SecretNames returns those that the spec asks for.
func SecretNames(spec *workv1.ManifestWorkSpec) []string {
	var names []string
	for _, manifest := range spec.Workload.Manifests {
		// Parse reports a mistake.
		if name, err := sourceOf(manifest); name != "" && err == nil {
			names = append(names, name)
		}
	}
	return names
}

// sourceOf is empty for a manifest that asks for no Secret.
func sourceOf(manifest workv1.Manifest) (string, error) {
	var object metav1.PartialObjectMetadata
	// Admission looks for the annotation by its exact path, so no other spelling of that path may count here.
	mayAsk := bytes.Contains(manifest.Raw, []byte(api.FromSecretAnnotation))
	if !mayAsk || strictjson.UnmarshalCaseSensitivePreserveInts(manifest.Raw, &object) != nil {
		return "", nil
	}
	name, asks := object.Annotations[api.FromSecretAnnotation]
	switch {
	case !asks:
		return "", nil
	case object.APIVersion != "v1" || object.Kind != "Secret":
		return "", fmt.Errorf("the %s %s has the annotation %s, which is only for Secrets", object.Kind, object.Name, api.FromSecretAnnotation)
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		return "", fmt.Errorf("the annotation %s is %.60q: give the name of a Secret in the set's namespace", api.FromSecretAnnotation, name)
	}
	return name, nil
}

// withSecrets returns the spec with the data of the Secrets that it asks for, and their UIDs.
func withSecrets(spec *workv1.ManifestWorkSpec, secrets Secrets) (filled *workv1.ManifestWorkSpec, uids string, _ error) {
	filled = spec
	var used strings.Builder
	for i, manifest := range spec.Workload.Manifests {
		name, err := sourceOf(manifest)
		switch {
		case err != nil:
			return nil, "", err
		case name == "":
			continue
		case secrets[name] == nil:
			return nil, "", MissingSecretError{Name: name}
		case filled == spec:
			filled = spec.DeepCopy()
		}
		filled.Workload.Manifests[i].Raw, err = fillSecret(manifest.Raw, secrets[name])
		if err != nil {
			return nil, "", fmt.Errorf("the Secret that asks for %s: %w", name, err)
		}
		used.WriteString(string(secrets[name].UID))
	}
	return filled, used.String(), nil
}

// fillSecret keeps the keys and the type that the manifest has of its own.
func fillSecret(manifest []byte, source *corev1.Secret) ([]byte, error) {
	var secret corev1.Secret
	unknown, err := strictjson.UnmarshalStrict(manifest, &secret)
	if err := errors.Join(append(unknown, err)...); err != nil {
		return nil, err
	}
	own := secret.Data
	secret.Data = map[string][]byte{}
	maps.Copy(secret.Data, source.Data)
	maps.Copy(secret.Data, own)
	secret.Type = cmp.Or(secret.Type, source.Type)
	return json.Marshal(&secret)
}
