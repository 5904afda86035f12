package demo

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/runtime/kube"
)

const (
	webDeployment = "storefront"
	startTime     = 2 * time.Second
)

// pods stands in for a site's nodes. A Deployment is ready a little after it changes, and the storefront's has a web server for as long as it exists.
type pods struct {
	site   string
	client client.Client
	// address is that of the web server.
	address string
	failing atomic.Bool

	// seen has when each generation of a Deployment was first found.
	seen   map[string]time.Time
	server *http.Server
	image  atomic.Pointer[string]
}

func (p *pods) run(ctx context.Context) {
	defer p.serve(false)
	for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		// What fails is tried again in a moment.
		_ = p.sync(ctx)
	}
}

func (p *pods) sync(ctx context.Context) error {
	var deployments appsv1.DeploymentList
	err := p.client.List(ctx, &deployments, client.InNamespace(metav1.NamespaceDefault))
	if err != nil {
		return err
	}
	isServing := false
	for _, d := range kube.Pointers(deployments.Items) {
		version := fmt.Sprint(d.UID, d.Generation)
		if p.seen[version].IsZero() {
			p.seen[version] = time.Now()
		}
		isStarted := time.Since(p.seen[version]) > startTime
		if d.Name == webDeployment {
			if isStarted {
				p.image.Store(&d.Spec.Template.Spec.Containers[0].Image)
			}
			// The old pods serve until the new ones do.
			isServing = (isStarted || d.Status.AvailableReplicas > 0) && !p.failing.Load()
		}
		if count := *d.Spec.Replicas; isStarted {
			err = errors.Join(err, kube.UpdateStatus(ctx, p.client, d, func() {
				d.Status = (appsv1.DeploymentStatus{ObservedGeneration: d.Generation, Replicas: count, UpdatedReplicas: count})
				if !p.failing.Load() {
					d.Status.ReadyReplicas, d.Status.AvailableReplicas = count, count
				}
			}))
		}
	}
	p.serve(isServing)
	return errors.Join(err, p.publish(ctx))
}

// serve starts or stops the web server. A stop cuts its connections, as that of a pod would.
func (p *pods) serve(wanted bool) {
	if !wanted && p.server != nil {
		_ = p.server.Close()
		p.server = nil
	} else if wanted && p.server == nil {
		listener, err := net.Listen("tcp", p.address)
		if err != nil {
			return
		}
		server := &http.Server{ReadHeaderTimeout: time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintln(w, *p.image.Load(), "in", p.site)
		})}
		p.server = server
		go func() { _ = server.Serve(listener) }()
	}
}

func (p *pods) publish(ctx context.Context) error {
	slice, err := kube.Find[discoveryv1.EndpointSlice](ctx, p.client, metav1.NamespaceDefault, webDeployment)
	// The API refuses a loopback address, and only readiness is read.
	endpoints := []discoveryv1.Endpoint{{Addresses: []string{"192.0.2.1"}, Conditions: discoveryv1.EndpointConditions{Ready: new(p.server != nil)}}}
	if slice != nil {
		return kube.Patch(ctx, p.client, slice, func() { slice.Endpoints = endpoints })
	} else if err != nil {
		return err
	}
	return p.client.Create(ctx, &discoveryv1.EndpointSlice{
		ObjectMeta:  metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: webDeployment, Labels: map[string]string{discoveryv1.LabelServiceName: webDeployment}},
		AddressType: discoveryv1.AddressType(corev1.IPv4Protocol), Endpoints: endpoints,
	})
}
