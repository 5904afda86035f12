// Package gslb publishes a Gslb's hosts and follows the health of their Services.
package gslb

import (
	"context"
	"errors"
	"maps"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	ohmyglbv1 "berth.dev/berth/api/ohmyglb/v1beta1"
	"berth.dev/berth/internal/kube"
	"berth.dev/berth/internal/report"
)

// serviceIndex finds the Gslbs that lead to a Service.
const serviceIndex = "services"

type reconciler struct{ client client.Client }

// Setup adds the controller to the manager.
func Setup(ctx context.Context, mgr manager.Manager) error {
	r := &reconciler{mgr.GetClient()}
	err := mgr.GetFieldIndexer().IndexField(ctx, &ohmyglbv1.Gslb{}, serviceIndex, func(gslb client.Object) []string {
		return servicesOf(gslb.(*ohmyglbv1.Gslb).Spec.Ingress)
	})
	if err != nil {
		return err
	}
	return builder.ControllerManagedBy(mgr).For(&ohmyglbv1.Gslb{}).WithOptions(kube.Workers[reconcile.Request](4)).
		// By name, not by owner, to notice when another's Ingress makes way.
		Watches(&networkingv1.Ingress{}, &handler.EnqueueRequestForObject{}).
		Watches(&corev1.Service{}, r.usersOf(client.Object.GetName)).
		Watches(&discoveryv1.EndpointSlice{}, r.usersOf(func(slice client.Object) string {
			return slice.GetLabels()[discoveryv1.LabelServiceName]
		})).
		Complete(kube.Reconciler(r.client, conditions, r.sync))
}

func (r *reconciler) usersOf(service func(client.Object) string) handler.EventHandler {
	return kube.EnqueueIndexed(r.client, &ohmyglbv1.GslbList{}, serviceIndex, func(object client.Object) client.ObjectKey {
		return client.ObjectKey{Namespace: object.GetNamespace(), Name: service(object)}
	})
}

func conditions(gslb *ohmyglbv1.Gslb) kube.Conditions {
	return kube.ConditionsOf(gslb, &gslb.Status.Conditions)
}

func (r *reconciler) sync(ctx context.Context, gslb *ohmyglbv1.Gslb) (kube.Outcome, error) {
	health, err := observeHealth(ctx, r.client, gslb)
	if err != nil {
		return kube.Outcome{}, err
	}
	gslb.Status.ServiceHealth = health
	conditions(gslb).SetUnsupported(kube.Ignored{Fields: []string{"spec.strategy"}, Why: "berth serves no DNS"})

	ingress := &networkingv1.Ingress{ObjectMeta: metav1.ObjectMeta{Namespace: gslb.Namespace, Name: gslb.Name}}
	err = kube.EnsureOwned(ctx, r.client, gslb, ingress, func() {
		kube.MergeLabels(ingress, map[string]string{"app.k8gb.io/managed-by": "gslb"})
		kube.InheritAnnotations(ingress, gslb, func(string) bool { return true })
		// The class is not in this API: admission or a person sets it.
		class := ingress.Spec.IngressClassName
		ingress.Spec = convertIngress(gslb.Spec.Ingress)
		ingress.Spec.IngressClassName = class
	})
	switch {
	case errors.Is(err, kube.ErrNotOwned):
		return kube.Waiting("IngressNotOwned", "Ingress %s belongs to something else: delete it, or rename the Gslb", gslb.Name), nil
	case apierrors.IsInvalid(err):
		return kube.Invalid("InvalidIngress", "%v", err), nil
	case err == nil:
		gslb.Status.ManagedHosts = hostsOf(gslb.Spec.Ingress)
	}
	return healthOutcome(health), err
}

// Report lists the Gslbs of one namespace or of all.
func Report(ctx context.Context, reader client.Reader, namespace string) ([]report.Table, error) {
	var list ohmyglbv1.GslbList
	if err := reader.List(ctx, &list, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	table := report.Table{Title: "Global load balancers", Kind: "Gslb", Facts: []string{"hosts", "services"}}
	for _, gslb := range kube.Pointers(list.Items) {
		health, err := observeHealth(ctx, reader, gslb)
		if err != nil {
			return nil, err
		}
		outcome := conditions(gslb).Outcome()
		if !maps.Equal(health, gslb.Status.ServiceHealth) {
			outcome = kube.Unseen
		}
		var services []string
		for _, name := range servicesOf(gslb.Spec.Ingress) {
			services = append(services, name+"="+string(health[name]))
		}
		table.Add(gslb, outcome, report.Some(hostsOf(gslb.Spec.Ingress)), report.Some(services))
	}
	return []report.Table{table}, nil
}
