// Package mysql runs each PerconaServerMySQL. Controllers share the work, so that none waits for another: one each
// for the cluster's objects, its members, its accounts, its backups and its images. The rules that admit a cluster are in its CRD.
package mysql

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/kube"
)

// PartOf is in the label app.kubernetes.io/part-of of all clusters' objects.
const PartOf = specs.PartOf

const secretIndex = "secrets"

// Setup adds the controllers to the manager. instanceImage has berth-instance.
func Setup(ctx context.Context, mgr manager.Manager, instanceImage string) error {
	live, err := kube.NewClient(mgr.GetConfig())
	if err != nil {
		return err
	}
	if err := mgr.GetFieldIndexer().IndexField(ctx, &perconav1.PerconaServerMySQL{}, secretIndex, secretsOf); err != nil {
		return err
	}
	children := handler.EnqueueRequestsFromMapFunc(clusterOf)
	secrets := kube.EnqueueIndexed(mgr.GetClient(), &perconav1.PerconaServerMySQLList{}, secretIndex, client.ObjectKeyFromObject)
	edits := builder.WithPredicates(predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}))
	jobs, jobEdits := handler.EnqueueRequestsFromMapFunc(clusterOfJob), builder.WithPredicates(predicate.GenerationChangedPredicate{})
	controller := func(name string, workers int) *builder.Builder {
		return builder.ControllerManagedBy(mgr).Named(name).WithOptions(kube.Workers[reconcile.Request](workers))
	}
	held, err := kube.NewSecrets(ctx, mgr.GetCache(), live)
	if err != nil {
		return err
	}
	recorder, err := events.NewRecorder(ctx, mgr.GetConfig(), "mysql")
	if err != nil {
		return err
	}
	lines := newLines(mgr.GetCache(), live)
	// The members' workers spend their time waiting for pods, a second for each that is silent.
	const keepers, tenders = 8, 128
	return errors.Join(
		controller("mysql-objects", keepers).For(&perconav1.PerconaServerMySQL{}, edits).WatchesMetadata(&corev1.Secret{}, secrets).
			Watches(&corev1.PersistentVolumeClaim{}, children).Watches(&appsv1.StatefulSet{}, children, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
			Watches(&corev1.ConfigMap{}, children).WatchesMetadata(&corev1.Service{}, children).
			WatchesMetadata(&policyv1.PodDisruptionBudget{}, children, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
			Complete(kube.BackOff(&keeper{client: live, applier: kube.NewApplier(live), lines: lines, instanceImage: instanceImage})),
		controller("mysql-members", tenders).For(&perconav1.PerconaServerMySQL{}).
			Watches(&corev1.Pod{}, children).Watches(&appsv1.StatefulSet{}, children).Watches(&corev1.ConfigMap{}, children).WatchesMetadata(&corev1.Service{}, children).
			Complete(kube.BackOff(&tender{
				cached: mgr.GetClient(), live: live, applier: kube.NewApplier(mgr.GetClient()),
				secrets: held, lines: lines, recorder: recorder, missed: lru.New(1 << 12),
			})),
		controller("mysql-accounts", keepers).For(&perconav1.PerconaServerMySQL{}, edits).WatchesMetadata(&corev1.Secret{}, secrets).
			Watches(&corev1.Pod{}, children, builder.WithPredicates(predicate.LabelChangedPredicate{})).
			Complete(kube.BackOff(&accountant{client: live, applier: kube.NewApplier(live), lines: lines})),
		controller("mysql-backups", tenders).For(&perconav1.PerconaServerMySQL{}, edits).
			Watches(&perconav1.PerconaServerMySQLBackup{}, jobs, jobEdits).Watches(&perconav1.PerconaServerMySQLRestore{}, jobs, jobEdits).
			Complete(kube.BackOff(&archivist{cached: mgr.GetClient(), live: live, secrets: held, lines: lines, recorder: recorder})),
		controller("mysql-versions", tenders).For(&perconav1.PerconaServerMySQL{}, edits).Complete(kube.BackOff(&versioner{client: live})),
	)
}

func secretsOf(cluster client.Object) []string {
	c := specs.Cluster{PerconaServerMySQL: cluster.(*perconav1.PerconaServerMySQL)}
	names := []string{
		c.KeyName(), c.TLSName(), c.AuthorityName(), c.PasswordsName(), c.AppliedPasswordsName(), c.BindingName(specs.Root),
		c.NameOf(specs.MySQL), c.NameOf(specs.HAProxy),
	}
	for _, user := range c.Spec.Users {
		password, _, _ := c.PasswordOf(user)
		names = append(names, password, c.BindingName(user.Name))
	}
	return names
}

func clusterOf(_ context.Context, child client.Object) []reconcile.Request {
	name := child.GetLabels()[specs.InstanceLabel]
	if name == "" || child.GetLabels()[specs.PartOfLabel] != PartOf {
		return nil
	}
	return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: child.GetNamespace(), Name: name}}}
}

// findCluster returns a cluster whose pointer is nil if there is none.
func findCluster(ctx context.Context, reader client.Reader, key client.ObjectKey) (specs.Cluster, error) {
	cluster, err := kube.Find[perconav1.PerconaServerMySQL](ctx, reader, key.Namespace, key.Name)
	return specs.Cluster{PerconaServerMySQL: cluster}, err
}
