package redfish

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"
)

// transport ties gofish's requests to the present call, and to the one BMC.
type transport struct {
	*http.Transport

	host string
	ctx  context.Context
}

func newTransport(access Access) (*transport, error) {
	address, err := url.Parse(access.URL)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{ServerName: access.ServerName, InsecureSkipVerify: access.Insecure}
	if access.CABundle != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(access.CABundle)) {
			return nil, errors.New("protocol.caBundle holds no PEM certificate")
		}
	}
	return &transport{Transport: &http.Transport{TLSClientConfig: config, IdleConnTimeout: 10 * time.Second}, host: address.Host}, nil
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Host != t.host {
		return nil, fmt.Errorf("the BMC pointed to another host, %s, which gets no credentials", request.URL.Host)
	}
	ctx, cancel := context.WithCancel(request.Context())
	context.AfterFunc(t.ctx, cancel)
	request = request.WithContext(ctx)
	request.Close = false
	response, err := t.Transport.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxResponse)
	}
	return response, err
}
