package web

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"net/http"
	"strconv"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"berth.dev/berth/internal/runtime/digest"
	"berth.dev/berth/internal/runtime/report"
)

//go:embed page
var files embed.FS

// contentSecurityPolicy lets the page load nothing but its own files, and lets no text become markup.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// Source has what the page shows.
type Source interface {
	// Tables returns the same view for as long as it has read nothing new.
	Tables(context.Context) (report.Report, *report.View, error)
	Explain(context.Context, report.Ref) (Explanation, error)
}

// Explanation leads from an object to the root of its wait.
type Explanation struct {
	Chain  []report.Subject `json:"chain"`
	Detail string           `json:"detail"`
}

// page serves the routes under /api.
type page struct {
	source Source

	mu sync.Mutex
	// content is the encoded overview of lastView, and etag is its digest.
	lastView *report.View
	content  []byte
	etag     string
}

func newPageHandler(source Source, guard Guard) http.Handler {
	p := &page{source: source}
	// This cannot fail, because the folder is embedded.
	assets, _ := fs.Sub(files, "page")
	routes := http.NewServeMux()
	routes.Handle("GET /", http.FileServerFS(assets))
	routes.HandleFunc("GET /api/overview", p.serveOverview)
	routes.HandleFunc("GET /api/explain", p.serveExplanation)
	if guard.Links != nil {
		routes.HandleFunc("POST /sign-in", guard.Links.serveSignIn)
	}
	return guard.requireKnownHost(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentSecurityPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-store")
		if strings.HasPrefix(r.URL.Path, "/api/") && !guard.hasToken(r) {
			http.Error(w, "sign in with a link from berth page", http.StatusUnauthorized)
			return
		}
		routes.ServeHTTP(w, r)
	}))
}

// currentOverview encodes the overview again only if the source has read anew.
func (p *page) currentOverview(ctx context.Context) (content []byte, etag string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	tables, view, err := p.source.Tables(ctx)
	if err != nil {
		return nil, "", err
	}
	if view != p.lastView {
		content, err := encodeOverview(tables, view)
		if err != nil {
			return nil, "", err
		}
		p.lastView = view
		p.content = content
		p.etag = strconv.Quote(digest.Short(content, 12))
	}
	return p.content, p.etag, nil
}

func (p *page) serveOverview(w http.ResponseWriter, r *http.Request) {
	content, etag, err := p.currentOverview(r.Context())
	if apierrors.IsUnauthorized(err) {
		err = errors.New("the hub no longer takes your kubeconfig: get a new one, and run berth page again")
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("ETag", etag)
	if r.Header.Get("If-None-Match") == etag {
		w.WriteHeader(http.StatusNotModified)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(content)
}

func (p *page) serveExplanation(w http.ResponseWriter, r *http.Request) {
	ref := report.Ref{Kind: r.FormValue("kind"), Namespace: r.FormValue("namespace"), Name: r.FormValue("name")}
	explanation, err := p.source.Explain(r.Context(), ref)
	switch {
	case apierrors.IsNotFound(err):
		http.Error(w, "berth has no "+ref.String(), http.StatusNotFound)
	case apierrors.IsForbidden(err):
		http.Error(w, "you may not read "+ref.String(), http.StatusForbidden)
	case err != nil:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	default:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(explanation)
	}
}
