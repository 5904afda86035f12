package resources

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/mysql/conditions"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/controller/mysql/workload"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/podcheck"
	"berth.dev/berth/internal/runtime/reconcile"
)

// allowAnnotation on a ServiceAccount lets the pods of its namespace's databases run as it.
const allowAnnotation = "berth.dev/allow-mysql"

// CheckPrivileges says why the cluster's pods may not be as its spec asks. CheckSpec must have passed.
func CheckPrivileges(ctx context.Context, reader client.Reader, w *workload.Workload) error {
	cluster := w.Cluster
	var inputs specs.Inputs
	if cluster.UsesPMM() {
		inputs.Monitoring = "on"
	}
	if err := checkPods(ctx, reader, cluster.MySQLStatefulSet(inputs, 0), w.StatefulSet); err != nil {
		return err
	}
	if cluster.Proxy() != specs.HAProxy {
		return nil
	}
	stored, err := kube.Find[appsv1.StatefulSet](ctx, reader, cluster.Namespace, cluster.NameOf(specs.HAProxy))
	if err != nil {
		return err
	}
	return checkPods(ctx, reader, cluster.HAProxyStatefulSet(inputs), stored)
}

// checkPods takes the stored StatefulSet, or nil.
func checkPods(ctx context.Context, reader client.Reader, wanted, stored *appsv1.StatefulSet) error {
	pod := &wanted.Spec.Template.Spec
	var running *corev1.PodSpec
	if stored != nil {
		running = &stored.Spec.Template.Spec
	}
	if err := podcheck.Privileges(pod, running); err != nil {
		return conditions.Invalid("%s: %v", wanted.Name, err)
	}
	name := pod.ServiceAccountName
	if name == "" || (running != nil && running.ServiceAccountName == name) {
		return nil
	}
	account, err := kube.Find[corev1.ServiceAccount](ctx, reader, wanted.Namespace, name)
	if err != nil {
		return err
	}
	if account == nil || account.Annotations[allowAnnotation] != "true" {
		return reconcile.Waiting("ServiceAccountNotAllowed",
			"its pods would get the rights of the ServiceAccount %s, which must exist and have the annotation %s=true",
			name, allowAnnotation).After(pollPeriod)
	}
	return nil
}
