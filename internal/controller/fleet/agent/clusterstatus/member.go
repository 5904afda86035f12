package clusterstatus

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1alpha1 "open-cluster-management.io/api/cluster/v1alpha1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/agent/inventory"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

const maxCustomClaims = 20

// readNodes sets the version and the resources, once in each nodesPeriod.
func (c *Controller) readNodes(ctx context.Context, clusterStatus *clusterv1.ManagedClusterStatus) error {
	if c.options.Clock.Since(c.nodesReadAt) < nodesPeriod {
		return nil
	}
	server, err := c.discovery.ServerVersion()
	if err != nil {
		return err
	}
	var nodes corev1.NodeList
	if err := c.options.Member.List(ctx, &nodes); err != nil {
		return err
	}
	clusterStatus.Version.Kubernetes = server.GitVersion
	clusterStatus.Capacity, clusterStatus.Allocatable = sumResources(nodes.Items)
	c.nodesReadAt = c.options.Clock.Now()
	return nil
}

// sumResources counts nothing of a cordoned node as allocatable.
func sumResources(nodes []corev1.Node) (capacity, allocatable clusterv1.ResourceList) {
	capacity = clusterv1.ResourceList{}
	allocatable = clusterv1.ResourceList{}
	for _, node := range kube.Pointers(nodes) {
		addResources(capacity, node.Status.Capacity)
		if !node.Spec.Unschedulable {
			addResources(allocatable, node.Status.Allocatable)
		}
	}
	return capacity, allocatable
}

func addResources(total clusterv1.ResourceList, more corev1.ResourceList) {
	for name, amount := range more {
		amount.Add(total[clusterv1.ResourceName(name)])
		total[clusterv1.ResourceName(name)] = amount
	}
}

func (c *Controller) readClaims(ctx context.Context, clusterStatus *clusterv1.ManagedClusterStatus) error {
	var claims clusterv1alpha1.ClusterClaimList
	if err := c.options.Member.List(ctx, &claims); err != nil {
		return err
	}
	clusterStatus.ClusterClaims = selectClaims(claims.Items)
	return nil
}

// selectClaims takes the claims in the order of their names. It returns the reserved ones, and then the first of the others.
func selectClaims(claims []clusterv1alpha1.ClusterClaim) []clusterv1.ManagedClusterClaim {
	var reserved, custom []clusterv1.ManagedClusterClaim
	for _, claim := range claims {
		reported := clusterv1.ManagedClusterClaim{Name: claim.Name, Value: claim.Spec.Value}
		switch {
		case reported.Value == "":
		case slices.Contains(clusterv1alpha1.ReservedClusterClaimNames[:], claim.Name):
			reserved = append(reserved, reported)
		case len(custom) < maxCustomClaims:
			custom = append(custom, reported)
		}
	}
	return slices.Concat(reserved, custom)
}

func (c *Controller) readLeftData(ctx context.Context, conditions status.Conditions) error {
	left, err := inventory.RefreshLeftBehind(ctx, c.options.Member)
	if err != nil {
		return err
	}
	if len(left) == 0 {
		conditions.Remove(api.ConditionDataLeft)
	} else {
		conditions.Set(api.ConditionDataLeft, true, "WorkRemoved", "left there for their data: "+humanize.List(left))
	}
	return nil
}

// ensureNamespaces creates those that the cluster's sets ask for, and says in each one's condition how that went. It never deletes one.
func (c *Controller) ensureNamespaces(ctx context.Context, clusterStatus *clusterv1.ManagedClusterStatus) error {
	for _, managed := range kube.Pointers(clusterStatus.ManagedNamespaces) {
		condition := metav1.Condition{Type: "NamespaceAvailable", Status: metav1.ConditionTrue, Reason: "NamespaceApplied", Message: "it exists"}
		if err := c.ensureNamespace(ctx, managed.Name); err != nil {
			condition.Status = metav1.ConditionFalse
			condition.Reason = "NamespaceApplyFailed"
			condition.Message = err.Error()
		}
		meta.SetStatusCondition(&managed.Conditions, condition)
	}
	return ctx.Err()
}

func (c *Controller) ensureNamespace(ctx context.Context, name string) error {
	namespace, err := kube.Find[corev1.Namespace](ctx, c.options.Member, "", name)
	if err != nil {
		return err
	}
	if namespace != nil {
		return nil
	}
	return c.options.Member.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
}
