package apply

import (
	"encoding/json"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/manifest"
)

const (
	serverHead = "apiVersion: metal.ironcore.dev/v1alpha1, kind: Server, "
	claimHead  = "apiVersion: metal.ironcore.dev/v1alpha1, kind: ServerClaim, "
)

// parse takes the fields of one object for each document.
func parse(t *testing.T, objects ...string) []manifest.Document {
	t.Helper()
	documents, err := manifest.Parse("f", []byte("{"+strings.Join(objects, "}\n---\n{")+"}"))
	if err != nil {
		t.Fatal(err)
	}
	return documents
}

func exported(t *testing.T, object string) *item {
	t.Helper()
	it := &item{Document: parse(t, object)[0]}
	it.stripOrigin()
	return it
}

func toJSON(t *testing.T, value any) string {
	t.Helper()
	content, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestAnImportHidesOnlyNewObjectsOfBerthsKinds(t *testing.T) {
	const server = serverHead + "metadata: {name: a, uid: old}"
	importing := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{api.ImportingLabel: importStarted}}}
	for name, c := range map[string]struct {
		object string
		stored *metav1.PartialObjectMetadata
		hidden bool
	}{
		"new":                   {object: server, hidden: true},
		"of an unfinished run":  {object: server, stored: importing, hidden: true},
		"in use here":           {object: server, stored: &metav1.PartialObjectMetadata{}},
		"of a built-in kind":    {object: "apiVersion: v1, kind: Secret, metadata: {name: a, uid: old}"},
		"skipped, for deletion": {object: serverHead + "metadata: {name: a, uid: old, deletionTimestamp: '2026-01-02T03:04:05Z'}"},
	} {
		it := exported(t, c.object)
		if err := it.rewriteForImport(c.stored); err != nil {
			t.Fatal(err)
		}
		if api.IsImporting(it) != c.hidden {
			t.Errorf("%s: the labels are %v, want hidden: %v", name, it.GetLabels(), c.hidden)
		}
	}
}

func TestAnImportDropsWhatBelongsToTheOtherCluster(t *testing.T) {
	const operation = "metadata: {name: a, uid: old, annotations: {" + metalv1.OperationAnnotation + ": "
	for _, c := range []struct {
		object, text string
		stays        bool
	}{
		{object: serverHead + operation + "ForceOff}}", text: "ForceOff"},
		{object: serverHead + operation + string(metalv1.OperationIgnore) + "}}", text: metalv1.OperationAnnotation, stays: true},
		{object: "apiVersion: v1, kind: Service, metadata: {name: a}, spec: {clusterIP: 192.0.2.1}", text: "clusterIP"},
		{object: "apiVersion: v1, kind: Service, metadata: {name: a}, spec: {clusterIP: None}", text: "clusterIP", stays: true},
		{object: "apiVersion: v1, kind: PersistentVolume, metadata: {name: a}, spec: {claimRef: {uid: old}}", text: "uid"},
		{object: "apiVersion: v1, kind: Secret, metadata: {name: a, ownerReferences: [{kind: A, name: b}]}", text: "ownerReferences"},
	} {
		it := exported(t, c.object)
		if err := it.rewriteForImport(nil); err != nil {
			t.Fatal(err)
		}
		if got := toJSON(t, it.Object); strings.Contains(got, c.text) != c.stays {
			t.Errorf("got %s, want %s in it: %v", got, c.text, c.stays)
		}
	}
}

func TestAServerKeepsTheUIDOfAClaimThatIsGone(t *testing.T) {
	served := map[schema.GroupVersionKind]bool{serverKind.WithVersion("v1alpha1"): false, claimKind.WithVersion("v1alpha1"): true}
	const server = serverHead + "metadata: {name: s, uid: s}, spec: {serverClaimRef: {namespace: shop, name: c, uid: first}}"
	for metadata, want := range map[string]string{
		"uid: first":  "",
		"uid: second": "first",
		"uid: first, deletionTimestamp: '2026-01-02T03:04:05Z'": "first",
	} {
		documents := parse(t, server, claimHead+"metadata: {name: c, "+metadata+"}")
		items, err := resolve(&kinds{served: served}, documents, Namespace{Name: "shop"})
		if err != nil {
			t.Fatal(err)
		}
		if err := items[0].rewriteForImport(nil); err != nil {
			t.Fatal(err)
		}
		if got := items[0].stringAt("spec", "serverClaimRef", "uid"); got != want {
			t.Errorf("with a claim of %s, the reference has the UID %q, want %q", metadata, got, want)
		}
	}
}

func TestOnlyACurrentStatusIsCurrentAfterAnImport(t *testing.T) {
	it := exported(t, serverHead+`metadata: {name: a, uid: old, generation: 7},
  status: {observedGeneration: 7, conditions: [{observedGeneration: 6}]}`)
	if err := it.rewriteForImport(nil); err != nil {
		t.Fatal(err)
	}
	if got := toJSON(t, it.statusFor(1)); got != `{"conditions":[{}],"observedGeneration":1}` {
		t.Errorf("got %s", got)
	}
}

func TestAServerThatWasBeingReleasedIsSuspended(t *testing.T) {
	for fields, want := range map[string]bool{
		"status: {state: Available}":                                              false,
		"status: {state: Erasing}":                                                true,
		"status: {state: Reserved}":                                               true,
		"spec: {serverClaimRef: {name: c}}, status: {state: Reserved}":            false,
		"spec: {serverClaimRef: {name: c, uid: gone}}, status: {state: Reserved}": true,
		"status: {conditions: [{type: DrivesErased, status: 'False'}]}":           true,
	} {
		server := parse(t, serverHead+"metadata: {name: a}, "+fields)[0].Unstructured
		if _, err := suspendRelease(server); err != nil {
			t.Fatal(err)
		}
		if got := metalv1.OperationOf(server) == metalv1.OperationIgnore; got != want {
			t.Errorf("%s: suspended is %v, want %v", fields, got, want)
		}
	}
}

func TestABMCStaysHiddenUntilItHasServers(t *testing.T) {
	r := unhider{withServers: func() (sets.Set[string], error) { return sets.New("known"), nil }}
	for name, hidden := range map[string]bool{"known": false, "alone": true} {
		bmc := parse(t, "apiVersion: metal.ironcore.dev/v1alpha1, kind: BMC, metadata: {name: "+name+"}")[0].Unstructured
		bmc.SetLabels(map[string]string{api.ImportingLabel: importStarted})
		note, err := r.decide(bmc)
		if err != nil || api.IsImporting(bmc) != hidden || (note != "") != hidden {
			t.Errorf("%s: got the labels %v, the note %q and %v", name, bmc.GetLabels(), note, err)
		}
	}
}
