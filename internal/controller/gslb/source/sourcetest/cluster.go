// Package sourcetest holds a cluster's objects in memory, for the tests of what reads them.
package sourcetest

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/yaml"

	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/kube"
)

// Namespace is that of each object that names none.
const Namespace = "shop"

// Cluster is a client.Reader that can only list.
type Cluster struct {
	client.Reader

	t       *testing.T
	objects []*unstructured.Unstructured
	// writes counts the calls of Put, so that objects are as old as the order in which they first came.
	writes int64
}

// NewCluster takes one YAML document for each object.
func NewCluster(t *testing.T, documents ...string) *Cluster {
	t.Helper()
	c := &Cluster{t: t}
	for _, document := range documents {
		c.Put(document)
	}
	return c
}

// Put creates or replaces an object, and returns it.
func (c *Cluster) Put(document string) *unstructured.Unstructured {
	c.t.Helper()
	object := c.parse(document)
	c.writes++
	object.SetResourceVersion(fmt.Sprint(c.writes))
	object.SetCreationTimestamp(metav1.NewTime(time.Unix(c.writes, 0)))
	if at := c.indexOf(object); at >= 0 {
		object.SetCreationTimestamp(c.objects[at].GetCreationTimestamp())
		c.objects[at] = object
	} else {
		c.objects = append(c.objects, object)
	}
	return object
}

// Delete removes an object that exists, and returns it.
func (c *Cluster) Delete(document string) *unstructured.Unstructured {
	c.t.Helper()
	at := c.indexOf(c.parse(document))
	object := c.objects[at]
	c.objects = slices.Delete(c.objects, at, at+1)
	return object
}

func (c *Cluster) parse(document string) *unstructured.Unstructured {
	c.t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(document), object); err != nil {
		c.t.Fatalf("%v in:\n%s", err, document)
	}
	if object.GetNamespace() == "" && object.GetKind() != source.ZoneDelegation.Kind {
		object.SetNamespace(Namespace)
	}
	return object
}

func (c *Cluster) indexOf(object *unstructured.Unstructured) int {
	return slices.IndexFunc(c.objects, func(other *unstructured.Unstructured) bool {
		return other.GroupVersionKind() == object.GroupVersionKind() && client.ObjectKeyFromObject(other) == client.ObjectKeyFromObject(object)
	})
}

// List implements client.Reader. Of the options it knows only the namespace.
func (c *Cluster) List(_ context.Context, list client.ObjectList, options ...client.ListOption) error {
	listKind, err := apiutil.GVKForObject(list, kube.Scheme)
	if err != nil {
		return err
	}
	kind := listKind.GroupKind()
	kind.Kind = strings.TrimSuffix(kind.Kind, "List")
	namespace := new(client.ListOptions).ApplyOptions(options).Namespace

	found := &unstructured.UnstructuredList{}
	found.SetGroupVersionKind(listKind)
	for _, object := range c.objects {
		isInScope := namespace == "" || object.GetNamespace() == "" || object.GetNamespace() == namespace
		if object.GroupVersionKind().GroupKind() == kind && isInScope {
			found.Items = append(found.Items, *object)
		}
	}
	content, err := found.MarshalJSON()
	if err != nil {
		return err
	}
	return json.Unmarshal(content, list)
}

// Snapshot reads all namespaces.
func (c *Cluster) Snapshot() *source.Snapshot {
	return source.NewSnapshot(c.t.Context(), c, metav1.NamespaceAll)
}
