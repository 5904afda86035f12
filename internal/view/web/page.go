package web

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"berth.dev/berth/internal/runtime/report"
)

//go:embed page
var files embed.FS

// policy lets the page load nothing but its own files, and lets no text become markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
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

// Guard says who may see the page.
type Guard struct {
	Token string
	// Hosts are the names, beside localhost, under which it may be asked for.
	Hosts []string
}

// knowsHost keeps out a site whose name has been pointed at this address. No site can do that with an address as its name.
func (g Guard) knowsHost(header string) bool {
	host, _, err := net.SplitHostPort(header)
	if err != nil {
		host = strings.Trim(header, "[]")
	}
	isNamed := func(name string) bool { return strings.EqualFold(name, host) }
	return net.ParseIP(host) != nil || isNamed("localhost") || slices.ContainsFunc(g.Hosts, isNamed)
}

func (g Guard) forKnownHosts(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if g.knowsHost(r.Host) {
			next.ServeHTTP(w, r)
		} else {
			http.Error(w, "berth does not know this host name: give it with --web-host", http.StatusMisdirectedRequest)
		}
	})
}

type page struct {
	source Source

	mu sync.Mutex
	// content is the JSON of view, and tag its digest.
	view    *report.View
	content []byte
	tag     string
}

func pageHandler(source Source, guard Guard) http.Handler {
	p, routes := &page{source: source}, http.NewServeMux()
	own, _ := fs.Sub(files, "page") // The folder is embedded.
	routes.Handle("GET /", http.FileServerFS(own))
	routes.HandleFunc("GET /api/overview", p.overview)
	routes.HandleFunc("GET /api/explain", p.explain)
	return guard.forKnownHosts(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for key, value := range map[string]string{"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer", "Cache-Control": "no-store"} {
			w.Header().Set(key, value)
		}
		if strings.HasPrefix(r.URL.Path, "/api/") && subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+guard.Token)) != 1 {
			http.Error(w, "this needs the token that berth has printed at its start", http.StatusUnauthorized)
			return
		}
		routes.ServeHTTP(w, r)
	}))
}

// table has a row as namespace, name, state, message and the facts, since there may be tens of thousands.
type table struct {
	Title string     `json:"title"`
	Kind  string     `json:"kind"`
	Facts []string   `json:"facts"`
	Rows  [][]string `json:"rows"`
}

type overview struct {
	report.View

	Tables []table `json:"tables"`
}

func (p *page) encode(ctx context.Context) (content []byte, tag string, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	tables, view, err := p.source.Tables(ctx)
	if err != nil || view == p.view {
		return p.content, p.tag, err
	}
	o := overview{View: *view}
	o.Hosts = view.DistinctHosts()
	o.Placements = slices.SortedFunc(slices.Values(view.Placements), func(a, b report.Choice) int { return a.Compare(b.Ref) })
	o.Databases = slices.SortedFunc(slices.Values(view.Databases), func(a, b report.Database) int { return a.Compare(b.Ref) })
	for _, t := range tables {
		shown := table{Title: t.Title, Kind: t.Kind, Facts: t.Facts}
		for _, row := range t.Sorted() {
			shown.Rows = append(shown.Rows, append([]string{row.Namespace, row.Name, string(row.State), row.Message}, row.Facts...))
		}
		if len(shown.Rows) > 0 {
			o.Tables = append(o.Tables, shown)
		}
	}
	content, err = json.Marshal(o)
	if err != nil {
		return nil, "", err
	}
	p.view, p.content, p.tag = view, content, fmt.Sprintf(`"%.12x"`, sha256.Sum256(content))
	return p.content, p.tag, nil
}

func (p *page) overview(w http.ResponseWriter, r *http.Request) {
	content, tag, err := p.encode(r.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("ETag", tag)
	if r.Header.Get("If-None-Match") == tag {
		w.WriteHeader(http.StatusNotModified)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(content)
}

func (p *page) explain(w http.ResponseWriter, r *http.Request) {
	ref := report.Ref{Kind: r.FormValue("kind"), Namespace: r.FormValue("namespace"), Name: r.FormValue("name")}
	switch explanation, err := p.source.Explain(r.Context(), ref); {
	case apierrors.IsNotFound(err):
		http.Error(w, "berth has no "+ref.String(), http.StatusNotFound)
	case err != nil:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	default:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(explanation)
	}
}
