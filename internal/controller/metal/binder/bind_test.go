package binder

import (
	"context"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/assign"
	"berth.dev/berth/internal/controller/metal/pool"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/restorehold"
	"berth.dev/berth/internal/runtime/status"
)

// patchLog is a client that keeps each patch, and refuses the one with the number conflictAt.
type patchLog struct {
	client.Client

	conflictAt int
	patches    []string
}

func (l *patchLog) Patch(_ context.Context, object client.Object, patch client.Patch, _ ...client.PatchOption) error {
	data, err := patch.Data(object)
	if err != nil {
		return err
	}
	l.patches = append(l.patches, object.GetName()+" "+string(data))
	if len(l.patches) == l.conflictAt {
		return kube.ErrStale
	}
	object.SetResourceVersion(object.GetResourceVersion() + "0")
	return nil
}

func TestBindMakesThreeGuardedWritesAndStopsAtAConflict(t *testing.T) {
	want := []string{
		`web {"metadata":{"annotations":{"berth.dev/reserving":"one@7"},` +
			`"finalizers":["metal.ironcore.dev/serverclaim"],"resourceVersion":"3"}}`,
		`one {"metadata":{"resourceVersion":"7"},"spec":{"serverClaimRef":{"name":"web","namespace":"shop","uid":"u"}}}`,
		`web {"metadata":{"annotations":null,"resourceVersion":"30"},"spec":{"serverRef":{"name":"one"}}}`,
	}
	for conflictAt := 1; conflictAt <= len(want)+1; conflictAt++ {
		writes := &patchLog{conflictAt: conflictAt}
		claim := &metalv1.ServerClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "u", ResourceVersion: "3"}}
		server := &metalv1.Server{ObjectMeta: metav1.ObjectMeta{Name: "one", ResourceVersion: "7"}}
		err := newBinder(writes, nil, restorehold.Gate{}).bind(t.Context(), claim, server)
		if kube.IsStale(err) != (conflictAt <= len(want)) || !slices.Equal(writes.patches, want[:min(conflictAt, len(want))]) {
			t.Errorf("a conflict at write %d gave %v after:\n%s", conflictAt, err, strings.Join(writes.patches, "\n"))
		}
	}
}

func TestAServerOlderThanAnIntentIsReadAgain(t *testing.T) {
	state := pool.Snapshot{Servers: map[string]*metalv1.Server{"one": {ObjectMeta: metav1.ObjectMeta{Name: "one", ResourceVersion: "7"}}}}
	for intent, want := range map[string]string{"one@6": "", "one@7": "", "one@8": "one", "two@1": "two"} {
		claim := &metalv1.ServerClaim{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{assign.IntentAnnotation: intent}}}
		if got := possiblyStaleServer(state, claim); got != want {
			t.Errorf("%s: got %q, want %q", intent, got, want)
		}
	}
}

func TestAWaitReasonIsForOneGeneration(t *testing.T) {
	b := newBinder(nil, nil, restorehold.Gate{})
	claim := &metalv1.ServerClaim{ObjectMeta: metav1.ObjectMeta{UID: "u", Generation: 1}}
	steps := []assign.Step{{Claim: claim, Wait: status.Waiting(assign.ReasonNoneFree, "")}}
	b.publishPlan(t.Context(), steps)
	b.publishPlan(t.Context(), steps)
	if outcome, found := b.WaitReason(claim); !found || outcome != steps[0].Wait || len(b.waitChanges) != 1 {
		t.Errorf("got %v, %t, after %d changes", outcome, found, len(b.waitChanges))
	}
	claim.Generation++
	if _, found := b.WaitReason(claim); found {
		t.Error("an edited claim has the old reason")
	}
}
