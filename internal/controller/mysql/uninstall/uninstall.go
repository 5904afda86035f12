// Package uninstall leaves MySQL clusters able to restart without berth, and undoes that when berth returns.
package uninstall

import (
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
	"berth.dev/berth/internal/controller/mysql/backup"
	"berth.dev/berth/internal/controller/mysql/failover"
	"berth.dev/berth/internal/controller/mysql/record"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
)

// standaloneLabel marks the ConfigMaps that an uninstall leaves for the members.
const standaloneLabel = "berth.dev/mysql-orders"

// forEachRunning visits the clusters that berth has run, and that are neither stopped nor being deleted.
func forEachRunning(ctx context.Context, reader client.Reader, visit func(specs.Cluster, failover.Term) error) error {
	var clusters perconav1.PerconaServerMySQLList
	if err := reader.List(ctx, &clusters); err != nil {
		return err
	}
	for _, object := range kube.Pointers(clusters.Items) {
		cluster := specs.Cluster{PerconaServerMySQL: object}
		termRecord, err := record.Find(ctx, reader, cluster)
		if err != nil && !errors.Is(err, kube.ErrNotOwned) {
			return err
		}
		if !termRecord.BelongsTo(cluster) || cluster.DeletionTimestamp != nil {
			continue
		}
		term := termRecord.Term
		hasRun := term.Primary != failover.NoMember || term.Standby
		if !hasRun || term.Stopped {
			continue
		}
		if err := visit(cluster, term); err != nil {
			return err
		}
	}
	return nil
}

// Unfinished names what is under way, and needs berth in order to end.
func Unfinished(ctx context.Context, reader client.Reader) ([]string, error) {
	var backups perconav1.PerconaServerMySQLBackupList
	if err := reader.List(ctx, &backups); err != nil {
		return nil, err
	}
	var restores perconav1.PerconaServerMySQLRestoreList
	if err := reader.List(ctx, &restores); err != nil {
		return nil, err
	}
	var unfinished []string
	addIfActive := func(what string, job client.Object) {
		if controllerutil.ContainsFinalizer(job, backup.TaskFinalizer) {
			unfinished = append(unfinished, what+" "+humanize.Name(job.GetNamespace(), job.GetName()))
		}
	}
	for _, job := range kube.Pointers(backups.Items) {
		addIfActive("the backup", job)
	}
	for _, job := range kube.Pointers(restores.Items) {
		addIfActive("the restore", job)
	}
	err := forEachRunning(ctx, reader, func(cluster specs.Cluster, term failover.Term) error {
		if (term.Electing && !term.Standby) || term.Restore != nil || len(term.PromotionCandidates) > 0 {
			unfinished = append(unfinished, "the change of primary in "+humanize.Name(cluster.Namespace, cluster.Name))
		}
		return nil
	})
	return unfinished, err
}

// WriteStandaloneConfigs lets each cluster's members come back from a restart with no berth, which must have stopped.
// The notes say where that falls short.
func WriteStandaloneConfigs(ctx context.Context, writer client.Client) (notes []string, err error) {
	err = forEachRunning(ctx, writer, func(cluster specs.Cluster, term failover.Term) error {
		addNote := func(text string) {
			notes = append(notes, "MySQL "+humanize.Name(cluster.Namespace, cluster.Name)+" "+text)
		}
		if term.Standby {
			addNote("is a standby: until berth is installed again, nothing can promote it, and a member that restarts follows no more.")
			return nil
		}
		if !meta.IsStatusConditionTrue(cluster.Status.Conditions, api.ConditionReady) || term.Electing || term.Restore != nil {
			addNote("is not ready, so a member that restarts stays out until berth is installed again.")
			return nil
		}
		// Only a group of several members elects another primary by itself.
		isPrimaryFixed := !term.Group || term.Members == 1
		hasPrimaryService := cluster.Proxy() == "" || cluster.Spec.MySQL.ExposePrimary.Enabled
		if cluster.Proxy() == specs.Router || (hasPrimaryService && !isPrimaryFixed) {
			addNote("has a Service that leads to its primary only until that pod is replaced. One of HAProxy needs no berth.")
		}
		if isPrimaryFixed {
			if err := pinPrimaryService(ctx, writer, cluster, term.Primary); err != nil {
				return err
			}
		}
		return writeStandaloneConfig(ctx, writer, cluster, standaloneConfig(term))
	})
	return notes, err
}

func standaloneConfig(term failover.Term) member.StandaloneConfig {
	config := member.StandaloneConfig{FencingToken: term.FencingToken, Members: term.Members, Primary: term.Primary}
	if term.Group {
		config.Group = term.Source
		config.Voters = term.Voters
	} else {
		config.Acks = term.DesiredAcks
	}
	return config
}

// pinPrimaryService selects the primary's pod by name, since nothing will label a new one. The resources controller undoes that.
func pinPrimaryService(ctx context.Context, writer client.Client, cluster specs.Cluster, primary int) error {
	service, err := kube.Find[corev1.Service](ctx, writer, cluster.Namespace, cluster.PrimaryServiceName())
	if err != nil {
		return err
	}
	if service == nil || !metav1.IsControlledBy(service, cluster) {
		return nil
	}
	selector := cluster.Selector(specs.MySQL)
	selector[appsv1.StatefulSetPodNameLabel] = cluster.PodName(primary)
	return kube.Patch(ctx, writer, service, func() { service.Spec.Selector = selector })
}

func writeStandaloneConfig(ctx context.Context, writer client.Client, cluster specs.Cluster, config member.StandaloneConfig) error {
	content, err := json.Marshal(config)
	if err != nil {
		return err
	}
	stored := &corev1.ConfigMap{ObjectMeta: cluster.Meta(cluster.StandaloneConfigName(), specs.MySQL)}
	_, err = controllerutil.CreateOrUpdate(ctx, writer, stored, func() error {
		if !specs.IsMadeByBerth(stored) {
			return fmt.Errorf("the ConfigMap %s is not berth's: rename it", client.ObjectKeyFromObject(stored))
		}
		stored.Labels[standaloneLabel] = "true"
		stored.Data = map[string]string{member.StandaloneConfigFile: string(content)}
		return controllerutil.SetOwnerReference(cluster.PerconaServerMySQL, stored, kube.Scheme)
	})
	return err
}

// RemoveStandaloneConfigs undoes WriteStandaloneConfigs. It goes on past a ConfigMap that it cannot delete.
func RemoveStandaloneConfigs(ctx context.Context, writer client.Client) error {
	var configMaps corev1.ConfigMapList
	if err := writer.List(ctx, &configMaps, client.HasLabels{standaloneLabel}); err != nil {
		return err
	}
	return kube.TryForEach(1, kube.Pointers(configMaps.Items), func(configMap *corev1.ConfigMap) error {
		return client.IgnoreNotFound(writer.Delete(ctx, configMap))
	})
}
