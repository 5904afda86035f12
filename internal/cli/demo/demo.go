// Package demo runs a hub and two sites on loopback, each a real berth in a process of its own.
package demo

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/runtime/kube"
)

// Site is one member, which has a loopback address of its own.
type Site struct{ Name, GeoTag, Address string }

// Sites are the demo's.
var Sites = []Site{{"frankfurt", "eu", "127.0.0.2"}, {"virginia", "us", "127.0.0.3"}}

// Demo is one that runs.
type Demo struct {
	Dir string
	// Page is the hub's, with its token.
	Page string
	// Each site has these ports on its own address. Switch takes requests to fail and heal them.
	DNSPort, WebPort, Switch string

	ctx     context.Context
	stop    context.CancelCauseFunc
	running sync.WaitGroup
}

// Start returns once the sites have joined, and the manifests are in Dir.
func Start(ctx context.Context, progress func(step string)) (*Demo, error) {
	d := &Demo{}
	d.ctx, d.stop = context.WithCancelCause(ctx)
	err := d.start(progress)
	if err != nil {
		d.Close()
	}
	return d, err
}

func (d *Demo) start(progress func(step string)) (err error) {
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
	var starting errgroup.Group
	starting.Go(func() (err error) {
		d.Page, err = d.up("hub", "--controllers=metal,fleet,placement")
		return err
	})
	for _, site := range Sites {
		args := []string{"--controllers=gslb", "--web-listen=127.0.0.1:0", "--geo-tag", site.GeoTag, "--dns-listen", site.Address + ":" + d.DNSPort, "--dns-zone=example.com:cloud.example.com:5"}
		for _, peer := range Sites {
			args = append(args, "--dns-peer", peer.GeoTag+"="+peer.Address+":"+d.DNSPort)
		}
		starting.Go(func() error { _, err := d.up(site.Name, args...); return err })
	}
	if err := starting.Wait(); err != nil {
		return err
	}
	progress("joining the sites to the hub")
	if err := d.join(); err != nil {
		return err
	}
	for name, content := range map[string]string{"shop.yaml": shopAt("1"), "shop-v2.yaml": shopAt("2"), "claim.yaml": claim} {
		if err := os.WriteFile(filepath.Join(d.Dir, name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	return nil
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
		return "", fmt.Errorf("the demo needs the loopback addresses %s and %s; on macOS, add each with sudo ifconfig lo0 alias ADDRESS: %w", Sites[0].Address, Sites[1].Address, err)
	}
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return port, listener.Close()
}

func (d *Demo) command(args ...string) *exec.Cmd {
	// If this fails, so does the start, with its cause.
	self, _ := os.Executable()
	cmd := exec.CommandContext(d.ctx, self, args...)
	// Settings that are meant for a real site must not lead a demo's to its parent zone.
	cmd.Env, cmd.SysProcAttr = []string{"HOME=" + d.Dir, "GOGC=100"}, ownGroup()
	return cmd
}

// background runs berth until the demo ends, and ends the demo if that stops by itself.
func (d *Demo) background(out io.Writer, args ...string) error {
	var complaint bytes.Buffer
	cmd := d.command(args...)
	cmd.Stdout, cmd.Stderr = out, &complaint
	if err := cmd.Start(); err != nil {
		return err
	}
	d.running.Go(func() {
		err := cmd.Wait()
		d.stop(fmt.Errorf("berth %s has ended (%w): %.1000s", args[0], err, &complaint))
	})
	return nil
}

// up returns the address of that berth's page.
func (d *Demo) up(name string, args ...string) (page string, _ error) {
	lines, out := io.Pipe()
	context.AfterFunc(d.ctx, func() { _ = out.Close() })
	if err := d.background(out, append([]string{"up", "--data-dir", filepath.Join(d.Dir, name), "--listen=127.0.0.1:0"}, args...)...); err != nil {
		return "", err
	}
	for scanner := bufio.NewScanner(lines); scanner.Scan(); {
		if fields := strings.Fields(scanner.Text()); len(fields) == 2 && fields[0] == "page" {
			go func() { _, _ = io.Copy(io.Discard, lines) }()
			return fields[1], nil
		}
	}
	return "", context.Cause(d.ctx)
}

// Berth runs a command against the hub.
func (d *Demo) Berth(args ...string) error { return d.berthAt("hub", args...) }

func (d *Demo) berthAt(name string, args ...string) error {
	if output, err := d.command(append(args, "--kubeconfig", d.Kubeconfig(name))...).CombinedOutput(); err != nil {
		return fmt.Errorf("berth %s: %w: %s", args[0], err, output)
	}
	return nil
}

func (d *Demo) join() error {
	switches := http.NewServeMux()
	var joining errgroup.Group
	for _, site := range Sites {
		p := &pods{site: site.Name, address: site.Address + ":" + d.WebPort, seen: map[string]time.Time{}}
		for word, failing := range map[string]bool{"fail": true, "heal": false} {
			switches.HandleFunc("PUT /"+word+"/"+site.Name, func(http.ResponseWriter, *http.Request) { p.failing.Store(failing) })
		}
		joining.Go(func() (err error) {
			p.client, err = d.Client(site.Name)
			if err != nil {
				return err
			}
			d.running.Go(func() { p.run(d.ctx) })
			if err := d.berthAt(site.Name, "join", "--hub", d.Kubeconfig("hub"), "--name", site.Name, "--label", "address="+site.Address, "--lease=5s"); err != nil {
				return err
			}
			if err := d.background(io.Discard, "agent", "--kubeconfig", d.Kubeconfig(site.Name)); err != nil {
				return err
			}
			return d.Berth("accept", site.Name, "--timeout=2m")
		})
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err == nil {
		d.Switch = "http://" + listener.Addr().String()
		context.AfterFunc(d.ctx, func() { _ = listener.Close() })
		go func() { _ = (&http.Server{Handler: switches, ReadHeaderTimeout: time.Second}).Serve(listener) }()
	}
	return errors.Join(err, joining.Wait())
}
