// Package gslbs stores the engine's result for a Gslb of any group: its embedded Ingress, its DNSEndpoint and its status.
package gslbs

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/gslb/engine"
	"berth.dev/berth/internal/controller/gslb/migrate"
	"berth.dev/berth/internal/controller/gslb/resources"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
)

// Writer writes Gslbs and the objects that they own.
type Writer struct {
	Client client.Client
	// GeoTag names this site.
	GeoTag   string
	Migrator *migrate.Migrator
}

// Sync stores one result. It works on the Gslb as the engine has read it, so that the status always describes that version.
func (w *Writer) Sync(ctx context.Context, result *engine.Result) error {
	g := result.Gslb.DeepCopy()
	handled, err := w.Migrator.Sync(ctx, g)
	if err != nil {
		return err
	}
	if handled || g.GetDeletionTimestamp() != nil {
		return nil
	}

	var ingressErr error
	if g.EmbedsIngress() {
		ingress, err := resources.EnsureIngress(ctx, w.Client, g)
		if err == nil && ingress.ResourceVersion != result.Observed.SourceVersion {
			// The engine has yet to read this version of the Ingress, and will publish a new result when it has.
			return nil
		}
		ingressErr = classify(err, source.Ingress.Kind, g.GetName())
	}
	if result.Initializing || kube.IsStale(ingressErr) {
		return kube.StaleIfGone(ingressErr)
	}

	err = resources.EnsureMirror(ctx, w.Client, g, result.Answers)
	mirrorErr := classify(err, source.DNSEndpoint.Kind, g.GetName())
	writeErr := errors.Join(kube.StaleIfGone(ingressErr), kube.StaleIfGone(mirrorErr))
	if kube.IsStale(mirrorErr) {
		return writeErr
	}

	problems := outcomesOf(ingressErr, mirrorErr)
	statusErr := kube.UpdateStatus(ctx, w.Client, g.Object, func() { setStatus(g, result, w.GeoTag, problems) })
	return errors.Join(writeErr, statusErr)
}

// classify turns the error of writing an owned object into a wait or a stall, where trying again cannot help.
func classify(err error, kind, name string) error {
	switch {
	case errors.Is(err, kube.ErrNotOwned):
		return reconcile.Waiting(kind+"NotOwned", "%s %s belongs to something else: delete it, or rename the Gslb", kind, name)
	case apierrors.IsInvalid(err):
		return reconcile.Stalled("Invalid"+kind, "%v", err)
	}
	return err
}

func outcomesOf(errs ...error) []status.Outcome {
	var outcomes []status.Outcome
	for _, err := range errs {
		if err != nil {
			outcomes = append(outcomes, reconcile.OutcomeOf(err))
		}
	}
	return outcomes
}
