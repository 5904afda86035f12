// Package image finds boot images, which are OCI artifacts in ironcore's format, in registries.
// What is wrong with an image, or with what names it, is returned as a StalledError. Other errors may pass by themselves.
package image

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"k8s.io/apimachinery/pkg/util/cache"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/reconcile"
)

const (
	// idleTimeout is how long a registry may send nothing.
	idleTimeout = 30 * time.Second
	// resolutionTTL lets a rack of new claims share one answer, good or bad.
	resolutionTTL = 5 * time.Second
	maxConfig     = 1 << 20
)

// Registries reads from those on its list.
type Registries struct {
	AllowList

	transport   *http.Transport
	mu          sync.Mutex
	resolutions *cache.Expiring
}

// NewRegistries trusts the system's authorities.
func NewRegistries(list AllowList) *Registries {
	base := http.DefaultTransport.(*http.Transport).Clone()
	base.ResponseHeaderTimeout = idleTimeout
	return &Registries{AllowList: list, transport: base, resolutions: cache.NewExpiring()}
}

// RoundTrip sends nothing in the clear that was not allowed to be.
func (r *Registries) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" && !r.allowsPlainHTTP(request.URL.Host, request.URL.Hostname()) {
		return nil, fmt.Errorf("plain HTTP needs --boot-registry=http://%s", request.URL.Host)
	}
	return r.transport.RoundTrip(request)
}

func (r *Registries) options(ctx context.Context, login Login) []remote.Option {
	auth := authn.Anonymous
	if login != (Login{}) {
		auth = authn.FromConfig(login)
	}
	return []remote.Option{remote.WithContext(ctx), remote.WithAuth(auth), remote.WithTransport(r)}
}

// query is the key of a cached resolution. It has the login, so that no claim gets an answer that took another's credentials.
type query struct {
	image, architecture string
	login               Login
}

// resolution asks the registry when it is first called, and gives all callers that answer.
type resolution func() (*metalv1.ResolvedImage, error)

// Resolve returns what the name stands for now.
func (r *Registries) Resolve(ctx context.Context, image, architecture string, login Login) (*metalv1.ResolvedImage, error) {
	resolve := r.resolutionFor(ctx, query{image: image, architecture: architecture, login: login})
	resolved, err := resolve()
	return resolved.DeepCopy(), err
}

func (r *Registries) resolutionFor(ctx context.Context, q query) resolution {
	r.mu.Lock()
	defer r.mu.Unlock()
	if cached, found := r.resolutions.Get(q); found {
		return cached.(resolution)
	}
	var shared resolution
	shared = sync.OnceValues(func() (*metalv1.ResolvedImage, error) {
		defer r.resolutions.Set(q, shared, resolutionTTL)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), idleTimeout)
		defer cancel()
		resolved, err := r.resolve(ctx, q)
		return resolved, simplifyError(err, q.image)
	})
	r.resolutions.Set(q, shared, idleTimeout)
	return shared
}

func (r *Registries) resolve(ctx context.Context, q query) (*metalv1.ResolvedImage, error) {
	reference, err := r.Reference(q.image)
	if err != nil {
		return nil, err
	}
	// The client checks a manifest that is asked for by digest.
	found, err := remote.Get(reference, r.options(ctx, q.login)...)
	if err != nil {
		return nil, err
	}
	if index, err := oci.ParseIndexManifest(bytes.NewReader(found.Manifest)); err == nil && len(index.Manifests) > 0 {
		digest, err := selectManifest(index, q.architecture)
		if err != nil {
			return nil, err
		}
		found, err = remote.Get(reference.Context().Digest(digest.String()), r.options(ctx, q.login)...)
		if err != nil {
			return nil, err
		}
	}
	manifest, err := oci.ParseManifest(bytes.NewReader(found.Manifest))
	if err != nil {
		return nil, reconcile.Stalled("NotBootable", "the manifest of %s cannot be read: %v", q.image, err)
	}
	resolved := &metalv1.ResolvedImage{
		Name:         q.image,
		Architecture: q.architecture,
		Digest:       found.Digest.String(),
		Layers:       bootLayers(manifest),
	}
	if len(resolved.Layers) == 0 {
		return nil, reconcile.Stalled("NotBootable", "%s has no layer of the type %skernel, uki or iso: name an image that ironcore-image built",
			q.image, MediaTypePrefix)
	}
	if manifest.Config.Size == 0 || !strings.HasSuffix(string(manifest.Config.MediaType), "json") {
		return resolved, nil
	}
	settings, err := r.readConfig(ctx, q, manifest.Config.Digest.String())
	if err != nil {
		return nil, err
	}
	if settings.Architecture != "" && settings.Architecture != q.architecture {
		return nil, wrongArchitecture(q.architecture, settings.Architecture)
	}
	resolved.CommandLine = strings.Join(strings.Fields(settings.CommandLine), " ")
	return resolved, nil
}

func (r *Registries) readConfig(ctx context.Context, q query, digest string) (config, error) {
	blob, err := r.Open(ctx, q.image, digest, q.login)
	if err != nil {
		return config{}, err
	}
	defer blob.Close()
	content, err := io.ReadAll(io.LimitReader(blob, maxConfig))
	if err != nil {
		return config{}, err
	}
	var settings config
	if err := json.Unmarshal(content, &settings); err != nil {
		return config{}, reconcile.Stalled("NotBootable", "the configuration of %s cannot be read: %v", q.image, err)
	}
	return settings, nil
}

// Open reads a blob from the image's repository, never from an address that the manifest gives.
func (r *Registries) Open(ctx context.Context, image, digest string, login Login) (io.ReadCloser, error) {
	reference, err := r.Reference(image)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	watchdog := time.AfterFunc(idleTimeout, func() { cancel(fmt.Errorf("the registry sent nothing for %s", idleTimeout)) })
	watched := &watchedBlob{cancel: cancel, watchdog: watchdog}
	layer, err := remote.Layer(reference.Context().Digest(digest), r.options(ctx, login)...)
	if err == nil {
		watched.blob, err = layer.Compressed()
	}
	if err != nil {
		cancel(nil)
		return nil, simplifyError(err, "the layer "+digest)
	}
	return watched, nil
}

// watchedBlob gives up on a download that stalls, however long one that moves may take.
type watchedBlob struct {
	blob     io.ReadCloser
	watchdog *time.Timer
	cancel   context.CancelCauseFunc
}

func (w *watchedBlob) Read(p []byte) (int, error) {
	w.watchdog.Reset(idleTimeout)
	n, err := w.blob.Read(p)
	// The client has no type for this error.
	if err != nil && strings.HasPrefix(err.Error(), "error verifying") {
		err = reconcile.Stalled("CorruptLayer", "the registry's copy of a layer is damaged; push the image again: %v", err)
	}
	return n, err
}

func (w *watchedBlob) Close() error {
	w.watchdog.Stop()
	defer w.cancel(nil)
	return w.blob.Close()
}

// simplifyError classifies a registry's errors, and drops what changes from try to try, such as signed addresses.
func simplifyError(err error, what string) error {
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		switch refusal.StatusCode {
		case http.StatusNotFound:
			return reconcile.Stalled("ImageNotFound", "the registry does not have %s: push it, or correct spec.image", what)
		case http.StatusUnauthorized, http.StatusForbidden:
			return reconcile.Stalled("PullDenied",
				"the registry refuses access to %s: check the name, and give credentials in spec.imagePullSecrets", what)
		}
		return fmt.Errorf("the registry answered %d %s", refusal.StatusCode, http.StatusText(refusal.StatusCode))
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("cannot reach the registry: %w", network.Err)
	}
	return err
}
