// Package migrate serves users who move in from k8gb. It removes k8gb's finalizers, and moves a Gslb from
// the legacy group k8gb.absa.oss to k8gb.io when its label asks for that.
//
// A move takes several passes, and is safe to kill after any write:
//
//  1. The legacy Gslb gets a finalizer.
//  2. Its successor is created.
//  3. Its Ingress and DNSEndpoint are handed over.
//  4. Once the successor has a status, the legacy Gslb is labelled as migrated. Until then it is served, so no host goes unanswered.
//  5. Its status is cleared, and says that it can be deleted.
package migrate

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/api"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	legacyv1 "berth.dev/berth/api/k8gblegacy/v1beta1"
	"berth.dev/berth/internal/controller/gslb/resources"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/status"
)

// finalizer keeps the garbage collector from the legacy Gslb's Ingress until that has been handed over.
const finalizer = "k8gb.io/legacy-migration-protection"

// k8gbFinalizers are those that releases of k8gb have put on Gslbs. Nothing else would now remove them.
var k8gbFinalizers = []string{"k8gb.absa.oss/finalizer", "finalizer.k8gb.absa.oss", source.ZoneFinalizer}

// Migrated is the outcome of a legacy Gslb whose move is complete.
var Migrated = status.Ready("Migrated", "the k8gb.io Gslb of this name has taken over, and this one can be deleted")

// Recorder records events, as events.Recorder does.
type Recorder interface{ Record(events.Event) }

// Migrator takes Gslbs over from k8gb.
type Migrator struct {
	Client   client.Client
	Recorder Recorder
}

// Sync takes the next step for a Gslb of any group, which it may edit. If it reports the Gslb as handled, or fails,
// nothing else is to be written for it in this pass.
func (m *Migrator) Sync(ctx context.Context, g source.Gslb) (handled bool, err error) {
	if err := m.removeK8gbFinalizers(ctx, g); err != nil {
		return false, err
	}
	if g.Key.Kind != source.LegacyGslb {
		return false, nil
	}
	if g.IsMigrating() || g.IsMigrated() {
		return m.move(ctx, g)
	}
	if g.GetDeletionTimestamp() == nil && !hasCurrentStatus(g) {
		m.record(g, corev1.EventTypeWarning, "LegacyDeprecated",
			"The group k8gb.absa.oss is deprecated. The label "+k8gbv1.MigrationRequestedLabel+"=true moves this Gslb to k8gb.io.")
	}
	// A request to move may have been taken back.
	return false, m.removeFinalizer(ctx, g)
}

func (m *Migrator) move(ctx context.Context, g source.Gslb) (handled bool, err error) {
	successor, err := kube.Find[k8gbv1.Gslb](ctx, m.Client, g.GetNamespace(), g.GetName())
	if err != nil {
		return false, err
	}
	if g.GetDeletionTimestamp() != nil {
		return true, m.finalize(ctx, g, successor)
	}
	if err := kube.Patch(ctx, m.Client, g.Object, func() { controllerutil.AddFinalizer(g.Object, finalizer) }); err != nil {
		return false, err
	}
	if successor == nil && !g.IsMigrated() {
		return m.createSuccessor(ctx, g)
	}
	if err := m.handOver(ctx, g, successor); err != nil {
		return false, err
	}
	switch {
	case g.IsMigrated():
		return true, m.clearStatus(ctx, g)
	case hasCurrentStatus(source.GslbOf(successor)):
		return true, m.labelAsMigrated(ctx, g)
	default:
		return true, nil
	}
}

func hasCurrentStatus(g source.Gslb) bool { return g.Conditions().Current(api.ConditionReady) != nil }

func (m *Migrator) createSuccessor(ctx context.Context, g source.Gslb) (handled bool, err error) {
	if g.EmbedsIngress() {
		// The successor refers to the Ingress, so that has to exist.
		if _, err := resources.EnsureIngress(ctx, m.Client, g); err != nil {
			// The ordinary sync meets the same error, and reports it in the status.
			return false, nil
		}
	}
	if err := m.Client.Create(ctx, successorOf(g)); err != nil {
		if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) {
			// The pass fails with the first error, and so is repeated also if this write fails.
			_ = kube.UpdateStatus(ctx, m.Client, g.Object, func() { g.Conditions().Record(status.Retrying(err)) })
		}
		return false, err
	}
	m.record(g, corev1.EventTypeNormal, "LegacyMigrated", "Made the k8gb.io Gslb of this name, which takes over.")
	return true, nil
}

func successorOf(g source.Gslb) *k8gbv1.Gslb {
	successor := &k8gbv1.Gslb{
		ObjectMeta: metav1.ObjectMeta{Namespace: g.GetNamespace(), Name: g.GetName()},
		Spec:       *g.Spec.DeepCopy(),
	}
	objectmeta.InheritAnnotations(successor, g, func(string) bool { return true })
	if g.EmbedsIngress() {
		successor.Spec.Ingress = k8gbv1.IngressSpec{}
		successor.Spec.ResourceRef = resources.IngressRef(g.GetName())
	}
	return successor
}

func (m *Migrator) labelAsMigrated(ctx context.Context, g source.Gslb) error {
	return kube.Patch(ctx, m.Client, g.Object, func() {
		objectmeta.MergeLabels(g, map[string]string{k8gbv1.MigratedLabel: "true"})
	})
}

func (m *Migrator) clearStatus(ctx context.Context, g source.Gslb) error {
	if g.Conditions().Outcome() == Migrated {
		return nil
	}
	m.record(g, corev1.EventTypeWarning, "LegacyIgnored", "This Gslb has no effect any more. Edit the k8gb.io Gslb of its name.")
	return kube.UpdateStatus(ctx, m.Client, g.Object, func() {
		g.Object.(*legacyv1.Gslb).Status = k8gbv1.GslbStatus{}
		g.Conditions().Record(Migrated)
	})
}

func (m *Migrator) finalize(ctx context.Context, g source.Gslb, successor *k8gbv1.Gslb) error {
	if err := m.handOver(ctx, g, successor); err != nil {
		return err
	}
	return m.removeFinalizer(ctx, g)
}

func (m *Migrator) removeFinalizer(ctx context.Context, g source.Gslb) error {
	return kube.Patch(ctx, m.Client, g.Object, func() { controllerutil.RemoveFinalizer(g.Object, finalizer) })
}

func (m *Migrator) removeK8gbFinalizers(ctx context.Context, g source.Gslb) error {
	isK8gbs := func(name string) bool { return slices.Contains(k8gbFinalizers, name) }
	return kube.Patch(ctx, m.Client, g.Object, func() { g.SetFinalizers(slices.DeleteFunc(g.GetFinalizers(), isK8gbs)) })
}

func (m *Migrator) record(g source.Gslb, eventType, reason, note string) {
	m.Recorder.Record(events.Event{Regarding: g.Object, Type: eventType, Reason: reason, Action: "Migrate", Note: note})
}
