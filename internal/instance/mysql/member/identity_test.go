package member

import (
	"crypto/tls"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestEachSideRefusesAnotherControlKey(t *testing.T) {
	for name, c := range map[string]struct {
		client Key
		edit   func(client, server *tls.Config)
		want   bool
	}{
		"the same key":      {"ours", func(_, _ *tls.Config) {}, true},
		"the server checks": {"theirs", func(client, _ *tls.Config) { client.VerifyConnection = nil }, false},
		"the client checks": {"theirs", func(_, server *tls.Config) { server.VerifyConnection = nil }, false},
	} {
		clientConfig, clientErr := c.client.TLS()
		serverConfig, serverErr := Key("ours").TLS()
		if err := errors.Join(clientErr, serverErr); err != nil {
			t.Fatal(err)
		}
		c.edit(clientConfig, serverConfig)
		server := httptest.NewUnstartedServer(http.NotFoundHandler())
		server.TLS = serverConfig
		server.StartTLS()
		client := &http.Client{Transport: &http.Transport{TLSClientConfig: clientConfig}}
		response, err := client.Get(server.URL)
		if err == nil {
			_ = response.Body.Close()
		}
		server.Close()
		if (err == nil) != c.want {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAnEmptyControlKeyIsRefused(t *testing.T) {
	if _, err := Key("").TLS(); err == nil {
		t.Error("it is taken")
	}
}
