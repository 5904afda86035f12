package source

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

const istioGroup = "networking.istio.io"

var (
	gatewayKind        = schema.GroupKind{Group: gatewayv1.GroupName, Kind: "Gateway"}
	referenceGrantKind = schema.GroupKind{Group: gatewayv1.GroupName, Kind: "ReferenceGrant"}
	istioGatewayKind   = schema.GroupKind{Group: istioGroup, Kind: "Gateway"}
)

// optionalKind is a kind whose CRD another project installs. The fields that berth reads are alike in all versions.
type optionalKind struct {
	resource string
	versions []string
	decode   func(*unstructured.Unstructured) metav1.Object
}

var optionalKinds = map[schema.GroupKind]optionalKind{
	gatewayKind:        {"gateways", []string{"v1", "v1beta1"}, decode[gateway]},
	referenceGrantKind: {"referencegrants", []string{"v1", "v1beta1"}, decode[referenceGrant]},
	{Group: gatewayv1.GroupName, Kind: "HTTPRoute"}: {"httproutes", []string{"v1", "v1beta1"}, decode[route]},
	{Group: gatewayv1.GroupName, Kind: "GRPCRoute"}: {"grpcroutes", []string{"v1", "v1alpha2"}, decode[route]},
	{Group: gatewayv1.GroupName, Kind: "TLSRoute"}:  {"tlsroutes", []string{"v1", "v1alpha3", "v1alpha2"}, decode[route]},
	{Group: gatewayv1.GroupName, Kind: "TCPRoute"}:  {"tcproutes", []string{"v1", "v1alpha2"}, decode[route]},
	{Group: gatewayv1.GroupName, Kind: "UDPRoute"}:  {"udproutes", []string{"v1", "v1alpha2"}, decode[route]},

	istioGatewayKind: {"gateways", []string{"v1", "v1beta1", "v1alpha3"}, decode[istioGateway]},
	{Group: istioGroup, Kind: "VirtualService"}: {"virtualservices", []string{"v1", "v1beta1", "v1alpha3"}, decode[virtualService]},
}

// IsOptional reports whether a kind belongs to another project, and so may not be served.
func IsOptional(kind schema.GroupKind) bool {
	_, isOptional := optionalKinds[kind]
	return isOptional
}

// decode keeps only the name of an object that does not fit, so that it fails no list and has no routes.
func decode[T any, P interface {
	*T
	metav1.Object
}](raw *unstructured.Unstructured) metav1.Object {
	object := P(new(T))
	if runtime.DefaultUnstructuredConverter.FromUnstructured(raw.Object, object) != nil {
		object = new(T)
		object.SetNamespace(raw.GetNamespace())
		object.SetName(raw.GetName())
		object.SetResourceVersion(raw.GetResourceVersion())
	}
	object.SetManagedFields(nil)
	return object
}
