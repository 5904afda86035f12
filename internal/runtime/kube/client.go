// Package kube is how berth talks to an API server: its clients, its guarded writes, and the objects that it owns.
package kube

import (
	"context"
	"net/http"
	"net/url"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1alpha1 "open-cluster-management.io/api/cluster/v1alpha1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	workv1 "open-cluster-management.io/api/work/v1"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	externaldnsv1 "berth.dev/berth/api/externaldns/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	legacyv1 "berth.dev/berth/api/k8gblegacy/v1beta1"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	multiclusterv1 "berth.dev/berth/api/multicluster/v1alpha1"
	ohmyglbv1 "berth.dev/berth/api/ohmyglb/v1beta1"
	perconav1 "berth.dev/berth/api/percona/v1"
	rabbitmqv1alpha1 "berth.dev/berth/api/rabbitmq/v1alpha1"
	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	bindingv1 "berth.dev/berth/api/servicebinding/v1"
	"berth.dev/berth/internal/version"
)

// FieldOwner is the manager that the controllers' writes are recorded under.
const FieldOwner = "berth"

// Scheme knows every kind that berth reads or writes.
var Scheme = newScheme()

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(
		clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme,
		metalv1.AddToScheme,
		clusterv1.Install, clusterv1alpha1.Install, clusterv1beta1.Install, clusterv1beta2.Install,
		workv1.Install, workv1alpha1.Install, multiclusterv1.AddToScheme,
		k8gbv1.AddToScheme, legacyv1.AddToScheme, ohmyglbv1.AddToScheme, externaldnsv1.AddToScheme,
		perconav1.AddToScheme,
		rabbitmqv1.AddToScheme, rabbitmqv1alpha1.AddToScheme,
		bindingv1.AddToScheme, berthv1.AddToScheme,
	)
	utilruntime.Must(builder.AddToScheme(scheme))
	return scheme
}

// Configure names berth as the user agent, and lifts the client's own rate limit, which the API server's fair queuing makes needless.
func Configure(config *rest.Config) *rest.Config {
	config.QPS = -1
	config.DisableCompression = true
	config.UserAgent = FieldOwner + "/" + version.Get().Berth
	config.WarningHandler = rest.NoWarnings{}
	return config
}

// NoProxy is a rest.Config's Proxy that ignores the environment.
func NoProxy(*http.Request) (*url.URL, error) { return nil, nil }

// NewClient returns a client that reads from the API server, not from a cache.
func NewClient(config *rest.Config) (client.WithWatch, error) {
	return client.NewWithWatch(config, client.Options{Scheme: Scheme, FieldOwner: FieldOwner})
}

// Object is a pointer to an API type, for generic code that has to make new ones.
type Object[T any] interface {
	*T
	client.Object
}

// Find reads an object, and returns nil if there is none.
func Find[T any, P Object[T]](ctx context.Context, reader client.Reader, namespace, name string) (P, error) {
	object := P(new(T))
	if err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}

// Pointers returns the addresses of a list's items.
func Pointers[T any](items []T) []*T {
	pointers := make([]*T, len(items))
	for i := range items {
		pointers[i] = &items[i]
	}
	return pointers
}
