// Package image finds boot images, which are OCI artifacts in ironcore's format, in registries.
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
)

const (
	// silence is how long a registry may send nothing.
	silence = 30 * time.Second
	// answerLife lets a rack of new claims share one answer, good or bad.
	answerLife = 5 * time.Second
	maxConfig  = 1 << 20
)

// Bad is a fault of the image or of what names it. Other errors may pass by themselves.
type Bad struct{ Reason, Message string }

func (b *Bad) Error() string { return b.Message }

// Badf returns a *Bad.
func Badf(reason, format string, args ...any) error {
	return &Bad{reason, fmt.Sprintf(format, args...)}
}

// Registries reads from those on its list.
type Registries struct {
	AllowList

	transport *http.Transport
	mu        sync.Mutex
	answers   *cache.Expiring
}

// NewRegistries trusts the system's authorities.
func NewRegistries(list AllowList) *Registries {
	base := http.DefaultTransport.(*http.Transport).Clone()
	base.ResponseHeaderTimeout = silence
	return &Registries{AllowList: list, transport: base, answers: cache.NewExpiring()}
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

// question has the login, so that nobody is answered on the strength of another's.
type question struct {
	image, architecture string
	login               Login
}

// Resolve returns what the name stands for now.
func (r *Registries) Resolve(ctx context.Context, image, architecture string, login Login) (*metalv1.ResolvedImage, error) {
	q := question{image, architecture, login}
	r.mu.Lock()
	answer, found := r.answers.Get(q)
	if !found {
		var ask func() (*metalv1.ResolvedImage, error)
		ask = sync.OnceValues(func() (*metalv1.ResolvedImage, error) {
			defer r.answers.Set(q, ask, answerLife)
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), silence)
			defer cancel()
			resolved, err := r.resolve(ctx, q)
			return resolved, plain(err, image)
		})
		answer = ask
		r.answers.Set(q, answer, silence)
	}
	r.mu.Unlock()
	resolved, err := answer.(func() (*metalv1.ResolvedImage, error))()
	return resolved.DeepCopy(), err
}

func (r *Registries) resolve(ctx context.Context, q question) (*metalv1.ResolvedImage, error) {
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
		digest, err := choose(index, q.architecture)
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
		return nil, Badf("NotBootable", "the manifest of %s cannot be read: %v", q.image, err)
	}
	resolved := &metalv1.ResolvedImage{Name: q.image, Architecture: q.architecture, Digest: found.Digest.String(), Layers: bootLayers(manifest)}
	if len(resolved.Layers) == 0 {
		return nil, Badf("NotBootable", "%s has no layer of the type %skernel, uki or iso: name an image that ironcore-image built", q.image, MediaTypePrefix)
	}
	if manifest.Config.Size == 0 || !strings.HasSuffix(string(manifest.Config.MediaType), "json") {
		return resolved, nil
	}
	settings, err := r.readConfig(ctx, q, manifest.Config.Digest.String())
	if err != nil {
		return nil, err
	} else if settings.Architecture != "" && settings.Architecture != q.architecture {
		return nil, wrongArchitecture(q.architecture, settings.Architecture)
	}
	resolved.CommandLine = strings.Join(strings.Fields(settings.CommandLine), " ")
	return resolved, nil
}

func (r *Registries) readConfig(ctx context.Context, q question, digest string) (settings config, _ error) {
	blob, err := r.Open(ctx, q.image, digest, q.login)
	if err != nil {
		return settings, err
	}
	defer blob.Close()
	content, err := io.ReadAll(io.LimitReader(blob, maxConfig))
	if err != nil {
		return settings, err
	} else if err := json.Unmarshal(content, &settings); err != nil {
		return settings, Badf("NotBootable", "the configuration of %s cannot be read: %v", q.image, err)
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
	watched := &watchedBlob{cancel: cancel, watchdog: time.AfterFunc(silence, func() { cancel(fmt.Errorf("the registry sent nothing for %s", silence)) })}
	layer, err := remote.Layer(reference.Context().Digest(digest), r.options(ctx, login)...)
	if err == nil {
		watched.blob, err = layer.Compressed()
	}
	if err != nil {
		cancel(nil)
		return nil, plain(err, "the layer "+digest)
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
	w.watchdog.Reset(silence)
	n, err := w.blob.Read(p)
	// The client has no type for this error.
	if err != nil && strings.HasPrefix(err.Error(), "error verifying") {
		err = Badf("CorruptLayer", "the registry's copy of a layer is damaged; push the image again: %v", err)
	}
	return n, err
}

func (w *watchedBlob) Close() error {
	w.watchdog.Stop()
	defer w.cancel(nil)
	return w.blob.Close()
}

// plain sorts a registry's errors, and drops what changes from try to try, such as signed addresses.
func plain(err error, what string) error {
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		switch refusal.StatusCode {
		case http.StatusNotFound:
			return Badf("ImageNotFound", "the registry does not have %s: push it, or correct spec.image", what)
		case http.StatusUnauthorized, http.StatusForbidden:
			return Badf("PullDenied", "the registry refuses access to %s: check the name, and give credentials in spec.imagePullSecrets", what)
		}
		return fmt.Errorf("the registry answered %d %s", refusal.StatusCode, http.StatusText(refusal.StatusCode))
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("cannot reach the registry: %w", network.Err)
	}
	return err
}
