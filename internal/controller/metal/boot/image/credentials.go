package image

import (
	"encoding/json"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	corev1 "k8s.io/api/core/v1"

	"berth.dev/berth/internal/runtime/reconcile"
)

// Login is a registry's credentials. The zero value is anonymous.
type Login = authn.AuthConfig

// LoginFor returns the entry of the pull secrets that names the most of the repository, as a kubelet would.
func LoginFor(repository name.Repository, secrets []*corev1.Secret) (Login, error) {
	var login Login
	longest := 0
	for _, secret := range secrets {
		var config struct{ Auths map[string]Login }
		if err := json.Unmarshal(secret.Data[corev1.DockerConfigJsonKey], &config); err != nil {
			// The parser's words might quote a password.
			return Login{}, reconcile.Stalled("BadPullSecret", "Secret %s has no valid %s: make it with kubectl create secret docker-registry",
				secret.Name, corev1.DockerConfigJsonKey)
		}
		for key, entry := range config.Auths {
			if scope := scopeOf(key); len(scope) > longest && strings.HasPrefix(strings.ToLower(repository.Name())+"/", scope+"/") {
				login = entry
				longest = len(scope)
			}
		}
	}
	return login, nil
}

// scopeOf turns a key such as https://index.docker.io/v1/ into the start of a repository's name.
func scopeOf(key string) string {
	if _, rest, hasScheme := strings.Cut(key, "://"); hasScheme {
		key = rest
	}
	host, folder, _ := strings.Cut(strings.ToLower(strings.TrimSuffix(key, "/")), "/")
	if host == "docker.io" {
		host = name.DefaultRegistry
	}
	if folder == "" || folder == "v1" || folder == "v2" {
		return host
	}
	return host + "/" + folder
}
