// Package version is the controller that asks a version service which images a MySQL cluster should run, and writes them
// into the cluster's spec. It reports in the condition VersionChosen.
package version

import (
	"context"
	"errors"
	"fmt"
	"time"

	utilversion "k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/conditions"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/controller/mysql/workload"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

const (
	// The workers spend their time waiting for the service.
	workers      = 128
	resyncPeriod = 6 * time.Hour
	retryPeriod  = time.Minute
)

type reconciler struct{ client client.Client }

// Setup adds the controller to the manager. live reads from the API server.
func Setup(mgr manager.Manager, live client.Client) error {
	r := &reconciler{client: live}
	controller := reconcile.Controller[*perconav1.PerconaServerMySQL]{Client: live, Sync: r.sync}
	return builder.ControllerManagedBy(mgr).
		Named("mysql-versions").
		WithOptions(reconcile.Workers[reconcile.Request](workers)).
		For(&perconav1.PerconaServerMySQL{}, workload.OnEdits()).
		Complete(controller.Reconciler())
}

func (r *reconciler) sync(ctx context.Context, pass *reconcile.Pass, object *perconav1.PerconaServerMySQL) error {
	cluster := specs.Cluster{PerconaServerMySQL: object}
	if !cluster.UsesVersionService() {
		conditions.Of(cluster).Remove(conditions.VersionChosen)
		return nil
	}
	w, err := workload.Read(ctx, r.client, object)
	if err != nil {
		return err
	}
	if !w.IsOwned() {
		pass.RequeueAfter(retryPeriod)
		return nil
	}
	chosen, err := chooseImages(ctx, cluster)
	if err != nil {
		conditions.Of(cluster).Set(conditions.VersionChosen, false, "VersionServiceFailed", err.Error()+"; the images stay as they are")
		pass.RequeueAfter(retryPeriod)
		return nil
	}
	if err := kube.Patch(ctx, r.client, object, func() { setImages(cluster, chosen) }); err != nil {
		return kube.StaleIfGone(err)
	}
	mysqlVersion, _ := chosen.MySQL.only()
	conditions.Of(cluster).Set(conditions.VersionChosen, true, "VersionChosen", "the version service chose MySQL "+mysqlVersion)
	pass.RequeueAfter(resyncPeriod)
	return nil
}

// chooseImages returns the service's choice, if the cluster can move to it.
func chooseImages(ctx context.Context, cluster specs.Cluster) (matrix, error) {
	chosen, err := queryService(ctx, cluster)
	if err != nil {
		return matrix{}, err
	}
	mysqlVersion, image := chosen.MySQL.only()
	return chosen, checkUpgrade(cluster.Status.MySQL.Version, mysqlVersion, image)
}

func checkUpgrade(running, chosen, image string) error {
	next, err := utilversion.ParseGeneric(chosen)
	if err != nil || image == "" {
		return errors.New("the version service does not name one MySQL image")
	}
	if next.Major() != 8 || next.Minor() != 4 {
		return fmt.Errorf("the version service chose MySQL %s, and berth runs 8.4: set upgradeOptions.apply to 8.4-recommended", chosen)
	}
	if current, err := utilversion.ParseGeneric(running); err == nil && next.LessThan(current) {
		return fmt.Errorf("the version service chose MySQL %s, which is older than the running %s", chosen, running)
	}
	return nil
}

func setImages(cluster specs.Cluster, chosen matrix) {
	_, cluster.Spec.MySQL.Image = chosen.MySQL.only()
	if _, image := chosen.HAProxy.only(); image != "" && cluster.Proxy() == specs.HAProxy {
		cluster.Spec.Proxy.HAProxy.Image = image
	}
	if _, image := chosen.PMM.only(); image != "" && cluster.UsesPMM() {
		cluster.Spec.PMM.Image = image
	}
}
