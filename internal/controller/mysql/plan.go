package mysql

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/runtime/dryrun"
	"berth.dev/berth/internal/runtime/kube"
)

// Plan finds the pods that would be replaced or stopped, and the restores that would run.
func Plan(ctx context.Context, world *dryrun.Overlay) (changes dryrun.Changes, _ error) {
	if world.Edits(kind, restoreKind, "ConfigMap", "Secret") == 0 {
		return nil, nil
	}
	var clusters perconav1.PerconaServerMySQLList
	var restores perconav1.PerconaServerMySQLRestoreList
	if err := errors.Join(world.Live.List(ctx, &clusters), world.List(ctx, &restores)); err != nil {
		return nil, err
	}
	for _, restore := range kube.Pointers(restores.Items) {
		if !world.Has(restore) || restore.Status.State != "" || restoreJob(restore).isCopy() {
			continue
		}
		c := specs.Cluster{PerconaServerMySQL: &perconav1.PerconaServerMySQL{ObjectMeta: metav1.ObjectMeta{Namespace: restore.Namespace, Name: restore.Spec.ClusterName}}}
		if r, _ := findRecord(ctx, world, c); r == nil || !r.hasRestored(restore) {
			changes.Add(restoreKind, restore, dryrun.Restores, []string{restore.Spec.ClusterName}, "replaces all data of %s", restore.Spec.ClusterName).Destructive = true
		}
	}
	for _, cluster := range kube.Pointers(clusters.Items) {
		after, err := findCluster(ctx, world, client.ObjectKeyFromObject(cluster))
		if after.PerconaServerMySQL == nil {
			return nil, err
		}
		if err := foreseePods(ctx, world, specs.Cluster{PerconaServerMySQL: cluster}, after, &changes); err != nil {
			return nil, err
		}
	}
	return changes, nil
}

func foreseePods(ctx context.Context, world *dryrun.Overlay, before, after specs.Cluster, changes *dryrun.Changes) error {
	w, err := readWorkload(ctx, world, after)
	if err != nil || w.set == nil || before.CheckVolume() != nil {
		return err
	}
	if obstacle := (&keeping{workload: w}).checkSpec(); obstacle.Reason != "" {
		if world.Has(after.PerconaServerMySQL) {
			changes.Add(kind, after, dryrun.Fails, nil, "stays as it is: %s", obstacle.Message)
		}
		return nil
	}
	old, oldErr := templatesOf(ctx, world.Live, before)
	next, nextErr := templatesOf(ctx, world, after)
	if err := errors.Join(oldErr, nextErr); err != nil {
		return err
	}
	size := after.Spec.MySQL.Size
	if after.Spec.Pause {
		size = 0
	}
	pods := dryrun.Pods{Set: w.set.Name, Running: *w.set.Spec.Replicas, Wanted: size, ByHand: after.Spec.UpdateStrategy == "OnDelete"}
	isUpdated := kube.AsksForUpdate(before, after, conditions(before))
	pods.Changed = isUpdated || !equality.Semantic.DeepEqual(old[specs.MySQL], next[specs.MySQL])
	changes.AddPods(kind, after, pods)
	if before.Proxy() == specs.HAProxy && !before.Spec.Pause {
		pods.Set, pods.Running, pods.Wanted = after.NameOf(specs.HAProxy), before.Spec.Proxy.HAProxy.Size, 0
		pods.Changed = isUpdated || !equality.Semantic.DeepEqual(old[specs.HAProxy], next[specs.HAProxy])
		if after.Proxy() == specs.HAProxy && !after.Spec.Pause {
			pods.Wanted = after.Spec.Proxy.HAProxy.Size
		}
		changes.AddPods(kind, after, pods)
	}
	return nil
}

// templatesOf builds the pods as the keeper does, but for berth's own image, which an apply does not change.
func templatesOf(ctx context.Context, reader client.Reader, c specs.Cluster) (map[specs.Part]corev1.PodTemplateSpec, error) {
	config, err := readConfig(ctx, reader, c, specs.MySQL, c.Spec.MySQL.Configuration)
	logins, _, loginsErr := monitoringLogins(ctx, reader, c)
	in := specs.Inputs{Tuning: c.Tuning().Data[specs.ConfigKeys[specs.MySQL]], Config: config, Monitoring: logins}
	templates := map[specs.Part]corev1.PodTemplateSpec{specs.MySQL: c.MemberSet(in, 0).Spec.Template}
	err = errors.Join(err, loginsErr)
	if err == nil && c.Proxy() == specs.HAProxy {
		config, err = readConfig(ctx, reader, c, specs.HAProxy, c.Spec.Proxy.HAProxy.Configuration)
		templates[specs.HAProxy] = c.ProxySet(specs.Inputs{Config: config}).Spec.Template
	}
	return templates, err
}
