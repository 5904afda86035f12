package servicebinding

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	bindingv1 "berth.dev/berth/api/servicebinding/v1"
	"berth.dev/berth/internal/controller/binding/projection"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
)

// bindingState is a ServiceBinding, with what a pass finds out about it.
type bindingState struct {
	object *bindingv1.ServiceBinding
	// selector is nil if the binding names its workload, or if its selector is invalid.
	selector labels.Selector

	// service says whether the Secret was found.
	service status.Outcome
	// desired is nil while the Secret is unavailable, or there is a specErr. Workloads then keep what they have.
	desired *projection.Binding
	// specErr says why the spec cannot be projected.
	specErr error
	// lacksType keeps the binding from being ready, but not from being projected.
	lacksType bool

	// boundWorkloads names those that have it.
	boundWorkloads []string
	// bindProblems are of workloads that should have it, and unbindProblems of those that should not, and still do.
	bindProblems, unbindProblems []status.Outcome
	// conflicted is set when a write to one of its workloads lost a race. The status is then left to the next pass.
	conflicted bool
}

func newBindingState(object *bindingv1.ServiceBinding) *bindingState {
	s := &bindingState{object: object}
	if s.isDeleting() || object.Spec.Workload.Selector == nil {
		return s
	}
	selector, err := metav1.LabelSelectorAsSelector(object.Spec.Workload.Selector)
	if err != nil {
		s.specErr = reconcile.Stalled("InvalidSelector", "spec.workload.selector: %v", err)
		return s
	}
	s.selector = selector
	return s
}

func (s *bindingState) uid() string { return string(s.object.UID) }

func (s *bindingState) isDeleting() bool { return s.object.DeletionTimestamp != nil }

func (s *bindingState) isRemovedEverywhere() bool { return !s.conflicted && len(s.unbindProblems) == 0 }

// selects reports whether the binding is for the workload.
func (s *bindingState) selects(workload metav1.Object) bool {
	switch {
	case s.isDeleting():
		return false
	case s.object.Spec.Workload.Selector == nil:
		return s.object.Spec.Workload.Name == workload.GetName()
	}
	return s.selector != nil && s.selector.Matches(labels.Set(workload.GetLabels()))
}

// maySelect is also true while the selector is invalid, because a bad edit must not unbind anything.
func (s *bindingState) maySelect(workload metav1.Object) bool {
	hasInvalidSelector := !s.isDeleting() && s.object.Spec.Workload.Selector != nil && s.selector == nil
	return hasInvalidSelector || s.selects(workload)
}

// setSecret works out what to project. It leaves desired nil if pods could not start with that.
func (s *bindingState) setSecret(secret *corev1.Secret) {
	s.service = status.Ready("ResolvedBindingSecret", "the Secret is %s", secret.Name)
	spec := s.object.Spec
	desired := &projection.Binding{
		UID:        s.uid(),
		Folder:     cmp.Or(spec.Name, s.object.Name),
		Secret:     secret.Name,
		Type:       spec.Type,
		Provider:   spec.Provider,
		Containers: spec.Workload.Containers,
		Env:        spec.Env,
	}
	if s.object.Annotations[bindingv1.RestartAnnotation] == "true" {
		desired.Digest = digestOf(secret)
	}
	hasKey := func(key string) bool {
		_, found := secret.Data[key]
		return found || desired.Override(key) != ""
	}
	s.lacksType = !hasKey("type")
	if s.specErr != nil {
		return
	}
	for _, env := range spec.Env {
		if !hasKey(env.Key) {
			s.specErr = reconcile.Waiting("KeyMissing", "Secret %s has no key %s, for the variable %s", secret.Name, env.Key, env.Name)
			return
		}
	}
	s.desired = desired
}

// digestOf is keyed by the Secret's UID. Those who can only read pods do not know that, so they cannot test guesses against it.
func digestOf(secret *corev1.Secret) string {
	digest := hmac.New(sha256.New, []byte(secret.UID))
	for _, key := range slices.Sorted(maps.Keys(secret.Data)) {
		fmt.Fprintf(digest, "%q%q", key, secret.Data[key])
	}
	return hex.EncodeToString(digest.Sum(nil)[:12])
}
