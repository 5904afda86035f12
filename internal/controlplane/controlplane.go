// Package controlplane runs kube-apiserver and etcd inside berth's process.
//
// It takes minutes to compile and seconds to link, so only cmd/berth imports it,
// and test/integration tests it through the built binary.
package controlplane

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controlplane/auditlog"
	"berth.dev/berth/internal/controlplane/datadir"
	"berth.dev/berth/internal/controlplane/kubeconfigs"
	"berth.dev/berth/internal/controlplane/options"
	"berth.dev/berth/internal/runtime/kube"
)

const (
	startTimeout = 3 * time.Minute
	// gcPercent trades memory for time: the API server makes much garbage and keeps little.
	gcPercent    = 250
	pollInterval = 25 * time.Millisecond
)

// controlPlane is what the API server runs on.
type controlPlane struct {
	options     options.Options
	definitions func() ([]*apiextensionsv1.CustomResourceDefinition, error)

	store      *store
	quota      *diskQuota
	encryption encryption
	audit      *auditlog.Log

	certs    *certificates
	tokens   *tokenKeys
	clients  *clientChecks
	watches  *openWatches
	loopback *loopbackAuth
	client   client.Client
	// rotating is held for each step of a rotation, and guards needsPurge.
	rotating sync.Mutex
	// needsPurge is set while etcd's files may have a copy in the clear, or under an earlier key.
	needsPurge bool
	// needsSnapshot has the schedule save one before its next time.
	needsSnapshot atomic.Bool
}

// Run serves the API, and calls use once every kind is served, with credentials
// that have every right and are for this process alone. It stops when use returns.
func Run(ctx context.Context, o options.Options, use func(context.Context, *rest.Config) error) (err error) {
	defer func() {
		if datadir.IsNoSpace(err) {
			err = o.Dir.Full()
		}
	}()
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	// These are read on the core that the API server's start leaves idle.
	definitions := sync.OnceValues(readDefinitions)
	go func() { _, _ = definitions() }()

	p := &controlPlane{options: o, definitions: definitions, audit: auditlog.New(o.Dir.Logs())}
	p.quota, err = openDiskQuota(o.Dir)
	if err != nil {
		return err
	}
	if err := p.setUpCredentials(ctx); err != nil {
		return err
	}
	exportSnapshotAge(o.Dir)
	p.store, err = startStore(ctx, o.Dir.Store(), o.Log)
	if err != nil {
		return err
	}
	defer p.store.stop()
	p.quota.store = p.store

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	return p.store.runUnlessBroken(func() error {
		var background sync.WaitGroup
		defer background.Wait()
		defer stop()
		maintainer := newMaintenance(p.quota, o.Out)
		if p.store.isAlarmed() {
			// The API server cannot start without writing.
			maintainer.step(ctx)
		}
		background.Go(func() { maintainer.run(ctx) })
		background.Go(func() { p.certs.runRenewal(ctx) })
		if err := p.finishReencryption(ctx); err != nil {
			return err
		}
		return p.serve(ctx, use)
	})
}

func (p *controlPlane) setUpCredentials(ctx context.Context) error {
	hosts := slices.Clone(p.options.Hosts)
	if hosts[0] == "" || net.ParseIP(hosts[0]).IsUnspecified() {
		hosts[0] = "127.0.0.1"
	}
	port := p.options.Listener.Addr().(*net.TCPAddr).Port
	address := url.URL{Scheme: "https", Host: net.JoinHostPort(hosts[0], strconv.Itoa(port))}
	keys, err := upgradeDataDir(ctx, p.options)
	if err != nil {
		return err
	}
	p.encryption.use(keys.EncryptionKeys)
	p.certs, err = issueCertificates(p.options.Dir, keys, address.String(), hosts)
	if err != nil {
		return err
	}
	p.tokens, p.clients = &tokenKeys{certs: p.certs}, &clientChecks{certs: p.certs}
	p.clients.agents, err = kubeconfigs.OpenAgents(keys.Path(agentsFile))
	if err != nil {
		return err
	}
	p.loopback, err = newLoopbackAuth(address.String())
	if err != nil {
		return err
	}
	p.client, err = kube.NewClient(p.loopback.config)
	return err
}

func (p *controlPlane) serve(ctx context.Context, use func(context.Context, *rest.Config) error) error {
	admin := p.loopback.config
	// The API server outlives ctx, so that controllers can finish their writes.
	serverCtx, stopServer := context.WithCancel(context.WithoutCancel(ctx))
	defer stopServer()
	serve, err := p.newAPIServer(serverCtx)
	if err != nil {
		return fmt.Errorf("set up the API server: %w", err)
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		fail(errors.Join(errors.New("the API server stopped"), serve(serverCtx)))
	}()
	go func() {
		<-p.store.etcd.Server.StopNotify()
		fail(errors.New("etcd stopped"))
	}()
	go p.watches.run(ctx)

	slow := time.AfterFunc(startTimeout, func() { fail(fmt.Errorf("the API server was not ready after %s", startTimeout)) })
	defer slow.Stop()
	var installErr error
	var installing sync.WaitGroup
	installing.Go(func() { installErr = installCRDs(ctx, admin, p.definitions) })
	if err := awaitAPIServer(ctx, admin); err != nil {
		// Stopping an API server that is still starting makes it end the process.
		return context.Cause(ctx)
	}
	installing.Wait()
	err = installErr
	if err == nil {
		err = startBuiltins(ctx, admin, p.certs)
	}
	if err == nil && slow.Stop() {
		go p.runRotation(ctx)
		go p.runSnapshotSchedule(ctx)
		err = use(ctx, admin)
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	fail(nil)
	stopServer()
	<-stopped
	return err
}

func withProtobuf(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.ContentType = runtime.ContentTypeProtobuf
	return config
}

func awaitAPIServer(ctx context.Context, config *rest.Config) error {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	return pollUntil(ctx, func() bool {
		if client.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error() != nil {
			return false
		}
		_, err := client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceDefault, metav1.GetOptions{})
		return err == nil
	})
}

func pollUntil(ctx context.Context, done func() bool) error {
	return wait.PollUntilContextCancel(ctx, pollInterval, true, func(context.Context) (bool, error) { return done(), nil })
}
