package removal

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"berth.dev/berth/internal/controller/fleet/agent/workload"
)

func parse(t *testing.T, fields string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte("{"+fields+"}"), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestDataDependsOn(t *testing.T) {
	const (
		database = "apiVersion: example.com/v1, kind: Database, metadata: {name: db}, spec: {users: [{secret: login}]}"
		claim    = "apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: db}, spec: {volumeName: login}"
		owned    = "apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: db, ownerReferences: [{uid: u}]}"
	)
	for _, c := range []struct {
		holder, resource, name string
		want                   bool
	}{
		{database, "secrets", "login", true},
		{database, "configmaps", "login", true},
		{database, "services", "login", false},
		{database, "secrets", "db-root", true},
		{database, "configmaps", "db-root", false},
		{database, "secrets", "dbase", false},
		{claim, "secrets", "login", false},
		{owned, "services", "any", true},
	} {
		if got := DataDependsOn(parse(t, c.holder), workload.ID{Resource: c.resource, Name: c.name}, "u"); got != c.want {
			t.Errorf("%s %s for %s: got %t", c.resource, c.name, c.holder, got)
		}
	}
}

func TestClaimsOf(t *testing.T) {
	set := parse(t, "apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {volumeClaimTemplates: [{metadata: {name: data}}]}")
	if !HasClaimTemplates(set) {
		t.Error("its template is not found")
	}
	for object, want := range map[string]int{
		"kind: PersistentVolumeClaim, metadata: {name: data-db-12}":    1,
		"kind: PersistentVolumeClaim, metadata: {name: data-db-old-0}": 0,
		"kind: PersistentVolumeClaim, metadata: {name: '7'}":           0,
		"kind: VolumeSnapshot, metadata: {name: data-db-0}":            0,
	} {
		if got := ClaimsOf(set, []*unstructured.Unstructured{parse(t, object)}); len(got) != want {
			t.Errorf("%s: got %d claims", object, len(got))
		}
	}
}
