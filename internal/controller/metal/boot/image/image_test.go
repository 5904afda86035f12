package image

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	oci "github.com/google/go-containerregistry/pkg/v1"
	corev1 "k8s.io/api/core/v1"

	"berth.dev/berth/internal/runtime/reconcile"
)

func TestAllowList(t *testing.T) {
	list, err := ParseAllowList([]string{"GHCR.io/team/", "docker.io/library", "http://192.0.2.1:5000", "192.0.2.2"})
	if err != nil {
		t.Fatal(err)
	}
	for image, allowed := range map[string]bool{
		"ghcr.io/team/os:1":           true,
		"debian":                      true,
		"192.0.2.1:5000/a/b":          true,
		"ghcr.io/teams/os:1":          false,
		"ghcr.io/team/../other/os":    false,
		"ghcr.io.example.com/team/os": false,
		"192.0.2.1/a/b":               false,
		"someone/debian":              false,
	} {
		if _, err := list.Reference(image); (err == nil) != allowed {
			t.Errorf("%s gave %v", image, err)
		}
	}
	if !list.allowsPlainHTTP("192.0.2.1:5000", "192.0.2.1") || list.allowsPlainHTTP("192.0.2.2", "192.0.2.2") {
		t.Error("plain HTTP does not follow the list")
	}
}

func TestRegistryCannotRedirectToPlainHTTPElsewhere(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	defer elsewhere.Close()
	registry := httptest.NewServer(http.RedirectHandler(elsewhere.URL, http.StatusFound))
	defer registry.Close()
	list, _ := ParseAllowList([]string{registry.URL})
	_, err := NewRegistries(list).Resolve(t.Context(), registry.Listener.Addr().String()+"/os:1", "amd64", Login{})
	if err == nil || !strings.Contains(err.Error(), "plain HTTP needs") {
		t.Errorf("got %v", err)
	}
}

func TestLoginIsThatOfTheLongestMatch(t *testing.T) {
	secrets := []*corev1.Secret{{Data: map[string][]byte{corev1.DockerConfigJsonKey: []byte(`{"auths": {
		"ghcr.io": {"username": "any"}, "ghcr.io/team": {"username": "team"}, "https://index.docker.io/v1/": {"auth": "aHViOnA="}}}`)}}}
	for repository, want := range map[string]string{
		"ghcr.io/team/os":        "team",
		"ghcr.io/teams/os":       "any",
		"debian":                 "hub",
		"ghcr.io.example.com/os": "",
	} {
		parsed, _ := name.NewRepository(repository)
		if login, err := LoginFor(parsed, secrets); err != nil || login.Username != want {
			t.Errorf("%s: got %q, %v", repository, login.Username, err)
		}
	}
}

func TestSelectManifestKnowsGardenLinuxFlavours(t *testing.T) {
	entry := func(hex, flavour, architecture string) oci.Descriptor {
		return oci.Descriptor{
			Digest:      oci.Hash{Hex: hex},
			Platform:    &oci.Platform{Architecture: architecture},
			Annotations: map[string]string{"cname": flavour, "architecture": architecture},
		}
	}
	index := &oci.IndexManifest{Manifests: []oci.Descriptor{
		entry("1", "kvm", "amd64"),
		entry("2", "metal_pxe-arm64", "arm64"),
		entry("3", "metal_pxe-amd64", "amd64"),
	}}
	if got, err := selectManifest(index, "amd64"); got.Hex != "3" {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := selectManifest(index, "riscv64"); !errors.As(err, new(reconcile.StalledError)) {
		t.Errorf("got %v", err)
	}
}
