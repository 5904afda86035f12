package servicebinding

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	bindingv1 "berth.dev/berth/api/servicebinding/v1"
	"berth.dev/berth/internal/controller/binding/projection"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
)

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

type option func(*bindingv1.ServiceBinding)

func deleted(b *bindingv1.ServiceBinding) { b.DeletionTimestamp = new(metav1.Unix(1, 0)) }

func forAnother(b *bindingv1.ServiceBinding) { b.Spec.Workload.Name = "another" }

func withMissingKey(b *bindingv1.ServiceBinding) {
	b.Spec.Env = []bindingv1.EnvMapping{{Name: "A", Key: "typo"}}
}

func withoutType(b *bindingv1.ServiceBinding) { b.Spec.Type = "" }

func withInvalidSelector(b *bindingv1.ServiceBinding) {
	b.Spec.Workload.Selector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "a", Operator: "Typo"}}}
}

// resolved returns a binding of the Secret "new" to the workload "app".
func resolved(uid string, options ...option) *bindingState {
	object := &bindingv1.ServiceBinding{}
	object.UID = types.UID(uid)
	object.Spec.Type = "mysql"
	object.Spec.Workload.Name = "app"
	for _, option := range options {
		option(object)
	}
	binding := newBindingState(object)
	if !binding.isDeleting() {
		binding.setSecret(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "new"}})
	}
	return binding
}

func batchOf(bindings ...*bindingState) *batch {
	return &batch{scope: scope{Workloads: schema.GroupKind{Group: "apps", Kind: "Deployment"}}, bindings: bindings}
}

// boundApp returns the workload "app", which has binding 1 with the Secret "old", and binding 9 from the reference runtime.
func boundApp(t *testing.T) metav1.Object {
	t.Helper()
	record, err := json.Marshal(projection.Record{Kind: "Deployment", Bindings: []projection.Binding{{UID: "1", Secret: "old"}}})
	if err != nil {
		t.Fatal(err)
	}
	return &metav1.ObjectMeta{
		Name:        "app",
		Annotations: map[string]string{projection.RecordAnnotation: string(record), "projector.servicebinding.io/mapping-9": "{}"},
	}
}

func TestDesiredBindings(t *testing.T) {
	for name, c := range map[string]struct {
		batch *batch
		want  []string
	}{
		"a new Secret":                {batchOf(resolved("1")), []string{"1=new"}},
		"a missing key":               {batchOf(resolved("1", withMissingKey)), []string{"1=old"}},
		"an invalid selector":         {batchOf(resolved("1", withInvalidSelector)), []string{"1=old"}},
		"another workload":            {batchOf(resolved("1", forAnother)), nil},
		"deleted":                     {batchOf(resolved("1", deleted)), nil},
		"gone":                        {batchOf(), nil},
		"an older binding comes late": {batchOf(resolved("2"), resolved("1")), []string{"1=new", "2=new"}},
	} {
		var got []string
		for _, binding := range c.batch.plan(boundApp(t)).desired {
			got = append(got, binding.UID+"="+binding.Secret)
		}
		same(t, name, got, c.want)
	}
}

func TestOrphans(t *testing.T) {
	for name, c := range map[string]struct {
		batch   *batch
		orphans int
	}{
		"still selected":      {batchOf(resolved("9", withMissingKey)), 0},
		"an invalid selector": {batchOf(resolved("9", withInvalidSelector)), 0},
		"another workload":    {batchOf(resolved("9", forAnother)), 1},
		"deleted":             {batchOf(resolved("9", deleted)), 1},
		"gone":                {batchOf(resolved("1")), 1},
	} {
		same(t, name, len(c.batch.plan(boundApp(t)).orphans), c.orphans)
	}
}

func TestReadyReason(t *testing.T) {
	refused := reconcile.Waiting("WorkloadRefused", "no")
	for name, c := range map[string]struct {
		binding  *bindingState
		problems projection.Problems
		err      error
		reason   string
		retries  bool
	}{
		"bound":                {binding: resolved("1"), reason: "ServiceBound"},
		"no type":              {binding: resolved("1", withoutType), reason: "TypeMissing"},
		"a missing key":        {binding: resolved("1", withMissingKey), reason: "KeyMissing"},
		"an invalid selector":  {binding: resolved("1", withInvalidSelector), reason: "InvalidSelector"},
		"no such workload":     {binding: resolved("1", forAnother), reason: "WorkloadNotFound"},
		"its folder is taken":  {binding: resolved("1"), problems: projection.Problems{"1": {Reason: "FolderTaken"}}, reason: "FolderTaken"},
		"a refused write":      {binding: resolved("1"), err: refused, reason: "WorkloadRefused"},
		"a refused removal":    {binding: resolved("1", forAnother), err: refused, reason: "WorkloadRefused"},
		"another's refusal":    {binding: resolved("2", forAnother), err: refused, reason: "WorkloadNotFound"},
		"the API server fails": {binding: resolved("1"), err: errors.New("down"), reason: "Error", retries: true},
	} {
		b := batchOf(c.binding)
		workload := boundApp(t)
		b.noteResult(workload, b.plan(workload), c.problems, c.err)
		same(t, name, c.binding.outcome().Reason, c.reason)
		same(t, name+": retries", b.failure != nil, c.retries)
	}
}

func TestFinalizerStaysWhileAWorkloadMayHaveTheBinding(t *testing.T) {
	for name, c := range map[string]struct {
		uid     string
		err     error
		removed bool
	}{
		"removed":                 {"1", nil, true},
		"a conflict":              {"1", kube.ErrStale, false},
		"a failure":               {"1", errors.New("down"), false},
		"a failure for an orphan": {"9", errors.New("down"), false},
		"never in that workload":  {"2", errors.New("down"), true},
	} {
		binding := resolved(c.uid, deleted)
		b := batchOf(binding)
		workload := boundApp(t)
		b.noteResult(workload, b.plan(workload), nil, c.err)
		same(t, name, binding.isRemovedEverywhere(), c.removed)
	}
	for reason, removed := range map[string]bool{"WorkloadForbidden": false, "WorkloadNotFound": true} {
		binding := resolved("1", deleted)
		batchOf(binding).noteKindProblem(status.Waiting(reason, "the kind cannot be read"))
		same(t, reason, binding.isRemovedEverywhere(), removed)
	}
}
