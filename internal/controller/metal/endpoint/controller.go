// Package endpoint makes a BMC and a BMCSecret for each Endpoint whose MAC address is a BMC's, by --mac-prefixes-file.
package endpoint

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/hardware"
	"berth.dev/berth/internal/controller/metal/index"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
)

type reconciler struct {
	client   client.Client
	prefixes []MACPrefix
}

// Setup adds the controller to the manager.
func Setup(mgr manager.Manager, prefixes []MACPrefix) error {
	r := &reconciler{client: mgr.GetClient(), prefixes: prefixes}
	controller := reconcile.Controller[*metalv1.Endpoint]{
		Client: r.client,
		Sync:   r.sync,
		SetOutcome: func(endpoint *metalv1.Endpoint, outcome status.Outcome) {
			status.ConditionsOf(endpoint, &endpoint.Status.Conditions).Record(outcome)
		},
	}
	edited := builder.WithPredicates(predicate.Or(predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}))
	sameMAC := reconcile.EnqueueIndexed(r.client, &metalv1.EndpointList{}, index.ByMAC, func(changed client.Object) client.ObjectKey {
		return client.ObjectKey{Name: index.MAC(changed.(*metalv1.Endpoint).Spec.MACAddress)}
	})
	return builder.ControllerManagedBy(mgr).
		For(&metalv1.Endpoint{}).
		WithOptions(reconcile.Workers[reconcile.Request](1)).
		Watches(&metalv1.BMC{}, &handler.EnqueueRequestForObject{}, edited).
		Watches(&metalv1.Endpoint{}, sameMAC, edited).
		Complete(controller.Reconciler())
}

func (r *reconciler) sync(ctx context.Context, pass *reconcile.Pass, endpoint *metalv1.Endpoint) error {
	if metalv1.OperationOf(endpoint) == metalv1.OperationIgnore {
		return reconcile.ErrorFor(hardware.Ignored)
	}
	if err := r.checkUniqueMAC(ctx, endpoint); err != nil {
		return err
	}
	prefix, isBMC := findBMCPrefix(r.prefixes, endpoint.Spec.MACAddress)
	if !isBMC {
		pass.SetReady("NoBMCPrefix", "no entry of --mac-prefixes-file makes it a BMC")
		return nil
	}
	if err := r.ensureBMC(ctx, endpoint, prefix); err != nil {
		return err
	}
	pass.SetReady("BMC", "it is BMC %s", endpoint.Name)
	return nil
}

// checkUniqueMAC lets only the oldest of the Endpoints with one address go on.
func (r *reconciler) checkUniqueMAC(ctx context.Context, endpoint *metalv1.Endpoint) error {
	mac := index.MAC(endpoint.Spec.MACAddress)
	if mac == "" {
		return nil
	}
	var endpoints metalv1.EndpointList
	if err := r.client.List(ctx, &endpoints, client.MatchingFields{index.ByMAC: mac}); err != nil {
		return err
	}
	for _, other := range kube.Pointers(endpoints.Items) {
		if objectmeta.OlderFirst(other, endpoint) < 0 {
			return reconcile.Stalled("DuplicateMACAddress", "Endpoint %s has the same macAddress: delete one of them", other.Name)
		}
	}
	return nil
}

// ensureBMC never updates a BMC, because that may have been given new credentials or settings since it was made.
func (r *reconciler) ensureBMC(ctx context.Context, endpoint *metalv1.Endpoint, prefix MACPrefix) error {
	bmc, err := kube.Find[metalv1.BMC](ctx, r.client, "", endpoint.Name)
	switch {
	case err != nil:
		return err
	case bmc == nil:
		return r.createBMC(ctx, endpoint, prefix)
	case bmc.Spec.EndpointRef == nil || bmc.Spec.EndpointRef.Name != endpoint.Name:
		return reconcile.Waiting("BMCNotOwned", "BMC %s is for another address: delete it, or rename the Endpoint", bmc.Name)
	}
	return nil
}

func (r *reconciler) createBMC(ctx context.Context, endpoint *metalv1.Endpoint, prefix MACPrefix) error {
	// The secret has no owner, so that a rotated password outlives an Endpoint that is made again.
	credentials := prefix.DefaultCredentials[0]
	secret := &metalv1.BMCSecret{
		ObjectMeta: metav1.ObjectMeta{Name: endpoint.Name},
		Data:       map[string][]byte{"username": []byte(credentials.Username), "password": []byte(credentials.Password)},
	}
	if err := r.client.Create(ctx, secret); client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	bmc := &metalv1.BMC{
		ObjectMeta: metav1.ObjectMeta{Name: endpoint.Name, Labels: endpoint.Labels},
		Spec: metalv1.BMCSpec{
			EndpointRef:  &corev1.LocalObjectReference{Name: endpoint.Name},
			BMCSecretRef: corev1.LocalObjectReference{Name: endpoint.Name},
			Protocol: metalv1.Protocol{
				Name:               prefix.Protocol,
				Port:               prefix.Port,
				Scheme:             prefix.Scheme,
				CABundle:           prefix.CABundle,
				InsecureSkipVerify: prefix.InsecureSkipVerify,
			},
		},
	}
	if err := controllerutil.SetControllerReference(endpoint, bmc, kube.Scheme); err != nil {
		return err
	}
	return r.client.Create(ctx, bmc)
}
