// Package boot is the half of berth's boot provider that runs in every replica. It serves machines their iPXE scripts, images and
// secrets, with no state but the claims' status and the layers on disk. Package bootconfiguration is the half in the leader.
package boot

import (
	"context"
	"errors"
	"io"
	stdlog "log"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/boot/payload"
	"berth.dev/berth/internal/controller/metal/boot/progress"
	"berth.dev/berth/internal/controller/metal/index"
	"berth.dev/berth/internal/runtime/kube"
)

// shutdownTimeout lets downloads end when berth stops.
const shutdownTimeout = 2 * time.Second

// Service serves machines, whether or not this process leads.
type Service struct {
	*Options

	Payloads *payload.Loader

	// cache only finds a machine's objects. Whether it gets anything is decided on what the API server says now.
	cache cache.Cache
	live  client.Client
	clock clock.PassiveClock
	ready atomic.Bool
}

// NewService returns it ready to start.
func NewService(ctx context.Context, config *rest.Config, options *Options) (*Service, error) {
	live, err := kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	cached, err := cache.New(config, cache.Options{Scheme: kube.Scheme, DefaultTransform: trim})
	if err != nil {
		return nil, err
	}
	err = cached.IndexField(ctx, &metalv1.Server{}, index.ByUUID, func(server client.Object) []string {
		return []string{index.UUID(server.(*metalv1.Server))}
	})
	if err != nil {
		return nil, err
	}
	return &Service{
		Options:  options,
		Payloads: &payload.Loader{Secrets: live, Registries: options.Registries, Cache: options.Cache},
		cache:    cached,
		live:     live,
		clock:    clock.RealClock{},
	}, nil
}

// trim leaves out of the cache what the service does not read.
func trim(object any) (any, error) {
	switch o := object.(type) {
	case *metalv1.Server:
		return &metalv1.Server{
			ObjectMeta: metav1.ObjectMeta{Name: o.Name, ResourceVersion: o.ResourceVersion},
			Spec:       metalv1.ServerSpec{SystemUUID: o.Spec.SystemUUID, ServerClaimRef: o.Spec.ServerClaimRef},
		}, nil
	case *metalv1.ServerClaim:
		o.ManagedFields = nil
		o.Annotations = nil
		o.Status.Conditions = nil
	}
	return object, nil
}

// Ready reports whether machines can be found.
func (s *Service) Ready() bool { return s.ready.Load() }

// Start serves until the context ends.
func (s *Service) Start(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	claims, err := s.cache.GetInformer(ctx, &metalv1.ServerClaim{})
	if err != nil {
		return err
	}
	_, err = claims.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(claim any) { s.prefetch(ctx, claim.(*metalv1.ServerClaim)) },
		UpdateFunc: func(_, claim any) { s.prefetch(ctx, claim.(*metalv1.ServerClaim)) },
	})
	if err != nil {
		return err
	}
	group.Go(func() error { return kube.RunCache(ctx, s.cache) })
	if s.TFTP != nil {
		group.Go(func() error { return serveTFTP(ctx, s.TFTP, s.Files) })
	}
	server := &http.Server{
		Handler:        s.routes(),
		ReadTimeout:    30 * time.Second,
		IdleTimeout:    time.Minute,
		MaxHeaderBytes: 16 << 10,
		ErrorLog:       stdlog.New(io.Discard, "", 0),
	}
	group.Go(func() error {
		if !s.cache.WaitForCacheSync(ctx) {
			return nil
		}
		s.ready.Store(true)
		if err := server.Serve(s.Listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	<-ctx.Done()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer cancel()
	_ = server.Shutdown(grace)
	return errors.Join(server.Close(), group.Wait())
}

// prefetch has a replica that does not lead fetch the layers while the machine tests itself, since firmware does not wait long.
func (s *Service) prefetch(ctx context.Context, claim *metalv1.ServerClaim) {
	boot := claim.Status.Boot
	if !progress.IsOpen(claim, s.clock.Now()) || progress.Reached(boot, metalv1.StageScriptFetched) {
		return
	}
	go func() {
		// Errors are left to the machine's own requests, which meet them again.
		needed, _ := payload.NeededLayers(claim, boot.Image)
		for _, layerType := range needed {
			if file, err := s.Payloads.Open(ctx, claim, boot.Image, layerType); err == nil {
				_ = file.Close()
			}
		}
	}()
}
