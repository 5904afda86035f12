package gslb

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/api"
	externaldnsv1 "berth.dev/berth/api/externaldns/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	legacyv1 "berth.dev/berth/api/k8gblegacy/v1beta1"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/status"
)

// migrationFinalizer keeps the garbage collector from the Ingress until that has lost its owner.
const migrationFinalizer = "k8gb.io/legacy-migration-protection"

var migrated = status.Ready("Migrated", "the k8gb.io Gslb of this name has taken over, and this one can be deleted")

// migrate moves a Gslb of the former group on, and reports whether that is all there is to do for it.
// The old one is served until the new one has a status, so that no host goes unanswered in between.
func (w *writer) migrate(ctx context.Context, g source.Gslb) (handled bool, err error) {
	moving, deleted := g.IsMigrating() || g.IsMigrated(), g.GetDeletionTimestamp() != nil
	setFinalizer := func(change func(client.Object, string) bool) error {
		return kube.Patch(ctx, w.client, g.Object, func() { change(g.Object, migrationFinalizer) })
	}
	if !moving {
		if !deleted && g.Conditions().Current(api.ConditionReady) == nil {
			w.tell(g, corev1.EventTypeWarning, "LegacyDeprecated", "The group k8gb.absa.oss is deprecated. The label "+k8gbv1.MigrationRequestedLabel+"=true moves this Gslb to k8gb.io.")
		}
		return false, setFinalizer(controllerutil.RemoveFinalizer)
	}
	successor, err := kube.Find[k8gbv1.Gslb](ctx, w.client, g.GetNamespace(), g.GetName())
	switch {
	case err != nil:
		return true, err
	case deleted:
		if err := w.handOver(ctx, g, successor); err != nil {
			return true, err
		}
		return true, setFinalizer(controllerutil.RemoveFinalizer)
	}
	if err := setFinalizer(controllerutil.AddFinalizer); err != nil {
		return true, err
	}
	if successor == nil && !g.IsMigrated() {
		return w.createSuccessor(ctx, g)
	}
	if err := w.handOver(ctx, g, successor); err != nil {
		return true, err
	}
	if g.IsMigrated() {
		return true, w.retire(ctx, g)
	}
	if source.GslbOf(successor).Conditions().Current(api.ConditionReady) == nil {
		return true, nil
	}
	return true, kube.Patch(ctx, w.client, g.Object, func() { objectmeta.MergeLabels(g, map[string]string{k8gbv1.MigratedLabel: "true"}) })
}

// createSuccessor leaves a Gslb whose Ingress cannot be made to the ordinary sync, which says why.
func (w *writer) createSuccessor(ctx context.Context, g source.Gslb) (handled bool, err error) {
	successor := &k8gbv1.Gslb{ObjectMeta: metav1.ObjectMeta{Namespace: g.GetNamespace(), Name: g.GetName()}, Spec: *g.Spec.DeepCopy()}
	objectmeta.InheritAnnotations(successor, g, func(string) bool { return true })
	if g.EmbedsIngress() {
		if _, err := w.ensureIngress(ctx, g); err != nil {
			return false, nil
		}
		successor.Spec.Ingress = k8gbv1.IngressSpec{}
		successor.Spec.ResourceRef = k8gbv1.ResourceRef{APIVersion: networkingv1.SchemeGroupVersion.String(), Kind: source.Ingress.Kind, Name: g.GetName()}
	}
	if err := w.client.Create(ctx, successor); err != nil {
		if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) {
			_ = kube.UpdateStatus(ctx, w.client, g.Object, func() { g.Conditions().Record(status.Retrying(err)) })
		}
		return true, err
	}
	w.tell(g, corev1.EventTypeNormal, "LegacyMigrated", "Made the k8gb.io Gslb of this name, which takes over.")
	return true, nil
}

// handOver takes the old Gslb off its objects' owners. The successor, if there is one, gets those that it would make.
func (w *writer) handOver(ctx context.Context, g source.Gslb, successor *k8gbv1.Gslb) error {
	for _, child := range []client.Object{&networkingv1.Ingress{}, &externaldnsv1.DNSEndpoint{}} {
		if err := w.client.Get(ctx, client.ObjectKeyFromObject(g), child); apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return err
		}
		if !metav1.IsControlledBy(child, g) {
			continue
		}
		_, isMirror := child.(*externaldnsv1.DNSEndpoint)
		err := kube.Patch(ctx, w.client, child, func() {
			owners := slices.DeleteFunc(child.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == g.GetUID() })
			if successor != nil && (isMirror || source.GslbOf(successor).EmbedsIngress()) {
				owners = append(owners, *metav1.NewControllerRef(successor, k8gbv1.GroupVersion.WithKind(source.TodaysGslb.Kind)))
			}
			if successor != nil || !isMirror {
				child.SetOwnerReferences(owners)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) retire(ctx context.Context, g source.Gslb) error {
	if g.Conditions().Outcome() == migrated {
		return nil
	}
	w.tell(g, corev1.EventTypeWarning, "LegacyIgnored", "This Gslb has no effect any more. Edit the k8gb.io Gslb of its name.")
	return kube.UpdateStatus(ctx, w.client, g.Object, func() {
		g.Object.(*legacyv1.Gslb).Status = k8gbv1.GslbStatus{}
		g.Conditions().Record(migrated)
	})
}

func (w *writer) tell(g source.Gslb, eventType, reason, note string) {
	w.recorder.Record(events.Event{Regarding: g.Object, Type: eventType, Reason: reason, Action: "Migrate", Note: note})
}
