// Package pmm registers a member with Percona Monitoring and Management.
//
// pmm-admin takes MySQL's password only as an argument, which every user of the node could read.
// So it is given a placeholder, and reaches its server through a proxy on loopback that puts the password into the request.
package pmm

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"time"
)

const maxRequest = 1 << 20

// Login is what pmm-admin is not told.
type Login struct {
	// Server is the PMM server's host, with its port unless that is 443.
	Server, Token string
	// Password is that of the MySQL user.
	Password string
}

// Run runs a command of pmm-admin that takes --password.
func Run(ctx context.Context, login Login, command []string) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	placeholder := "placeholder-" + rand.Text()
	server := &http.Server{Handler: newProxy(login, placeholder), ReadHeaderTimeout: 10 * time.Second}
	defer server.Close()
	// Serve ends only with that Close.
	go func() { _ = server.Serve(listener) }()

	args := slices.Concat(command[1:], []string{"--password=" + placeholder, "--server-url=http://" + listener.Addr().String()})
	admin := exec.CommandContext(ctx, command[0], args...)
	admin.Stdout, admin.Stderr = os.Stdout, os.Stderr
	return admin.Run()
}

func newProxy(login Login, placeholder string) http.Handler {
	forward := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "https", Host: login.Server})
			r.Out.Header.Set("Authorization", "Bearer "+login.Token)
		},
		// A PMM server signs its own certificate, so the agent beside this does not check it either.
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
	}
	// A string always encodes.
	password, _ := json.Marshal(login.Password)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequest))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		body = bytes.ReplaceAll(body, []byte(`"`+placeholder+`"`), password)
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		forward.ServeHTTP(w, r)
	})
}
