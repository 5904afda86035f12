// Package rabbitmq makes each RabbitmqCluster a provisioned service.
package rabbitmq

import (
	"bytes"
	"context"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/kube"
	"berth.dev/berth/internal/report"
)

const (
	pauseLabel            = "rabbitmq.com/pauseReconciliation"
	secretIndex           = "secret"
	reasonExternalMissing = "ExternalSecretMissing"
	noPods                = "this version of berth runs no RabbitMQ pods"
)

type reconciler struct{ client client.Client }

// Setup adds the controller to the manager.
func Setup(ctx context.Context, mgr manager.Manager) error {
	r := &reconciler{mgr.GetClient()}
	err := mgr.GetFieldIndexer().IndexField(ctx, &rabbitmqv1.RabbitmqCluster{}, secretIndex, func(cluster client.Object) []string {
		return []string{secretName(cluster.(*rabbitmqv1.RabbitmqCluster))}
	})
	if err != nil {
		return err
	}
	return builder.ControllerManagedBy(mgr).For(&rabbitmqv1.RabbitmqCluster{}).WithOptions(kube.Workers[reconcile.Request](4)).
		WatchesMetadata(&corev1.Secret{}, kube.EnqueueIndexed(r.client, &rabbitmqv1.RabbitmqClusterList{}, secretIndex, client.ObjectKeyFromObject)).
		Complete(kube.Reconciler(r.client, conditions, r.sync))
}

func conditions(cluster *rabbitmqv1.RabbitmqCluster) kube.Conditions {
	return kube.ConditionsOf(cluster, &cluster.Status.Conditions)
}

func secretName(cluster *rabbitmqv1.RabbitmqCluster) string {
	if external := cluster.Spec.SecretBackend.ExternalSecret.Name; external != "" {
		return external
	}
	return cluster.Name + "-default-user"
}

func (r *reconciler) sync(ctx context.Context, cluster *rabbitmqv1.RabbitmqCluster) (kube.Outcome, error) {
	if cluster.Labels[pauseLabel] == "true" {
		return kube.Waiting("Paused", "the label %s is set", pauseLabel), nil
	}
	conditions(cluster).SetStatus("AllReplicasReady", metav1.ConditionUnknown, "MissingStatefulSet", noPods)
	conditions(cluster).Set("ClusterAvailable", false, "NoEndpointsAvailable", noPods)
	ignored := []kube.Ignored{{Fields: kube.FieldsSet("spec", cluster.Spec, "secretBackend"), Why: noPods}}
	if cluster.Spec.SecretBackend.Vault != nil {
		ignored = append(ignored, kube.Ignored{Fields: []string{"spec.secretBackend.vault"}, Why: "berth does not read Vault"})
	}
	conditions(cluster).SetUnsupported(ignored...)

	obstacle, err := r.syncSecret(ctx, cluster)
	if err != nil {
		return kube.Outcome{}, err
	}
	if obstacle.Reason != "" {
		// A misspelt externalSecret must not take away the binding that works.
		if last := cluster.Status.Binding; obstacle.Reason != reasonExternalMissing || last == nil || last.Name == secretName(cluster) {
			cluster.Status.Binding, cluster.Status.DefaultUser = nil, nil
		}
		return obstacle, nil
	}
	cluster.Status.Binding = &corev1.LocalObjectReference{Name: secretName(cluster)}
	cluster.Status.DefaultUser = &rabbitmqv1.DefaultUser{
		SecretReference: &rabbitmqv1.SecretReference{
			Name: secretName(cluster), Namespace: cluster.Namespace,
			Keys: map[string]string{usernameKey: usernameKey, passwordKey: passwordKey},
		},
		ServiceReference: &rabbitmqv1.ServiceReference{Name: cluster.Name, Namespace: cluster.Namespace},
	}
	return kube.Waiting("PodsNotRun", "the binding is ready, but %s", noPods), nil
}

// syncSecret returns what keeps the cluster from having a binding, if anything does.
func (r *reconciler) syncSecret(ctx context.Context, cluster *rabbitmqv1.RabbitmqCluster) (none kube.Outcome, err error) {
	if vault := cluster.Spec.SecretBackend.Vault; vault != nil && vault.DefaultUserPath != "" {
		return kube.Waiting("CredentialsInVault", "berth does not read Vault, and makes no Secret in its place: use secretBackend.externalSecret"), nil
	}
	name := secretName(cluster)
	secret, err := kube.Find[corev1.Secret](ctx, r.client, cluster.Namespace, name)
	if err != nil {
		return none, err
	}
	hasCredentials := secret != nil && len(secret.Data[usernameKey]) > 0 && len(secret.Data[passwordKey]) > 0
	switch {
	case cluster.Spec.SecretBackend.ExternalSecret.Name != "":
		if !hasCredentials {
			return kube.Waiting(reasonExternalMissing, "Secret %s must exist, with a username and a password", name), nil
		}
		return none, nil
	case secret == nil:
		secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Name: name}, Type: corev1.SecretTypeOpaque}
		if err := controllerutil.SetControllerReference(cluster, secret, kube.Scheme); err != nil {
			return none, err
		}
	case metav1.IsControlledBy(secret, cluster):
	// Making the Secret beforehand is how people choose credentials. It stays theirs, and outlives the cluster.
	case metav1.GetControllerOf(secret) != nil || !hasCredentials:
		return kube.Waiting("SecretNotOwned",
			"Secret %s belongs to something else: delete it, or name it in secretBackend.externalSecret", name), nil
	}
	return r.fillSecret(ctx, cluster, secret)
}

func (r *reconciler) fillSecret(ctx context.Context, cluster *rabbitmqv1.RabbitmqCluster, secret *corev1.Secret) (none kube.Outcome, err error) {
	data, err := bindingData(cluster, secret.Data)
	if err != nil {
		return kube.Invalid("InvalidConfiguration", "the default user's name or password cannot be used: %v", err), nil
	}
	if secret.Immutable != nil && *secret.Immutable && !maps.EqualFunc(data, secret.Data, bytes.Equal) {
		return kube.Invalid("SecretImmutable", "Secret %s is immutable, and lacks the binding's entries: name it in secretBackend.externalSecret", secret.Name), nil
	}
	edit := func() {
		secret.Data = data
		if metav1.IsControlledBy(secret, cluster) {
			inherit(secret, cluster)
		}
	}
	if secret.ResourceVersion == "" {
		edit()
		return none, r.client.Create(ctx, secret)
	}
	return none, kube.Patch(ctx, r.client, secret, edit)
}

func inherit(child client.Object, cluster *rabbitmqv1.RabbitmqCluster) {
	labels := map[string]string{
		"app.kubernetes.io/name":      cluster.Name,
		"app.kubernetes.io/component": "rabbitmq",
		"app.kubernetes.io/part-of":   "rabbitmq",
	}
	for key, value := range cluster.Labels {
		if !strings.HasPrefix(key, "app.kubernetes.io") {
			labels[key] = value
		}
	}
	kube.MergeLabels(child, labels)
	kube.InheritAnnotations(child, cluster, func(key string) bool {
		return !strings.Contains(key, "kubernetes.io") && !strings.Contains(key, "k8s.io")
	})
}

// Report lists the brokers of one namespace or of all.
func Report(ctx context.Context, reader client.Reader, namespace string) ([]report.Table, error) {
	var clusters rabbitmqv1.RabbitmqClusterList
	if err := reader.List(ctx, &clusters, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	table := report.Table{Title: "RabbitMQ clusters", Kind: "RabbitmqCluster", Facts: []string{"binding"}}
	for _, cluster := range kube.Pointers(clusters.Items) {
		binding := ""
		if cluster.Status.Binding != nil {
			binding = cluster.Status.Binding.Name
		}
		table.Add(cluster, conditions(cluster).Outcome(), binding)
	}
	return []report.Table{table}, nil
}
