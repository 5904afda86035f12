package binding

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	bindingv1 "berth.dev/berth/api/servicebinding/v1"
	"berth.dev/berth/internal/controller/binding/projection"
	"berth.dev/berth/internal/runtime/status"
)

// resolve finds the Secret, and leaves wanted nil if pods could not start with it.
func (p *pass) resolve(ctx context.Context, c *claim) error {
	if c.DeletionTimestamp != nil {
		return nil
	}
	if err := c.readSelector(); err != nil {
		c.unfit = status.Stalled("InvalidSelector", "spec.workload.selector: %v", err)
	}
	name, obstacle, err := p.secretNameOf(ctx, c.Spec.Service)
	if err != nil {
		// One service whose API fails must not hold up the other bindings.
		p.fail(err)
		obstacle = status.Retrying(err)
	}
	c.service = obstacle
	if name == "" {
		return nil
	}
	p.reads.Note(p.scope, subject{secretKind, c.Namespace, name})
	secret, err := p.secrets.Find(ctx, client.ObjectKey{Namespace: c.Namespace, Name: name})
	if secret == nil {
		c.service = status.Waiting("SecretNotFound", "there is no Secret %s", name)
		return err
	}
	c.service = status.Ready("ResolvedBindingSecret", "the Secret is %s", name)
	wanted := projection.Binding{
		UID: string(c.UID), Folder: cmp.Or(c.Spec.Name, c.Name), Secret: name, Type: c.Spec.Type, Provider: c.Spec.Provider,
		Containers: c.Spec.Workload.Containers, Env: c.Spec.Env,
	}
	if c.Annotations[bindingv1.RestartAnnotation] == "true" {
		wanted.Digest = digestOf(secret)
	}
	has := func(key string) bool {
		_, found := secret.Data[key]
		return found || wanted.Override(key) != ""
	}
	for _, env := range c.Spec.Env {
		if !has(env.Key) {
			c.unfit = cmp.Or(c.unfit, status.Waiting("KeyMissing", "Secret %s has no key %s, for the variable %s", name, env.Key, env.Name))
		}
	}
	if c.unfit.Reason == "" {
		c.wanted = &wanted
	}
	if !has("type") {
		c.flaw = status.Waiting("TypeMissing", "it is projected, but applications pass over a binding with no type: give Secret %s that key, or set spec.type", name)
	}
	return nil
}

// digestOf is keyed by the UID, which those who can only read pods do not know, so that they cannot test guesses by it.
func digestOf(secret *corev1.Secret) string {
	digest := hmac.New(sha256.New, []byte(secret.UID))
	for _, key := range slices.Sorted(maps.Keys(secret.Data)) {
		fmt.Fprintf(digest, "%q%q", key, secret.Data[key])
	}
	return hex.EncodeToString(digest.Sum(nil)[:12])
}

// exposure is what a provisioned service of any kind says in its status.
type exposure struct {
	resourceVersion, secret, waitsFor string
}

func (p *pass) secretNameOf(ctx context.Context, service bindingv1.ServiceReference) (name string, obstacle status.Outcome, _ error) {
	kind := kindOf(service.TypeReference)
	if kind == secretKind.WithVersion("v1") {
		return service.Name, obstacle, nil
	}
	p.reads.Note(p.scope, subject{kind.GroupKind(), p.scope.Namespace, service.Name})
	watch, err := p.watches.of(ctx, kind)
	if err != nil {
		obstacle, err = obstacleIn(err, "Service", kind)
		return "", obstacle, err
	}
	missing := status.Waiting("ServiceNotFound", "there is no %s %s", kind.Kind, service.Name)
	known := watch.find(p.scope.Namespace, service.Name)
	if known == nil {
		return "", missing, nil
	}
	held, _ := p.exposed.Get(known.UID)
	said, _ := held.(exposure)
	if said.resourceVersion != known.ResourceVersion {
		object := &unstructured.Unstructured{}
		object.SetGroupVersionKind(kind)
		if err := p.live.Get(ctx, client.ObjectKeyFromObject(known), object); apierrors.IsNotFound(err) {
			return "", missing, nil
		} else if err != nil {
			obstacle, err = obstacleIn(err, "Service", kind)
			return "", obstacle, err
		}
		said = exposureOf(object)
		p.exposed.Add(object.GetUID(), said)
	}
	if len(validation.IsDNS1123Subdomain(said.secret)) > 0 {
		return "", status.Waiting("ServiceMissingBinding", "%s %s names no Secret in status.binding%s", kind.Kind, service.Name, said.waitsFor), nil
	}
	return said.secret, obstacle, nil
}

func exposureOf(service *unstructured.Unstructured) exposure {
	said := exposure{resourceVersion: service.GetResourceVersion()}
	said.secret, _, _ = unstructured.NestedString(service.Object, "status", "binding", "name")
	conditions, _, _ := unstructured.NestedSlice(service.Object, "status", "conditions")
	for _, item := range conditions {
		condition, _ := item.(map[string]any)
		if message, _ := condition["message"].(string); message != "" && condition["type"] == api.ConditionReady && condition["status"] != string(metav1.ConditionTrue) {
			said.waitsFor = ": " + message
		}
	}
	return said
}
