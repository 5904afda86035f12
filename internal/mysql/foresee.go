package mysql

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/future"
	"berth.dev/berth/internal/kube"
	"berth.dev/berth/internal/mysql/objects"
)

// Foresee finds the pods that would be replaced or stopped, and the restores that would run.
func Foresee(ctx context.Context, world *future.World) (changes future.Changes, _ error) {
	if world.Edits(kind, restoreKind, "ConfigMap", "Secret") == 0 {
		return nil, nil
	}
	var clusters perconav1.PerconaServerMySQLList
	var restores perconav1.PerconaServerMySQLRestoreList
	if err := errors.Join(world.Now.List(ctx, &clusters), world.List(ctx, &restores)); err != nil {
		return nil, err
	}
	for _, restore := range kube.Pointers(restores.Items) {
		if !world.Has(restore) || restore.Status.State != "" || restoreJob(restore).isCopy() {
			continue
		}
		c := objects.Cluster{PerconaServerMySQL: &perconav1.PerconaServerMySQL{ObjectMeta: metav1.ObjectMeta{Namespace: restore.Namespace, Name: restore.Spec.ClusterName}}}
		if r, _ := findRecord(ctx, world, c); r == nil || !r.hasRestored(restore) {
			changes.Add(restoreKind, restore, future.Restores, []string{restore.Spec.ClusterName}, "replaces all data of %s", restore.Spec.ClusterName).Destructive = true
		}
	}
	for _, cluster := range kube.Pointers(clusters.Items) {
		after, err := findCluster(ctx, world, client.ObjectKeyFromObject(cluster))
		if after.PerconaServerMySQL == nil {
			return nil, err
		}
		if err := foreseePods(ctx, world, objects.Cluster{PerconaServerMySQL: cluster}, after, &changes); err != nil {
			return nil, err
		}
	}
	return changes, nil
}

func foreseePods(ctx context.Context, world *future.World, before, after objects.Cluster, changes *future.Changes) error {
	w, err := readWorkload(ctx, world, after)
	if err != nil || w.set == nil || before.CheckVolume() != nil {
		return err
	}
	if obstacle := (&keeping{workload: w}).checkSpec(); obstacle.Reason != "" {
		if world.Has(after.PerconaServerMySQL) {
			changes.Add(kind, after, future.Fails, nil, "stays as it is: %s", obstacle.Message)
		}
		return nil
	}
	old, oldErr := templatesOf(ctx, world.Now, before)
	next, nextErr := templatesOf(ctx, world, after)
	if err := errors.Join(oldErr, nextErr); err != nil {
		return err
	}
	size := after.Spec.MySQL.Size
	if after.Spec.Pause {
		size = 0
	}
	pods := future.Pods{Set: w.set.Name, Running: *w.set.Spec.Replicas, Wanted: size, ByHand: after.Spec.UpdateStrategy == "OnDelete"}
	isUpdated := kube.AsksForUpdate(before, after, conditions(before))
	pods.Changed = isUpdated || !equality.Semantic.DeepEqual(old[objects.MySQL], next[objects.MySQL])
	changes.AddPods(kind, after, pods)
	if before.Proxy() == objects.HAProxy && !before.Spec.Pause {
		pods.Set, pods.Running, pods.Wanted = after.NameOf(objects.HAProxy), before.Spec.Proxy.HAProxy.Size, 0
		if pods.Changed = isUpdated || !equality.Semantic.DeepEqual(old[objects.HAProxy], next[objects.HAProxy]); after.Proxy() == objects.HAProxy && !after.Spec.Pause {
			pods.Wanted = after.Spec.Proxy.HAProxy.Size
		}
		changes.AddPods(kind, after, pods)
	}
	return nil
}

// templatesOf builds the pods as the keeper does, but for berth's own image, which an apply does not change.
func templatesOf(ctx context.Context, reader client.Reader, c objects.Cluster) (map[objects.Part]corev1.PodTemplateSpec, error) {
	config, err := readConfig(ctx, reader, c, objects.MySQL, c.Spec.MySQL.Configuration)
	logins, _, loginsErr := monitoringLogins(ctx, reader, c)
	in := objects.Inputs{Tuning: c.Tuning().Data[objects.ConfigKeys[objects.MySQL]], Config: config, Monitoring: logins}
	templates := map[objects.Part]corev1.PodTemplateSpec{objects.MySQL: c.MemberSet(in, 0).Spec.Template}
	if err = errors.Join(err, loginsErr); err == nil && c.Proxy() == objects.HAProxy {
		config, err = readConfig(ctx, reader, c, objects.HAProxy, c.Spec.Proxy.HAProxy.Configuration)
		templates[objects.HAProxy] = c.ProxySet(objects.Inputs{Config: config}).Spec.Template
	}
	return templates, err
}
