package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1alpha1 "open-cluster-management.io/api/cluster/v1alpha1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/agent/manifestwork"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
	"berth.dev/berth/internal/version"
)

const (
	reportPeriod    = 10 * time.Second
	nodesPeriod     = time.Minute
	maxCustomClaims = 20
	// missedChecks is how often the member's API server must fail in a row before its work is moved.
	missedChecks = 3
)

// reporter keeps the ManagedCluster's status.
type reporter struct {
	*session

	server    *discovery.DiscoveryClient
	misses    int
	nodesRead time.Time
}

func (s *session) keepReporting(ctx context.Context) error {
	config := rest.CopyConfig(s.config)
	config.Timeout = requestTimeout
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	informer, err := s.cached.GetInformer(ctx, &clusterv1.ManagedCluster{})
	if err != nil || !s.cached.WaitForCacheSync(ctx) {
		return err
	}
	changed := func(cluster any) {
		period := int64(protocol.LeasePeriod(cluster.(*clusterv1.ManagedCluster)))
		s.noticeHold(cluster.(*clusterv1.ManagedCluster))
		wake(s.siteDue)
		// A revoked agent learns of that from its next renewal.
		wake(s.reportDue)
		if s.leasePeriod.Swap(period) != period || !cluster.(*clusterv1.ManagedCluster).Spec.HubAcceptsClient {
			wake(s.leaseDue)
		}
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    changed,
		UpdateFunc: func(_, cluster any) { changed(cluster) },
		DeleteFunc: func(any) { wake(s.leaseDue) },
	})
	for r := (&reporter{session: s, server: server}); err == nil; {
		next := retryPause
		if cluster, _ := kube.Find[clusterv1.ManagedCluster](ctx, s.cached, "", s.credentials.Cluster); cluster != nil && r.report(ctx, cluster) == nil {
			next = min(reportPeriod, protocol.LeasePeriod(cluster))
		}
		select {
		case <-ctx.Done():
			return nil
		case <-s.reportDue:
		case <-time.After(next):
		}
	}
	return err
}

func (r *reporter) report(ctx context.Context, cluster *clusterv1.ManagedCluster) error {
	ctx, cancel := context.WithTimeout(ctx, 3*requestTimeout)
	defer cancel()
	var fault error
	err := kube.UpdateStatus(ctx, r.hub, cluster, func() {
		conditions := status.ConditionsOf(cluster, &cluster.Status.Conditions)
		conditions.Set(clusterv1.ManagedClusterConditionJoined, true, "ManagedClusterJoined", "its agent has connected, and is berth "+version.Get().Berth)
		r.describeSite(conditions)
		if err := r.server.RESTClient().Get().AbsPath("/livez").Do(ctx).Error(); err != nil {
			r.misses++
			if r.misses >= missedChecks {
				conditions.Set(clusterv1.ManagedClusterConditionAvailable, false, "ManagedClusterKubeAPIServerUnavailable", "its agent is heard, but finds its API server down")
			}
			return
		}
		r.misses = 0
		conditions.Set(clusterv1.ManagedClusterConditionAvailable, true, "ManagedClusterAvailable", "its agent is heard, and its API server is healthy")
		fault = errors.Join(r.readNodes(ctx, cluster), r.readClaims(ctx, cluster), r.readLeftData(ctx, conditions), r.ensureNamespaces(ctx, cluster))
	})
	if fault != nil && !kube.IsStale(fault) && ctx.Err() == nil {
		r.say("Its status is incomplete: %v", fault)
	}
	if err != nil || fault != nil {
		r.nodesRead = time.Time{}
	}
	return cmp.Or(err, fault)
}

func (r *reporter) readNodes(ctx context.Context, cluster *clusterv1.ManagedCluster) error {
	if time.Since(r.nodesRead) < nodesPeriod {
		return nil
	}
	var nodes corev1.NodeList
	server, err := r.server.ServerVersion()
	if err := cmp.Or(err, r.member.List(ctx, &nodes)); err != nil {
		return err
	}
	status := &cluster.Status
	status.Version.Kubernetes, status.Capacity, status.Allocatable, r.nodesRead = server.GitVersion, clusterv1.ResourceList{}, clusterv1.ResourceList{}, time.Now()
	add := func(total clusterv1.ResourceList, more corev1.ResourceList) {
		for name, amount := range more {
			amount.Add(total[clusterv1.ResourceName(name)])
			total[clusterv1.ResourceName(name)] = amount
		}
	}
	for _, node := range kube.Pointers(nodes.Items) {
		add(status.Capacity, node.Status.Capacity)
		if !node.Spec.Unschedulable {
			add(status.Allocatable, node.Status.Allocatable)
		}
	}
	return nil
}

// readClaims takes the reserved claims, and the first of the others by name.
func (r *reporter) readClaims(ctx context.Context, cluster *clusterv1.ManagedCluster) error {
	var list clusterv1alpha1.ClusterClaimList
	if err := r.member.List(ctx, &list); err != nil {
		return err
	}
	var reserved, custom []clusterv1.ManagedClusterClaim
	for _, claim := range list.Items {
		switch entry := (clusterv1.ManagedClusterClaim{Name: claim.Name, Value: claim.Spec.Value}); {
		case entry.Value == "":
		case slices.Contains(clusterv1alpha1.ReservedClusterClaimNames[:], claim.Name):
			reserved = append(reserved, entry)
		case len(custom) < maxCustomClaims:
			custom = append(custom, entry)
		}
	}
	cluster.Status.ClusterClaims = slices.Concat(reserved, custom)
	return nil
}

func (r *reporter) readLeftData(ctx context.Context, conditions status.Conditions) error {
	left, err := manifestwork.LeftBehind(ctx, r.member)
	switch {
	case err != nil:
	case len(left) == 0:
		conditions.Remove(api.ConditionDataLeft)
	default:
		conditions.Set(api.ConditionDataLeft, true, "WorkRemoved", fmt.Sprintf("left there for their data: %s", humanize.List(left)))
	}
	return err
}

// ensureNamespaces makes those that the cluster's sets ask for. It never deletes one.
func (r *reporter) ensureNamespaces(ctx context.Context, cluster *clusterv1.ManagedCluster) error {
	for _, managed := range kube.Pointers(cluster.Status.ManagedNamespaces) {
		namespace, err := kube.Find[corev1.Namespace](ctx, r.member, "", managed.Name)
		if namespace == nil && err == nil {
			err = r.member.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: managed.Name}})
		}
		condition := metav1.Condition{Type: "NamespaceAvailable", Status: metav1.ConditionTrue, Reason: "NamespaceApplied", Message: "it exists"}
		if err != nil {
			condition.Status, condition.Reason, condition.Message = metav1.ConditionFalse, "NamespaceApplyFailed", err.Error()
		}
		meta.SetStatusCondition(&managed.Conditions, condition)
	}
	return ctx.Err()
}
