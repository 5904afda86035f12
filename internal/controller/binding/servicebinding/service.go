package servicebinding

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	bindingv1 "berth.dev/berth/api/servicebinding/v1"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
)

// resolveSecret finds a binding's Secret, or notes in its state why it cannot. It fails only if Secrets cannot be read.
func (r *reconciler) resolveSecret(ctx context.Context, b *batch, binding *bindingState) error {
	name, err := r.secretNameOf(ctx, b.scope, binding.object.Spec.Service)
	if err != nil {
		// One service whose API fails must not hold up the other bindings.
		binding.service = reconcile.OutcomeOf(err)
		b.noteFailure(err)
		return nil
	}
	r.reads.Note(b.scope, objectRef{kind: secretKind, namespace: b.scope.Namespace, name: name})
	secret, err := r.secrets.Find(ctx, client.ObjectKey{Namespace: b.scope.Namespace, Name: name})
	if err != nil {
		return err
	}
	if secret == nil {
		binding.service = status.Waiting("SecretNotFound", "there is no Secret %s", name)
		return nil
	}
	binding.setSecret(secret)
	return nil
}

// secretNameOf returns the name of the Secret that a service is, or that its status names.
func (r *reconciler) secretNameOf(ctx context.Context, s scope, service bindingv1.ServiceReference) (string, error) {
	kind := kindOf(service.TypeReference)
	if kind == secretKind.WithVersion("v1") {
		return service.Name, nil
	}
	r.reads.Note(s, objectRef{kind: kind.GroupKind(), namespace: s.Namespace, name: service.Name})
	informer, err := r.informers.get(ctx, kind)
	if err != nil {
		return "", explainKindError(err, roleService, kind)
	}
	notFound := reconcile.Waiting("ServiceNotFound", "there is no %s %s", kind.Kind, service.Name)
	metadata := informer.find(s.Namespace, service.Name)
	if metadata == nil {
		return "", notFound
	}
	current, err := r.readServiceStatus(ctx, kind, metadata)
	switch {
	case apierrors.IsNotFound(err):
		return "", notFound
	case err != nil:
		return "", explainKindError(err, roleService, kind)
	case len(validation.IsDNS1123Subdomain(current.secretName)) > 0:
		missing := reconcile.Waiting("ServiceMissingBinding", "%s %s names no Secret in status.binding", kind.Kind, service.Name)
		if current.notReadyMessage != "" {
			missing.Message += ": " + current.notReadyMessage
		}
		return "", missing
	}
	return current.secretName, nil
}

// serviceStatus is what a provisioned service of any kind says in its status.
type serviceStatus struct {
	resourceVersion string
	secretName      string
	// notReadyMessage is that of its condition Ready, unless that is True.
	notReadyMessage string
}

// readServiceStatus asks the API server only if the service has changed since it last did.
func (r *reconciler) readServiceStatus(ctx context.Context, kind schema.GroupVersionKind, metadata client.Object) (serviceStatus, error) {
	value, _ := r.services.Get(metadata.GetUID())
	if cached, found := value.(serviceStatus); found && cached.resourceVersion == metadata.GetResourceVersion() {
		return cached, nil
	}
	service := &unstructured.Unstructured{}
	service.SetGroupVersionKind(kind)
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(metadata), service); err != nil {
		return serviceStatus{}, err
	}
	current := serviceStatusOf(service)
	r.services.Add(service.GetUID(), current)
	return current, nil
}

// serviceStatusOf takes a field of the wrong type as absent, since a service may have any schema.
func serviceStatusOf(service *unstructured.Unstructured) serviceStatus {
	result := serviceStatus{resourceVersion: service.GetResourceVersion()}
	result.secretName, _, _ = unstructured.NestedString(service.Object, "status", "binding", "name")
	conditions, _, _ := unstructured.NestedSlice(service.Object, "status", "conditions")
	for _, item := range conditions {
		condition, _ := item.(map[string]any)
		message, _ := condition["message"].(string)
		isNotReady := condition["type"] == api.ConditionReady && condition["status"] != string(metav1.ConditionTrue)
		if isNotReady && message != "" {
			result.notReadyMessage = message
		}
	}
	return result
}
