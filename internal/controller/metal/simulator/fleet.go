package simulator

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
)

const loopback = "127.0.0.1"

// Served is a BMC on a loopback port, with the object that describes it to berth.
type Served struct {
	*BMC

	Object *metalv1.BMC
	URL    string
}

// Fleet describes several BMCs, which are named after Options.Name and share a BMCSecret of that name.
type Fleet struct {
	Options

	Count int
	// FirstPort is 0 for any free ports.
	FirstPort int
	PlainHTTP bool
	// QEMU is nil if the machines are only records.
	QEMU *QEMU
}

// Secret returns the object with the BMCs' credentials.
func (f Fleet) Secret() *metalv1.BMCSecret {
	return &metalv1.BMCSecret{
		TypeMeta:   metav1.TypeMeta{APIVersion: metalv1.GroupVersion.String(), Kind: "BMCSecret"},
		ObjectMeta: metav1.ObjectMeta{Name: f.Name},
		StringData: map[string]string{"username": f.Username, "password": f.Password},
	}
}

// Serve runs the BMCs until the context ends.
func (f Fleet) Serve(ctx context.Context) ([]Served, error) {
	protocol := metalv1.Protocol{Name: "Redfish", Scheme: "http"}
	var config *tls.Config
	if !f.PlainHTTP {
		chain, key, err := certutil.GenerateSelfSignedCertKeyWithOptions(certutil.SelfSignedCertKeyOptions{
			// Its key ends with the process, and its clients could not learn of another.
			Host: loopback, AlternateDNS: []string{"localhost"}, MaxAge: 100 * 365 * 24 * time.Hour,
		})
		if err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair(chain, key)
		if err != nil {
			return nil, err
		}
		config = &tls.Config{Certificates: []tls.Certificate{pair}}
		protocol.Scheme = "https"
		protocol.CABundle = string(chain)
	}
	served := make([]Served, f.Count)
	for i := range served {
		port := 0
		if f.FirstPort != 0 {
			port = f.FirstPort + i
		}
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(loopback, strconv.Itoa(port)))
		if err != nil {
			return nil, err
		}
		protocol.Port = int32(listener.Addr().(*net.TCPAddr).Port)
		if config != nil {
			listener = tls.NewListener(listener, config)
		}
		options := f.Options
		options.Name = fmt.Sprintf("%s-%d", f.Name, i)
		served[i] = Served{
			BMC:    New(options),
			Object: f.object(options.Name, protocol),
			URL:    protocol.Scheme + "://" + listener.Addr().String(),
		}
		if err := f.addGuests(ctx, served[i].BMC); err != nil {
			return nil, err
		}
		server := &http.Server{Handler: served[i].BMC, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
		context.AfterFunc(ctx, func() { _ = server.Close() })
		go func() { _ = server.Serve(listener) }()
	}
	return served, nil
}

// addGuests names each machine's folder as berth names its Server.
func (f Fleet) addGuests(ctx context.Context, b *BMC) (err error) {
	if f.QEMU == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range b.state.Machines {
		m := &b.state.Machines[i]
		uri := fmt.Sprintf("%s/%d", systemsURI, i+1)
		m.guest, err = f.QEMU.newGuest(ctx, fmt.Sprintf("%s-system-%d", b.options.Name, i), b.uuidOf(uri).String(), b.macOf(uri))
		if err != nil {
			return err
		}
		if m.Power == "On" {
			b.boot(m)
		}
	}
	return nil
}

func (f Fleet) object(name string, protocol metalv1.Protocol) *metalv1.BMC {
	return &metalv1.BMC{
		TypeMeta:   metav1.TypeMeta{APIVersion: metalv1.GroupVersion.String(), Kind: "BMC"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"berth.dev/simulated": "true"}},
		Spec: metalv1.BMCSpec{
			Access:       &metalv1.EndpointSpec{IP: loopback},
			BMCSecretRef: corev1.LocalObjectReference{Name: f.Name},
			Protocol:     protocol,
		},
	}
}
