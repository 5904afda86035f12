package mysql

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// archivePeriod is how often members are told where binary logs go, which one that restarts has forgotten.
const archivePeriod = 5 * time.Second

// archivist sees to a cluster's backups, restores, schedules and archived binary logs. The members do the work, one job at a time.
type archivist struct {
	cached, live client.Client
	secrets      *kube.Secrets
	lines        *lines
	recorder     *events.Recorder
	// silent has since when each job's member has not answered, by the job's UID.
	silent sync.Map
}

// archiving is one reconcile for one cluster's name. The cluster itself may be nil.
type archiving struct {
	*archivist
	*survey

	key client.ObjectKey
	// line is nil if the cluster has no members to ask, or no key for that.
	line *member.Client
	// backups and restores are oldest first. The restores are the whole namespace's, since any may read these backups.
	backups  []*perconav1.PerconaServerMySQLBackup
	restores []*perconav1.PerconaServerMySQLRestore
	again    time.Duration
}

func clusterOfJob(_ context.Context, object client.Object) []reconcile.Request {
	key := client.ObjectKey{Namespace: object.GetNamespace()}
	switch o := object.(type) {
	case *perconav1.PerconaServerMySQLBackup:
		key.Name = o.Spec.ClusterName
	case *perconav1.PerconaServerMySQLRestore:
		key.Name = o.Spec.ClusterName
	}
	return []reconcile.Request{{NamespacedName: key}}
}

// Reconcile implements reconcile.Reconciler.
func (a *archivist) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	p := &archiving{archivist: a, key: request.NamespacedName, survey: &survey{workload: &workload{}}}
	if err := p.read(ctx); err != nil {
		return kube.Result(0, err)
	}
	err := errors.Join(p.runJobs(ctx), p.eraseDeleted(ctx))
	if p.exists() && p.foreign().Reason == "" {
		err = errors.Join(err, p.keepPolicy(ctx))
	}
	return kube.Result(p.again, err)
}

func (p *archiving) exists() bool { return p.PerconaServerMySQL != nil && p.DeletionTimestamp == nil }

func (p *archiving) comeBackIn(wait time.Duration) {
	if p.again == 0 || wait < p.again {
		p.again = max(wait, time.Millisecond)
	}
}

func (p *archiving) policy() perconav1.BackupPolicy { return policyOf(p.Cluster) }

func policyOf(c specs.Cluster) perconav1.BackupPolicy {
	if c.PerconaServerMySQL == nil || c.Spec.Backup == nil {
		return perconav1.BackupPolicy{}
	}
	return *c.Spec.Backup
}

func (p *archiving) read(ctx context.Context) (err error) {
	var backups perconav1.PerconaServerMySQLBackupList
	var restores perconav1.PerconaServerMySQLRestoreList
	p.Cluster, err = findCluster(ctx, p.cached, p.key)
	if err := errors.Join(err, p.cached.List(ctx, &backups, client.InNamespace(p.key.Namespace)), p.cached.List(ctx, &restores, client.InNamespace(p.key.Namespace))); err != nil {
		return err
	}
	p.restores = slices.SortedFunc(slices.Values(kube.Pointers(restores.Items)), objectmeta.OlderFirst)
	p.backups = slices.DeleteFunc(slices.SortedFunc(slices.Values(kube.Pointers(backups.Items)), objectmeta.OlderFirst), func(b *perconav1.PerconaServerMySQLBackup) bool {
		return b.Spec.ClusterName != p.key.Name
	})
	if p.PerconaServerMySQL == nil {
		return nil
	}
	p.workload, err = readWorkload(ctx, p.cached, p.Cluster)
	if err != nil || len(p.pods) == 0 {
		return err
	}
	p.line, err = p.lines.to(ctx, p.Cluster)
	// A key that is missing is the keeper's to make.
	return client.IgnoreNotFound(err)
}

// states asks the members once in a pass, and returns those that answer.
func (p *archiving) states(ctx context.Context) map[int]*member.State {
	if p.answers == nil && p.line != nil {
		p.askStates(ctx, p.line)
	}
	states := map[int]*member.State{}
	for ordinal, said := range p.answers {
		if said.err == nil {
			states[ordinal] = said.state
		}
	}
	return states
}

// addressOf is empty for a pod that is gone, or has yet to start.
func (p *archiving) addressOf(pod string) string {
	for _, candidate := range p.pods {
		if candidate.Name == pod {
			return candidate.Status.PodIP
		}
	}
	return ""
}
