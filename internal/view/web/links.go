package web

import (
	"crypto/rand"
	"crypto/subtle"
	"io"
	"net/http"
	"sync"
)

const maxCodeSize = 100

// Links signs browsers in with codes that each work once, so that a link in a terminal's or a browser's history opens nothing.
type Links struct {
	// token is what a code is exchanged for. It is never shown.
	token    string
	announce func(code string)

	mu   sync.Mutex
	code string
}

// NewLinks announces the first code at once, and another whenever one has been used.
func NewLinks(announce func(code string)) *Links {
	l := &Links{token: rand.Text(), announce: announce, code: rand.Text()}
	announce(l.code)
	return l
}

func (l *Links) serveSignIn(w http.ResponseWriter, r *http.Request) {
	code, _ := io.ReadAll(io.LimitReader(r.Body, maxCodeSize))
	l.mu.Lock()
	defer l.mu.Unlock()
	if subtle.ConstantTimeCompare(code, []byte(l.code)) != 1 {
		http.Error(w, "this link has been used: open the last one that berth page has printed", http.StatusUnauthorized)
		return
	}
	l.code = rand.Text()
	l.announce(l.code)
	_, _ = io.WriteString(w, l.token)
}
