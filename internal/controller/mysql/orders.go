package mysql

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/api"
	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/failover"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
)

const ordersLabel = "berth.dev/mysql-orders"

// eachTerm visits the clusters that berth has run.
func eachTerm(ctx context.Context, reader client.Reader, visit func(specs.Cluster, failover.Term) error) error {
	var clusters perconav1.PerconaServerMySQLList
	if err := reader.List(ctx, &clusters); err != nil {
		return err
	}
	for _, cluster := range kube.Pointers(clusters.Items) {
		c := specs.Cluster{PerconaServerMySQL: cluster}
		r, err := findRecord(ctx, reader, c)
		if r.isOf(c) && (r.term.Primary != failover.Nobody || r.term.Standby) && !r.term.Stopped && c.DeletionTimestamp == nil {
			err = visit(c, r.term)
		}
		if err != nil && !errors.Is(err, kube.ErrNotOwned) {
			return err
		}
	}
	return nil
}

// Unfinished names what is under way, and needs berth to end.
func Unfinished(ctx context.Context, reader client.Reader) (all []string, _ error) {
	var backups perconav1.PerconaServerMySQLBackupList
	var restores perconav1.PerconaServerMySQLRestoreList
	if err := cmp.Or(reader.List(ctx, &backups), reader.List(ctx, &restores)); err != nil {
		return nil, err
	}
	note := func(what string, object client.Object) {
		if controllerutil.ContainsFinalizer(object, finalizerTask) {
			all = append(all, what+humanize.Name(object.GetNamespace(), object.GetName()))
		}
	}
	for _, backup := range kube.Pointers(backups.Items) {
		note("the backup ", backup)
	}
	for _, restore := range kube.Pointers(restores.Items) {
		note("the restore ", restore)
	}
	err := eachTerm(ctx, reader, func(c specs.Cluster, term failover.Term) error {
		if term.Electing && !term.Standby || term.Restore != nil || len(term.Promoting) > 0 {
			all = append(all, "the change of primary in "+humanize.Name(c.Namespace, c.Name))
		}
		return nil
	})
	return all, err
}

// WriteStandaloneConfigs lets each cluster's members come back from a restart with no berth, which must have stopped. It says where that falls short.
func WriteStandaloneConfigs(ctx context.Context, writer client.Client) (notes []string, _ error) {
	err := eachTerm(ctx, writer, func(c specs.Cluster, term failover.Term) error {
		name := "MySQL " + humanize.Name(c.Namespace, c.Name)
		if term.Standby {
			notes = append(notes, name+" is a standby: until berth is installed again, nothing can promote it, and a member that restarts follows no more.")
			return nil
		}
		if !meta.IsStatusConditionTrue(c.Status.Conditions, api.ConditionReady) || term.Electing || term.Restore != nil {
			notes = append(notes, name+" is not ready, so a member that restarts stays out until berth is installed again.")
			return nil
		}
		orders := member.StandaloneConfig{FencingToken: term.FencingToken, Members: term.Members, Primary: term.Primary, Acks: term.DesiredAcks}
		keepsPrimary := !term.Group || term.Members == 1
		if term.Group {
			orders.Group, orders.Voters, orders.Acks = term.Source, term.Voters, 0
		}
		if c.Proxy() == specs.Router || !keepsPrimary && (c.Proxy() == "" || c.Spec.MySQL.ExposePrimary.Enabled) {
			notes = append(notes, name+" has a Service that leads to its primary only until that pod is replaced. One of HAProxy needs no berth.")
		}
		if keepsPrimary {
			if err := pinPrimary(ctx, writer, c, term.Primary); err != nil {
				return err
			}
		}
		return writeOrders(ctx, writer, c, orders)
	})
	return notes, err
}

// pinPrimary leads the primary's Service to its pod by name, since nothing will label a new one. The keeper undoes that.
func pinPrimary(ctx context.Context, writer client.Client, c specs.Cluster, primary int) error {
	service, err := kube.Find[corev1.Service](ctx, writer, c.Namespace, c.NameOf(specs.MySQL)+"-primary")
	if service == nil || !metav1.IsControlledBy(service, c) {
		return err
	}
	return kube.Patch(ctx, writer, service, func() {
		service.Spec.Selector = objectmeta.Merged(c.Selector(specs.MySQL), map[string]string{appsv1.StatefulSetPodNameLabel: c.PodName(primary)})
	})
}

func writeOrders(ctx context.Context, writer client.Client, c specs.Cluster, orders member.StandaloneConfig) error {
	content, err := json.Marshal(orders)
	if err != nil {
		return err
	}
	stored := &corev1.ConfigMap{ObjectMeta: c.Meta(c.StandaloneConfigName(), specs.MySQL)}
	_, err = controllerutil.CreateOrUpdate(ctx, writer, stored, func() error {
		if !specs.IsMadeByBerth(stored) {
			return fmt.Errorf("the ConfigMap %s is not berth's: rename it", client.ObjectKeyFromObject(stored))
		}
		stored.Labels[ordersLabel], stored.Data = "true", map[string]string{member.StandaloneConfigFile: string(content)}
		return controllerutil.SetOwnerReference(c.PerconaServerMySQL, stored, kube.Scheme)
	})
	return err
}

// RemoveStandaloneConfigs undoes LeaveOrders.
func RemoveStandaloneConfigs(ctx context.Context, writer client.Client) error {
	var all corev1.ConfigMapList
	err := writer.List(ctx, &all, client.HasLabels{ordersLabel})
	for _, orders := range kube.Pointers(all.Items) {
		err = cmp.Or(err, client.IgnoreNotFound(writer.Delete(ctx, orders)))
	}
	return err
}
