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
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/runtime/kube"
)

const (
	webDeployment = "storefront"
	podStartDelay = 2 * time.Second
)

// simulatedPods stands in for a site's nodes. A Deployment becomes ready a little after it changes,
// and the storefront's has a web server for as long as it exists.
type simulatedPods struct {
	site   string
	client client.Client
	// address is that of the web server.
	address string
	failing atomic.Bool

	// firstSeen has when each generation of a Deployment was first found.
	firstSeen map[string]time.Time
	server    *http.Server
	image     atomic.Pointer[string]
}

func (p *simulatedPods) run(ctx context.Context) {
	defer p.stopServer()
	// What fails is tried again in the next round.
	wait.UntilWithContext(ctx, func(ctx context.Context) { _ = p.sync(ctx) }, 200*time.Millisecond)
}

func (p *simulatedPods) sync(ctx context.Context) error {
	var deployments appsv1.DeploymentList
	if err := p.client.List(ctx, &deployments, client.InNamespace(metav1.NamespaceDefault)); err != nil {
		return err
	}
	var errs []error
	isServing := false
	for _, deployment := range kube.Pointers(deployments.Items) {
		isStarted := p.hasStarted(deployment)
		if deployment.Name == webDeployment {
			if isStarted {
				p.image.Store(&deployment.Spec.Template.Spec.Containers[0].Image)
			}
			// The old pods serve until the new ones do.
			isServing = (isStarted || deployment.Status.AvailableReplicas > 0) && !p.failing.Load()
		}
		if isStarted {
			errs = append(errs, p.updateStatus(ctx, deployment))
		}
	}
	if isServing {
		errs = append(errs, p.startServer())
	} else {
		p.stopServer()
	}
	errs = append(errs, p.publishEndpoints(ctx))
	return errors.Join(errs...)
}

// hasStarted reports whether the Deployment's current generation has been there for podStartDelay.
func (p *simulatedPods) hasStarted(deployment *appsv1.Deployment) bool {
	version := fmt.Sprint(deployment.UID, deployment.Generation)
	if p.firstSeen[version].IsZero() {
		p.firstSeen[version] = time.Now()
	}
	return time.Since(p.firstSeen[version]) > podStartDelay
}

func (p *simulatedPods) updateStatus(ctx context.Context, deployment *appsv1.Deployment) error {
	replicas := *deployment.Spec.Replicas
	ready := replicas
	if p.failing.Load() {
		ready = 0
	}
	return kube.UpdateStatus(ctx, p.client, deployment, func() {
		deployment.Status = appsv1.DeploymentStatus{
			ObservedGeneration: deployment.Generation,
			Replicas:           replicas,
			UpdatedReplicas:    replicas,
			ReadyReplicas:      ready,
			AvailableReplicas:  ready,
		}
	})
}

func (p *simulatedPods) startServer() error {
	if p.server != nil {
		return nil
	}
	listener, err := net.Listen("tcp", p.address)
	if err != nil {
		return err
	}
	answer := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, *p.image.Load(), "in", p.site) }
	server := &http.Server{Handler: http.HandlerFunc(answer), ReadHeaderTimeout: time.Second}
	p.server = server
	go func() { _ = server.Serve(listener) }()
	return nil
}

// stopServer cuts the server's connections, as the end of a pod would.
func (p *simulatedPods) stopServer() {
	if p.server != nil {
		_ = p.server.Close()
		p.server = nil
	}
}

func (p *simulatedPods) publishEndpoints(ctx context.Context) error {
	endpoints := []discoveryv1.Endpoint{{
		// The API refuses a loopback address, and only readiness is read.
		Addresses:  []string{"192.0.2.1"},
		Conditions: discoveryv1.EndpointConditions{Ready: new(p.server != nil)},
	}}
	slice, err := kube.Find[discoveryv1.EndpointSlice](ctx, p.client, metav1.NamespaceDefault, webDeployment)
	if err != nil {
		return err
	}
	if slice != nil {
		return kube.Patch(ctx, p.client, slice, func() { slice.Endpoints = endpoints })
	}
	return p.client.Create(ctx, &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: metav1.NamespaceDefault,
			Name:      webDeployment,
			Labels:    map[string]string{discoveryv1.LabelServiceName: webDeployment},
		},
		AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints:   endpoints,
	})
}
