package integration

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"

	"k8s.io/client-go/rest"

	"berth.dev/berth/test/harness"
)

// hubProxy passes requests on to the hub, as its administrator. The bodies that it sees are not compressed.
func (f *fixture) hubProxy() *httputil.ReverseProxy {
	target, urlErr := url.Parse(f.Hub.Config.Host)
	transport, err := rest.TransportFor(f.Hub.Config)
	f.Must(urlErr, err)
	return &httputil.ReverseProxy{Transport: transport, FlushInterval: -1, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Header.Del("Accept-Encoding")
	}}
}

// serveAsHub returns a kubeconfig that leads to the handler.
func (f *fixture) serveAsHub(handler http.Handler) string {
	server := httptest.NewServer(handler)
	f.Cleanup(server.Close)
	return harness.WriteFile(f.T, "kubeconfig", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: hub,
  contexts: [{name: hub, context: {cluster: hub}}], clusters: [{name: hub, cluster: {server: %q}}]}`, server.URL))
}
