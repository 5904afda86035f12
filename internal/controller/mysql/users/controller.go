// Package users is the controller that applies a MySQL cluster's accounts on its primary, and keeps their passwords and
// bindings in Secrets. It reports in the condition UsersApplied.
package users

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/conditions"
	"berth.dev/berth/internal/controller/mysql/instances"
	"berth.dev/berth/internal/controller/mysql/record"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/controller/mysql/workload"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

const (
	workers = 8
	// resyncPeriod is how soon an account that was dropped by hand is back.
	resyncPeriod = 5 * time.Minute
	// recheckPeriod is for a wait that may be long, and retryPeriod for a primary that did not answer.
	recheckPeriod = time.Minute
	retryPeriod   = 2 * time.Second
	applyTimeout  = 30 * time.Second
)

type reconciler struct {
	client    client.Client
	applier   *kube.Applier
	instances *instances.Clients
}

// Setup adds the controller to the manager. live reads from the API server.
func Setup(mgr manager.Manager, live client.Client, clients *instances.Clients) error {
	r := &reconciler{client: live, applier: kube.NewApplier(live), instances: clients}
	controller := reconcile.Controller[*perconav1.PerconaServerMySQL]{Client: live, Sync: r.sync}
	return builder.ControllerManagedBy(mgr).
		Named("mysql-accounts").
		WithOptions(reconcile.Workers[reconcile.Request](workers)).
		For(&perconav1.PerconaServerMySQL{}, workload.OnEdits()).
		WatchesMetadata(&corev1.Secret{}, workload.EnqueueForSecret(mgr.GetClient())).
		Watches(&corev1.Pod{}, workload.EnqueueForChild(), builder.WithPredicates(predicate.LabelChangedPredicate{})).
		Complete(controller.Reconciler())
}

// syncer is the state of one pass over one cluster.
type syncer struct {
	*reconciler

	pass     *reconcile.Pass
	cluster  specs.Cluster
	pods     []*corev1.Pod
	accounts *accountSet
}

func (r *reconciler) sync(ctx context.Context, pass *reconcile.Pass, cluster *perconav1.PerconaServerMySQL) error {
	w, err := workload.Read(ctx, r.client, cluster)
	if err != nil {
		return err
	}
	if !w.IsOwned() {
		pass.RequeueAfter(recheckPeriod)
		return nil
	}
	pass.RequeueAfter(resyncPeriod)
	s := &syncer{reconciler: r, pass: pass, cluster: w.Cluster, pods: w.Pods, accounts: newAccountSet()}
	err = conditions.Classify(s.applyAll(ctx), resyncPeriod)
	conditions.SetResult(s.cluster, conditions.UsersApplied, err)
	return err
}

func (s *syncer) applyAll(ctx context.Context) error {
	if err := s.readAccounts(ctx); err != nil {
		return err
	}
	// The Secrets are written also while the accounts wait, so that an application can be deployed along with its database.
	wait := s.applyAccounts(ctx)
	if reconcile.IsFailure(wait) {
		return wait
	}
	if err := errors.Join(s.applyBindings(ctx), s.saveAppliedPasswords(ctx)); err != nil {
		return err
	}
	if problems := s.accounts.describeProblems(); problems != "" {
		return reconcile.Stalled(conditions.ReasonInvalid, "%s", problems).After(recheckPeriod)
	}
	return wait
}

// applyAccounts sends the accounts to the primary. It sets its delays on the pass, since another error may take the place of its own.
func (s *syncer) applyAccounts(ctx context.Context) error {
	isStandby, err := record.IsStandby(ctx, s.client, s.cluster)
	if err != nil {
		return err
	}
	if isStandby {
		// It is then up to the user to match the Secrets with the source, and the bindings follow them.
		s.accounts.applied = true
		s.pass.RequeueAfter(recheckPeriod)
		return reconcile.Waiting(conditions.ReasonStandby, "a standby has its source's accounts, and gets its own when it is promoted")
	}
	index := slices.IndexFunc(s.pods, func(pod *corev1.Pod) bool { return pod.Labels[specs.PrimaryLabel] != "" })
	if index < 0 {
		return reconcile.Waiting(conditions.ReasonNoPrimary, "the users wait for a primary")
	}
	primary := s.pods[index]
	result, err := s.sendAccounts(ctx, primary)
	if err != nil {
		s.pass.RequeueAfter(retryPeriod)
		return reconcile.Waiting(conditions.ReasonNoPrimary, "the users wait for %s: %v", primary.Name, err)
	}
	maps.Copy(s.accounts.problems, result.Errors)
	s.accounts.applied = true
	s.pass.RequeueAfter(result.NextExpiry)
	return nil
}

func (s *syncer) sendAccounts(ctx context.Context, primary *corev1.Pod) (*member.AccountsResult, error) {
	ctx, cancel := context.WithTimeout(ctx, applyTimeout)
	defer cancel()
	members, err := s.instances.For(ctx, s.cluster)
	if err != nil {
		return nil, err
	}
	return members.SetAccounts(ctx, primary.Status.PodIP, s.accounts.wanted)
}
