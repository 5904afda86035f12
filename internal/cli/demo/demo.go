// Package demo runs a hub and two sites on loopback, each a real berth in a process of its own.
package demo

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/runtime/kube"
)

// Site is one member, which has a loopback address of its own.
type Site struct{ Name, GeoTag, Address string }

// Sites are the members that join the hub.
var Sites = []Site{
	{Name: "frankfurt", GeoTag: "eu", Address: "127.0.0.2"},
	{Name: "virginia", GeoTag: "us", Address: "127.0.0.3"},
}

// Demo is a running hub with its sites.
type Demo struct {
	Dir string
	// Page is the URL of the hub's page, with its token.
	Page string
	// Each site has these ports on its own address.
	DNSPort, WebPort string
	// Switch is the URL that takes requests to fail and heal a site's pods.
	Switch string

	ctx     context.Context
	stop    context.CancelCauseFunc
	running sync.WaitGroup
}

// Start returns once the sites have joined, and the manifests are in Dir.
func Start(ctx context.Context, progress func(step string)) (*Demo, error) {
	d := &Demo{}
	d.ctx, d.stop = context.WithCancelCause(ctx)
	if err := d.start(progress); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func (d *Demo) start(progress func(step string)) error {
	var err error
	d.Dir, err = os.MkdirTemp("", "berth-demo-")
	if err != nil {
		return err
	}
	d.DNSPort, err = freePort()
	if err != nil {
		return err
	}
	d.WebPort, err = freePort()
	if err != nil {
		return err
	}
	progress("starting a hub and two sites")
	if err := d.startBerths(); err != nil {
		return err
	}
	progress("joining the sites to the hub")
	if err := d.joinSites(); err != nil {
		return err
	}
	return writeManifests(d.Dir)
}

func (d *Demo) startBerths() error {
	var starting errgroup.Group
	starting.Go(func() error {
		var err error
		d.Page, err = d.up("hub", "--controllers=metal,fleet,placement")
		return err
	})
	for _, site := range Sites {
		args := []string{
			"--controllers=gslb",
			"--web-listen=127.0.0.1:0",
			"--geo-tag=" + site.GeoTag,
			"--dns-listen=" + site.Address + ":" + d.DNSPort,
			"--dns-zone=example.com:cloud.example.com:5",
		}
		for _, peer := range Sites {
			args = append(args, "--dns-peer", peer.GeoTag+"="+peer.Address+":"+d.DNSPort)
		}
		starting.Go(func() error {
			_, err := d.up(site.Name, args...)
			return err
		})
	}
	return starting.Wait()
}

// Kubeconfig is that of the hub or of a site.
func (d *Demo) Kubeconfig(name string) string { return filepath.Join(d.Dir, name, "kubeconfig") }

// Client reaches the hub or a site.
func (d *Demo) Client(name string) (client.Client, error) {
	config, err := clientcmd.BuildConfigFromFlags("", d.Kubeconfig(name))
	if err != nil {
		return nil, err
	}
	return kube.NewClient(kube.Configure(config))
}

// Wait returns why the demo has ended.
func (d *Demo) Wait() error {
	<-d.ctx.Done()
	return context.Cause(d.ctx)
}

// Close ends the processes, and deletes their data.
func (d *Demo) Close() {
	d.stop(nil)
	d.running.Wait()
	_ = os.RemoveAll(d.Dir)
}

func freePort() (string, error) {
	listener, err := net.Listen("tcp", Sites[0].Address+":0")
	if err != nil {
		return "", fmt.Errorf("the demo needs the loopback addresses %s and %s; on macOS, add each with sudo ifconfig lo0 alias ADDRESS: %w",
			Sites[0].Address, Sites[1].Address, err)
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return port, listener.Close()
}

// joinSites also serves the switch that fails and heals each site's pods.
func (d *Demo) joinSites() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	d.Switch = "http://" + listener.Addr().String()
	context.AfterFunc(d.ctx, func() { _ = listener.Close() })
	switches := http.NewServeMux()
	server := &http.Server{Handler: switches, ReadHeaderTimeout: time.Second}
	go func() { _ = server.Serve(listener) }()

	var joining errgroup.Group
	for _, site := range Sites {
		joining.Go(func() error { return d.joinSite(site, switches) })
	}
	return joining.Wait()
}

func (d *Demo) joinSite(site Site, switches *http.ServeMux) error {
	member, err := d.Client(site.Name)
	if err != nil {
		return err
	}
	pods := &simulatedPods{
		site:      site.Name,
		client:    member,
		address:   site.Address + ":" + d.WebPort,
		firstSeen: map[string]time.Time{},
	}
	switches.HandleFunc("PUT /fail/"+site.Name, func(http.ResponseWriter, *http.Request) { pods.failing.Store(true) })
	switches.HandleFunc("PUT /heal/"+site.Name, func(http.ResponseWriter, *http.Request) { pods.failing.Store(false) })
	d.running.Go(func() { pods.run(d.ctx) })

	err = d.berthAt(site.Name, "join", "--hub", d.Kubeconfig("hub"), "--name", site.Name, "--label", "address="+site.Address, "--lease=5s")
	if err != nil {
		return err
	}
	if err := d.background(io.Discard, "agent", "--kubeconfig", d.Kubeconfig(site.Name)); err != nil {
		return err
	}
	return d.Berth("accept", site.Name, "--timeout=2m")
}
