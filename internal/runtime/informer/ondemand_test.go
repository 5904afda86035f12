package informer

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata/fake"
	clienttesting "k8s.io/client-go/testing"
)

func secretAt(name, resourceVersion string) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, ResourceVersion: resourceVersion},
	}
}

func TestAnInformerRunsForAsLongAsAnyOwnerNeedsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		scheme := fake.NewTestScheme()
		if err := metav1.AddMetaToScheme(scheme); err != nil {
			t.Fatal(err)
		}
		client := fake.NewSimpleMetadataClient(scheme, secretAt("a", "5"))
		events := apiwatch.NewFake()
		client.PrependWatchReactor("*", clienttesting.DefaultWatchReactor(events, nil))
		secrets := Collection{Resource: schema.GroupVersionResource{Version: "v1", Resource: "secrets"}, Namespace: "shop"}
		present := Ref{Collection: secrets, Name: "a"}
		missing := Ref{Collection: secrets, Name: "b"}

		var notified []string
		expect := func(when string, want ...string) {
			t.Helper()
			// The clock is the test's own.
			time.Sleep(time.Second)
			synctest.Wait()
			slices.Sort(notified)
			if got := slices.Compact(notified); !slices.Equal(got, want) {
				t.Errorf("%s: %q were notified, want %q", when, got, want)
			}
			notified = nil
		}
		informers := NewOnDemand(client)
		informers.Start(t.Context(), func(owner string) { notified = append(notified, owner) })
		informers.Watch("web", []Ref{present})
		informers.Watch("db", []Ref{missing})
		expect("after the first list", "db", "web")

		for version, want := range map[string]bool{"": false, "4": false, "5": true, "6": true} {
			if informers.IsCurrent(present, version) != want || informers.IsCurrent(missing, version) != (version == "") {
				t.Errorf("IsCurrent is wrong for version %q", version)
			}
		}
		events.Modify(secretAt("a", "6"))
		expect("after an update", "web")

		informers.Watch("web", nil)
		events.Delete(secretAt("a", "7"))
		events.Add(secretAt("b", "8"))
		expect("with one owner left", "db")

		informers.Watch("db", nil)
		expect("with no owner left")
		if !events.IsStopped() || informers.IsCurrent(missing, "8") {
			t.Error("the informer outlasts its last owner")
		}
	})
}
