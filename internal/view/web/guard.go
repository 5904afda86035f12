package web

import (
	"crypto/subtle"
	"net"
	"net/http"
	"slices"
	"strings"
)

// Guard says who may see the page.
type Guard struct {
	// Token is given in the page's address. It is empty if there is none, and then only Links can sign a browser in.
	Token string
	// Links may be nil.
	Links *Links
	// Hosts are the names, beside localhost, under which the page may be opened.
	Hosts []string
}

// requireKnownHost protects against DNS rebinding, in which another site points its own name at this address.
func (g Guard) requireKnownHost(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !g.isKnownHost(r.Host) {
			http.Error(w, "berth does not know this host name: give it with --web-host", http.StatusMisdirectedRequest)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// isKnownHost accepts every IP address, because only a name can be rebound.
func (g Guard) isKnownHost(header string) bool {
	host, _, err := net.SplitHostPort(header)
	if err != nil {
		host = strings.Trim(header, "[]")
	}
	isHost := func(name string) bool { return strings.EqualFold(name, host) }
	return net.ParseIP(host) != nil || isHost("localhost") || slices.ContainsFunc(g.Hosts, isHost)
}

func (g Guard) hasToken(r *http.Request) bool {
	token := g.Token
	if g.Links != nil {
		token = g.Links.token
	}
	return token != "" && subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) == 1
}
