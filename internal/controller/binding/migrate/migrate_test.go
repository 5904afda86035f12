package migrate

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"berth.dev/berth/internal/controller/binding/projection"
)

// bound has the bindings 1 and 2 of the reference runtime, and onlySecond is what is left without the first.
const (
	bound = `
metadata:
  annotations: {projector.servicebinding.io/mapping-1: "{}", projector.servicebinding.io/mapping-2: "{}"}
spec:
  template:
    metadata:
      annotations: {projector.servicebinding.io/secret-1: one, projector.servicebinding.io/secret-2: two}
    spec:
      volumes: [{name: servicebinding-1}, {name: servicebinding-2}]
      containers:
      - name: app
        volumeMounts: [{name: servicebinding-1, mountPath: /bindings/one}, {name: servicebinding-2, mountPath: /bindings/two}]
        env:
        - {name: A, valueFrom: {secretKeyRef: {name: one, key: a}}}
        - {name: B, valueFrom: {secretKeyRef: {name: two, key: b}}}`
	onlySecond = `
metadata:
  annotations: {projector.servicebinding.io/mapping-2: "{}"}
spec:
  template:
    metadata:
      annotations: {projector.servicebinding.io/secret-2: two}
    spec:
      volumes: [{name: servicebinding-2}]
      containers:
      - name: app
        volumeMounts: [{name: servicebinding-2, mountPath: /bindings/two}]
        env:
        - {name: B, valueFrom: {secretKeyRef: {name: two, key: b}}}`
)

func deployment(t *testing.T, fields string) *unstructured.Unstructured {
	t.Helper()
	workload := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte("apiVersion: apps/v1\nkind: Deployment"+fields), workload); err != nil {
		t.Fatal(err)
	}
	return workload
}

func TestRemoveTakesOutOnlyTheNamedBinding(t *testing.T) {
	workload := deployment(t, bound)
	if err := Remove(workload, projection.MappingFor(workload.GroupVersionKind(), nil), []string{"1"}); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(deployment(t, onlySecond), workload); diff != "" {
		t.Error(diff)
	}
}

func TestAdoptedBindingIsNoLongerListed(t *testing.T) {
	workload := deployment(t, bound)
	mapping := projection.MappingFor(workload.GroupVersionKind(), nil)
	if _, err := projection.Project(workload, mapping, []projection.Binding{{UID: "1", Folder: "one", Secret: "one"}}); err != nil {
		t.Fatal(err)
	}
	Adopt(workload)
	if diff := cmp.Diff([]string{"2"}, Projected(workload)); diff != "" {
		t.Error(diff)
	}
}

func TestReplicaSetOfADeploymentIsLeftAlone(t *testing.T) {
	workload := deployment(t, bound)
	workload.SetKind("ReplicaSet")
	workload.SetOwnerReferences([]metav1.OwnerReference{{Kind: "Deployment", Controller: new(true)}})
	if uids := Projected(workload); len(uids) > 0 {
		t.Errorf("it lists %v", uids)
	}
}
