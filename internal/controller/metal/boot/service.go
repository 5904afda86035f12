// Package boot is the boot provider. In the leader it checks and fetches what each claim is to boot.
// In every replica it serves that to machines, with no state but the claims' and the layers on disk.
package boot

import (
	"context"
	"errors"
	"io"
	stdlog "log"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/boot/progress"
	"berth.dev/berth/internal/runtime/kube"
)

const (
	uuidIndex = "uuid"
	// drainTime lets downloads end when berth stops.
	drainTime = 2 * time.Second
)

// Service is the part that runs whether or not this process leads.
type Service struct {
	*Options

	// directory only finds a machine's objects. Whether it gets anything is decided on what the API server says now.
	directory cache.Cache
	live      client.Client
	ready     atomic.Bool
}

// NewService returns it ready to start.
func NewService(ctx context.Context, config *rest.Config, options *Options) (s *Service, err error) {
	s = &Service{Options: options}
	s.live, err = kube.NewClient(config)
	if err != nil {
		return nil, err
	}
	s.directory, err = cache.New(config, cache.Options{Scheme: kube.Scheme, DefaultTransform: trim})
	if err != nil {
		return nil, err
	}
	return s, s.directory.IndexField(ctx, &metalv1.Server{}, uuidIndex, func(server client.Object) []string {
		return []string{strings.ToLower(server.(*metalv1.Server).Spec.SystemUUID)}
	})
}

func trim(object any) (any, error) {
	switch o := object.(type) {
	case *metalv1.Server:
		return &metalv1.Server{
			ObjectMeta: metav1.ObjectMeta{Name: o.Name, ResourceVersion: o.ResourceVersion},
			Spec:       metalv1.ServerSpec{SystemUUID: o.Spec.SystemUUID, ServerClaimRef: o.Spec.ServerClaimRef},
		}, nil
	case *metalv1.ServerClaim:
		o.ManagedFields, o.Annotations, o.Status.Conditions = nil, nil, nil
	}
	return object, nil
}

// Ready reports whether machines can be found.
func (s *Service) Ready() bool { return s.ready.Load() }

// Start serves until the context ends.
func (s *Service) Start(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	claims, err := s.directory.GetInformer(ctx, &metalv1.ServerClaim{})
	if err != nil {
		return err
	}
	warm := func(claim any) { s.warm(ctx, claim.(*metalv1.ServerClaim)) }
	if _, err := claims.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: warm, UpdateFunc: func(_, claim any) { warm(claim) }}); err != nil {
		return err
	}
	group.Go(func() error { return s.directory.Start(ctx) })
	if s.TFTP != nil {
		group.Go(func() error { return serveTFTP(ctx, s.TFTP, s.Files) })
	}
	server := &http.Server{
		Handler: s.routes(), ReadTimeout: 30 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10, ErrorLog: stdlog.New(io.Discard, "", 0),
	}
	group.Go(func() error {
		if !s.directory.WaitForCacheSync(ctx) {
			return nil
		}
		s.ready.Store(true)
		if err := server.Serve(s.Listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	<-ctx.Done()
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTime)
	defer cancel()
	_ = server.Shutdown(grace)
	return errors.Join(server.Close(), group.Wait())
}

// warm has a replica that does not lead fetch the layers while the machine tests itself, since firmware does not wait long.
func (s *Service) warm(ctx context.Context, claim *metalv1.ServerClaim) {
	if boot := claim.Status.Boot; progress.IsOpen(claim, time.Now()) && !progress.Reached(boot, metalv1.StageScriptFetched) {
		go func() {
			needed, _ := neededLayers(claim, boot.Image)
			for _, layerType := range needed {
				if file, err := s.open(ctx, claim, boot.Image, layerType); err == nil {
					_ = file.Close()
				}
			}
		}()
	}
}
