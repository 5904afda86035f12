// Package backup is the controller that runs a MySQL cluster's backups and restores, its backup schedules, and the archiving
// of its binary logs. The members do the work. A backup or a restore is called a job, and each attempt at one is a member's task.
//
// A cluster runs one job at a time, so the controller's key is the cluster's name, and a pass looks at all of its jobs.
// The cluster itself need not exist.
package backup

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/conditions"
	"berth.dev/berth/internal/controller/mysql/instances"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/controller/mysql/workload"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/reconcile"
)

const (
	// The workers spend their time waiting for pods.
	workers = 128
	// jobPollPeriod is how often a member is asked about its task.
	jobPollPeriod = time.Second
	callTimeout   = 10 * time.Second

	reasonClusterNotReady = "ClusterNotReady"
)

type reconciler struct {
	cached, live client.Client
	secrets      *kube.Secrets
	instances    *instances.Clients
	recorder     *events.Recorder
	// unresponsiveSince has when each job's member stopped responding, by the job's UID.
	unresponsiveSince sync.Map
}

// Setup adds the controller to the manager. live reads from the API server.
func Setup(mgr manager.Manager, live client.Client, clients *instances.Clients, secrets *kube.Secrets, recorder *events.Recorder) error {
	r := &reconciler{cached: mgr.GetClient(), live: live, secrets: secrets, instances: clients, recorder: recorder}
	jobs := handler.EnqueueRequestsFromMapFunc(clusterOfJob)
	specChanges := builder.WithPredicates(predicate.GenerationChangedPredicate{})
	return builder.ControllerManagedBy(mgr).
		Named("mysql-backups").
		WithOptions(reconcile.Workers[reconcile.Request](workers)).
		For(&perconav1.PerconaServerMySQL{}, workload.OnEdits()).
		Watches(&perconav1.PerconaServerMySQLBackup{}, jobs, specChanges).
		Watches(&perconav1.PerconaServerMySQLRestore{}, jobs, specChanges).
		Complete(reconcile.Loop(nil, r.sync))
}

func clusterOfJob(_ context.Context, object client.Object) []reconcile.Request {
	key := client.ObjectKey{Namespace: object.GetNamespace()}
	switch object := object.(type) {
	case *perconav1.PerconaServerMySQLBackup:
		key.Name = object.Spec.ClusterName
	case *perconav1.PerconaServerMySQLRestore:
		key.Name = object.Spec.ClusterName
	}
	return []reconcile.Request{{NamespacedName: key}}
}

// syncer is the state of one pass for one cluster's name.
type syncer struct {
	*reconciler

	pass *reconcile.Pass
	key  client.ObjectKey
	// cluster has a nil pointer, and workload is empty, if there is no such cluster.
	cluster  specs.Cluster
	workload *workload.Workload
	// members is nil if the cluster has no pods, or no control key.
	members *member.Client
	// responses is nil until the members have been asked.
	responses instances.Responses
	// backups are the cluster's, oldest first.
	backups []*perconav1.PerconaServerMySQLBackup
	// restores are the whole namespace's, since any of them may read these backups. They are oldest first too.
	restores []*perconav1.PerconaServerMySQLRestore
}

func (r *reconciler) sync(ctx context.Context, pass *reconcile.Pass, request reconcile.Request) error {
	s := &syncer{reconciler: r, pass: pass, key: request.NamespacedName, workload: &workload.Workload{}}
	if err := s.readJobs(ctx); err != nil {
		return err
	}
	if err := s.readCluster(ctx); err != nil {
		return err
	}
	err := errors.Join(s.runJobs(ctx), s.finalizeBackups(ctx))
	if s.clusterExists() && s.workload.IsOwned() {
		err = errors.Join(err, s.applyPolicy(ctx))
	}
	return err
}

func (s *syncer) readJobs(ctx context.Context) error {
	var backups perconav1.PerconaServerMySQLBackupList
	if err := s.cached.List(ctx, &backups, client.InNamespace(s.key.Namespace)); err != nil {
		return err
	}
	var restores perconav1.PerconaServerMySQLRestoreList
	if err := s.cached.List(ctx, &restores, client.InNamespace(s.key.Namespace)); err != nil {
		return err
	}
	for _, backup := range kube.Pointers(backups.Items) {
		if backup.Spec.ClusterName == s.key.Name {
			s.backups = append(s.backups, backup)
		}
	}
	s.restores = kube.Pointers(restores.Items)
	slices.SortFunc(s.backups, objectmeta.OlderFirst)
	slices.SortFunc(s.restores, objectmeta.OlderFirst)
	return nil
}

func (s *syncer) readCluster(ctx context.Context) error {
	cluster, err := kube.Find[perconav1.PerconaServerMySQL](ctx, s.cached, s.key.Namespace, s.key.Name)
	if err != nil || cluster == nil {
		return err
	}
	s.workload, err = workload.Read(ctx, s.cached, cluster)
	if err != nil {
		return err
	}
	s.cluster = s.workload.Cluster
	if len(s.workload.Pods) == 0 {
		return nil
	}
	s.members, err = s.instances.For(ctx, s.cluster)
	// The resources controller makes a control key that is missing.
	return client.IgnoreNotFound(err)
}

// applyPolicy runs what spec.backup asks for without a job, and reports in the condition BackupsApplied.
func (s *syncer) applyPolicy(ctx context.Context) error {
	before := s.cluster.DeepCopy()
	err := errors.Join(s.runSchedules(ctx), s.archiveBinlogs(ctx))
	if s.cluster.Spec.Backup == nil {
		conditions.Of(s.cluster).Remove(conditions.BackupsApplied)
	} else if stalled, needsEdit := errors.AsType[reconcile.StalledError](err); needsEdit {
		conditions.SetResult(s.cluster, conditions.BackupsApplied, stalled)
	} else {
		// A wait is in the condition Archiving, and a failure is retried.
		conditions.SetResult(s.cluster, conditions.BackupsApplied, nil)
	}
	return errors.Join(err, kube.UpdateStatusFrom(ctx, s.live, before, s.cluster.PerconaServerMySQL))
}

func (s *syncer) now() *metav1.Time { return new(metav1.NewTime(s.pass.Now())) }
