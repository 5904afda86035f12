package dataguard

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/agent/member"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
)

var (
	namespaceKind = schema.GroupVersionKind{Version: "v1", Kind: "Namespace"}
	volumeKind    = schema.GroupVersionKind{Version: "v1", Kind: "PersistentVolume"}
	crdKind       = schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}
	claimKind     = schema.GroupVersionKind{Version: "v1", Kind: "PersistentVolumeClaim"}
	podKind       = schema.GroupVersionKind{Version: "v1", Kind: "Pod"}
	secretKind    = schema.GroupVersionKind{Version: "v1", Kind: "Secret"}
	setKind       = schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "StatefulSet"}
	postgresKind  = schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "Postgres"}
)

// cluster stands in for a member's API server. The integration tests have a real one.
type cluster struct {
	client.Client

	objects         []*unstructured.Unstructured
	getErr, listErr error
}

func (c *cluster) guard() *Guard {
	return New(&member.Client{Typed: c, Dynamic: collection{cluster: c}})
}

func (c *cluster) RESTMapper() meta.RESTMapper {
	mapper := meta.NewDefaultRESTMapper([]schema.GroupVersion{claimKind.GroupVersion(), setKind.GroupVersion(), postgresKind.GroupVersion()})
	mapper.Add(volumeKind, meta.RESTScopeRoot)
	for _, kind := range []schema.GroupVersionKind{claimKind, setKind, postgresKind} {
		mapper.Add(kind, meta.RESTScopeNamespace)
	}
	return mapper
}

func (c *cluster) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	for _, object := range c.objects {
		if client.ObjectKeyFromObject(object) == key && object.GroupVersionKind() == into.GetObjectKind().GroupVersionKind() {
			object.DeepCopyInto(into.(*unstructured.Unstructured))
			return c.getErr
		}
	}
	return apierrors.NewNotFound(schema.GroupResource{}, key.Name)
}

type collection struct {
	dynamic.NamespaceableResourceInterface

	cluster             *cluster
	resource, namespace string
}

func (c collection) Resource(resource schema.GroupVersionResource) dynamic.NamespaceableResourceInterface {
	c.resource = resource.Resource
	return c
}

func (c collection) Namespace(namespace string) dynamic.ResourceInterface {
	c.namespace = namespace
	return c
}

func (c collection) List(context.Context, metav1.ListOptions) (*unstructured.UnstructuredList, error) {
	list := &unstructured.UnstructuredList{}
	for _, object := range c.cluster.objects {
		isInNamespace := c.namespace == metav1.NamespaceAll || slices.Contains([]string{"", c.namespace}, object.GetNamespace())
		if idOf(object).Resource == c.resource && isInNamespace {
			list.Items = append(list.Items, *object)
		}
	}
	return list, c.cluster.listErr
}

// newObject takes NAMESPACE/NAME or NAME.
func newObject(kind schema.GroupVersionKind, key string, owners ...*unstructured.Unstructured) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	object.SetUID(types.UID(kind.Kind + " " + key))
	object.SetName(key)
	if namespace, name, hasNamespace := strings.Cut(key, "/"); hasNamespace {
		object.SetNamespace(namespace)
		object.SetName(name)
	}
	for _, owner := range owners {
		object.SetOwnerReferences(append(object.GetOwnerReferences(), *metav1.NewControllerRef(owner, owner.GroupVersionKind())))
	}
	return object
}

func withSpec(object *unstructured.Unstructured, spec map[string]any) *unstructured.Unstructured {
	object.Object["spec"] = spec
	return object
}

func withClaimTemplate(set *unstructured.Unstructured) *unstructured.Unstructured {
	return withSpec(set, map[string]any{"volumeClaimTemplates": []any{map[string]any{"metadata": map[string]any{"name": "data"}}}})
}

func crdOf(kind string) *unstructured.Unstructured {
	return withSpec(newObject(crdKind, kind), map[string]any{"group": postgresKind.Group, "names": map[string]any{"kind": kind}})
}

func idOf(object *unstructured.Unstructured) workload.ID {
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	return workload.ID{Group: resource.Group, Resource: resource.Resource, Namespace: object.GetNamespace(), Name: object.GetName()}
}

func TestWhatHoldsData(t *testing.T) {
	operator := newObject(postgresKind, "shop/operator")
	database := newObject(postgresKind, "shop/db", operator)
	pod := newObject(podKind, "cache/web", newObject(setKind, "cache/web"))
	stateless := newObject(setKind, "cache/web")
	member := &cluster{objects: []*unstructured.Unstructured{
		operator, database, pod, stateless,
		withClaimTemplate(newObject(setKind, "shop/db", database)),
		newObject(claimKind, "cache/scratch", pod),
		newObject(claimKind, "files/disk", newObject(postgresKind, "files/deleted")),
		newObject(setKind, "empty/web"),
		newObject(volumeKind, "disk"),
	}}
	for name, c := range map[string]struct {
		object *unstructured.Unstructured
		want   bool
	}{
		"a claim":                              {newObject(claimKind, "empty/new"), true},
		"a namespace with a claim":             {newObject(namespaceKind, "files"), true},
		"a namespace with claim templates":     {newObject(namespaceKind, "shop"), true},
		"a namespace with neither":             {newObject(namespaceKind, "empty"), false},
		"a CRD with objects":                   {crdOf("Postgres"), true},
		"a CRD with none":                      {crdOf("Redis"), false},
		"another operator's database":          {database, true},
		"the owner of that":                    {operator, true},
		"a Secret of that":                     {newObject(secretKind, "shop/db-app"), true},
		"its namesake in another namespace":    {newObject(secretKind, "files/db-app"), false},
		"a pod with an ephemeral volume":       {pod, false},
		"the owner of that pod":                {stateless, false},
		"a Secret on which no database relies": {newObject(secretKind, "shop/tls"), false},
	} {
		if got, err := member.guard().HoldsData(t.Context(), idOf(c.object), c.object); got != c.want || err != nil {
			t.Errorf("%s holds data: %t, %v", name, got, err)
		}
	}
}

func TestAnErrorIsNotTakenForNoData(t *testing.T) {
	refused := errors.New("refused")
	database := newObject(postgresKind, "shop/db")
	objects := []*unstructured.Unstructured{database, newObject(claimKind, "shop/disk", database)}
	for _, member := range []*cluster{{objects: objects, listErr: refused}, {objects: objects, getErr: refused}} {
		for _, object := range []*unstructured.Unstructured{newObject(namespaceKind, "shop"), newObject(secretKind, "shop/db-app")} {
			if _, err := member.guard().HoldsData(t.Context(), idOf(object), object); !errors.Is(err, refused) {
				t.Errorf("for the %s, got %v", object.GetKind(), err)
			}
		}
	}
}

func TestAWorkMayDeleteOnlyItsOwnData(t *testing.T) {
	const hub = workload.HubHash("hub")
	ownedBy := func(work string) map[string]string {
		return map[string]string{hub.OwnerKey(work): workload.Owner{Work: work}.String()}
	}
	for name, c := range map[string]struct {
		annotations map[string]string
		want        bool
	}{
		"no work's":       {nil, false},
		"its own":         {ownedBy("web"), false},
		"another's":       {ownedBy("db"), true},
		"left by itself":  {map[string]string{api.LeftByAnnotation: "web"}, false},
		"left by another": {map[string]string{api.LeftByAnnotation: "db"}, true},
	} {
		claim := newObject(claimKind, "shop/disk")
		claim.SetAnnotations(c.annotations)
		namespace := newObject(namespaceKind, "shop")
		guard := (&cluster{objects: []*unstructured.Unstructured{claim}}).guard()
		if got, err := guard.HoldsDataOfOthers(t.Context(), hub, "web", idOf(namespace), namespace); got != c.want || err != nil {
			t.Errorf("a claim that is %s keeps the namespace: %t, %v", name, got, err)
		}
	}
}
