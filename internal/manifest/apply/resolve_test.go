package apply

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"berth.dev/berth/api"
)

func TestResolve(t *testing.T) {
	known := &kinds{served: map[schema.GroupVersionKind]bool{secretKind.WithVersion("v1"): true, namespaceKind.WithVersion("v1"): false}}
	const secret = "apiVersion: v1, kind: Secret, metadata: {name: a}"
	const clusterScoped = "apiVersion: v1, kind: Namespace, metadata: {name: a, namespace: b}"
	const elsewhere = "apiVersion: v1, kind: Secret, metadata: {name: a, namespace: other}"
	for name, c := range map[string]struct {
		objects    []string
		explicit   bool
		namespaces []string
		err        string
	}{
		"the default namespace": {objects: []string{secret, elsewhere}, namespaces: []string{"shop", "other"}},
		"no namespace":          {objects: []string{clusterScoped}, namespaces: []string{""}},
		"against -n":            {objects: []string{elsewhere}, explicit: true, err: "leave out one of them"},
		"an equal repeat":       {objects: []string{secret, secret}, namespaces: []string{"shop"}},
		"a differing repeat":    {objects: []string{secret, secret + ", type: x"}, namespaces: []string{"shop"}, err: "type: f, document 1"},
		"a misspelt kind":       {objects: []string{"apiVersion: v1, kind: Secert, metadata: {name: a}"}, err: "did you mean Secret in v1?"},
	} {
		items, err := resolve(known, parse(t, c.objects...), Namespace{Name: "shop", Explicit: c.explicit})
		var namespaces []string
		for _, it := range items {
			namespaces = append(namespaces, it.GetNamespace())
		}
		if !slices.Equal(namespaces, c.namespaces) || (err == nil) != (c.err == "") || !strings.Contains(fmt.Sprint(err), c.err) {
			t.Errorf("%s: got %q and %v, want %q and %q", name, namespaces, err, c.namespaces, c.err)
		}
	}
}

func TestWhatOthersNeedIsWrittenFirstAndWebhooksLast(t *testing.T) {
	inOrder := parse(t,
		"apiVersion: v1, kind: Namespace, metadata: {name: a}",
		"apiVersion: v1, kind: ServiceAccount, metadata: {name: a, namespace: a}",
		"apiVersion: v1, kind: Secret, metadata: {name: a, namespace: a}",
		claimHead+"metadata: {name: a, namespace: a}",
		"apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: a}",
	)
	for i := 1; i < len(inOrder); i++ {
		earlier, later := &item{Document: inOrder[i-1]}, &item{Document: inOrder[i]}
		if earlier.wave() >= later.wave() {
			t.Errorf("a %s is not written before a %s", earlier.GetKind(), later.GetKind())
		}
	}
}

func TestApplyingAgainKeepsTheHubsTaintsAndTheirTimes(t *testing.T) {
	added := metav1.NewTime(time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC))
	cluster := &clusterv1.ManagedCluster{Spec: clusterv1.ManagedClusterSpec{Taints: []clusterv1.Taint{
		{Key: "edited", Value: "old", Effect: "NoSelect", TimeAdded: added},
		{Key: "removed", Effect: "NoSelect", TimeAdded: added},
		{Key: api.DrainTaint, Effect: "NoSelect", TimeAdded: added},
	}}}
	given := []any{map[string]any{"key": "edited", "value": "new", "effect": "NoSelect"}}
	want := `[{"effect":"NoSelect","key":"edited","value":"new"},` +
		`{"effect":"NoSelect","key":"` + api.DrainTaint + `","timeAdded":"2026-01-02T03:04:05Z"}]`
	if got := toJSON(t, mergeTaints(given, cluster)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
