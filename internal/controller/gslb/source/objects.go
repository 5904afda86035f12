package source

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	externaldnsv1 "berth.dev/berth/api/externaldns/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	legacyv1 "berth.dev/berth/api/k8gblegacy/v1beta1"
	ohmyglbv1 "berth.dev/berth/api/ohmyglb/v1beta1"
	"berth.dev/berth/internal/runtime/kube"
)

// The kinds that are always served.
var (
	CurrentGslb    = k8gbv1.GroupVersion.WithKind("Gslb").GroupKind()
	LegacyGslb     = legacyv1.GroupVersion.WithKind("Gslb").GroupKind()
	EarlyGslb      = ohmyglbv1.GroupVersion.WithKind("Gslb").GroupKind()
	ZoneDelegation = k8gbv1.GroupVersion.WithKind("ZoneDelegation").GroupKind()
	DNSEndpoint    = externaldnsv1.GroupVersion.WithKind("DNSEndpoint").GroupKind()
	Service        = schema.GroupKind{Group: corev1.GroupName, Kind: "Service"}
	EndpointSlice  = schema.GroupKind{Group: discoveryv1.GroupName, Kind: "EndpointSlice"}
	Ingress        = schema.GroupKind{Group: networkingv1.GroupName, Kind: "Ingress"}

	standardKinds = []schema.GroupKind{CurrentGslb, LegacyGslb, EarlyGslb, ZoneDelegation, DNSEndpoint, Service, EndpointSlice, Ingress}
)

func versioned(kind schema.GroupKind) schema.GroupVersionKind {
	return kind.WithVersion(kube.Scheme.VersionsForGroupKind(kind)[0].Version)
}

// Key picks objects of one kind: all, those of a namespace, one by name, or those with a label.
// For EndpointSlices, the name is that of their Service.
type Key struct {
	Kind            schema.GroupKind
	Namespace, Name string
	// Label is KEY=VALUE.
	Label string
}

func (k Key) String() string { return k.Namespace + "/" + k.Name + "/" + k.Label }

// WithKind returns the key of the same name in another kind.
func (k Key) WithKind(kind schema.GroupKind) Key {
	k.Kind = kind
	return k
}

// KeysOf lists every key that picks an object. The first is the narrowest.
func KeysOf(kind schema.GroupKind, object metav1.Object) []Key {
	namespace := object.GetNamespace()
	if kind == EndpointSlice {
		return []Key{{Kind: kind, Namespace: namespace, Name: object.GetLabels()[discoveryv1.LabelServiceName]}}
	}
	keys := []Key{{Kind: kind, Namespace: namespace, Name: object.GetName()}, {Kind: kind}}
	isSelectedByLabel := kind == Service || kind == Ingress || IsOptional(kind)
	if !isSelectedByLabel {
		return keys
	}
	keys = append(keys, Key{Kind: kind, Namespace: namespace})
	for label, value := range object.GetLabels() {
		keys = append(keys, Key{Kind: kind, Label: label + "=" + value}, Key{Kind: kind, Namespace: namespace, Label: label + "=" + value})
	}
	return keys
}

// Objects reads from memory. What it returns is shared, in no order, and must not be edited.
type Objects interface {
	Read(Key) ([]metav1.Object, error)
}

// ErrLoading means that a kind is being read for the first time.
var ErrLoading = errors.New("it is still being read")

// errNotServed is for a kind whose CRD is absent.
func errNotServed(kind schema.GroupKind) error {
	return fmt.Errorf("the cluster does not serve %s: install its CRD", kind)
}

// All returns the objects that the key picks, in a new slice. The kind is one that is always served, so there is no error.
func All[T metav1.Object](objects Objects, key Key) []T {
	found, _ := objects.Read(key)
	typed := make([]T, len(found))
	for i, object := range found {
		typed[i] = object.(T)
	}
	return typed
}

// One returns the first object that the key picks of such a kind, or nil.
func One[T metav1.Object](objects Objects, key Key) T {
	found, _ := objects.Read(key)
	if len(found) == 0 {
		var none T
		return none
	}
	return found[0].(T)
}
