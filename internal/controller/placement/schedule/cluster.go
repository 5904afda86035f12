package schedule

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1alpha1 "open-cluster-management.io/api/cluster/v1alpha1"
)

// addOnScores are one cluster's AddOnPlacementScores by name. A map is replaced, never edited.
type addOnScores map[string]*clusterv1alpha1.AddOnPlacementScore

// cluster is one version of a ManagedCluster, with what scheduling reads from it. It never changes.
type cluster struct {
	*clusterv1.ManagedCluster

	// Name and taints are copied, so that ranking a thousand clusters stays within these small structs.
	Name        string
	taints      []clusterv1.Taint
	claims      labels.Set
	cpu, memory amount
	scores      addOnScores
	// asMap is the object as CEL sees it, made when an expression first needs it.
	asMap func() (map[string]any, error)
}

// amount is an allocatable resource, known only if the cluster also reports its capacity.
type amount struct {
	value float64
	known bool
}

func newCluster(object *clusterv1.ManagedCluster, scores addOnScores) *cluster {
	c := &cluster{
		ManagedCluster: object,
		Name:           object.Name,
		taints:         object.Spec.Taints,
		cpu:            allocatable(object, clusterv1.ResourceCPU),
		memory:         allocatable(object, clusterv1.ResourceMemory),
		scores:         scores,
		asMap: sync.OnceValues(func() (map[string]any, error) {
			return runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		}),
	}
	if claims := object.Status.ClusterClaims; len(claims) > 0 {
		c.claims = make(labels.Set, len(claims))
		for _, claim := range claims {
			c.claims[claim.Name] = claim.Value
		}
	}
	return c
}

func allocatable(object *clusterv1.ManagedCluster, name clusterv1.ResourceName) amount {
	quantity, hasAllocatable := object.Status.Allocatable[name]
	_, hasCapacity := object.Status.Capacity[name]
	return amount{value: quantity.AsApproximateFloat64(), known: hasAllocatable && hasCapacity}
}

// aspect is a part of a cluster that a Placement may or may not depend on.
type aspect uint8

const (
	aspectPresence aspect = 1 << iota
	aspectLabels
	aspectClaims
	aspectTaints
	aspectCPU
	aspectMemory
	aspectScores
	// aspectMatch is whether the cluster passes a given filter.
	aspectMatch

	everyAspect = ^aspect(0)
)

// differences takes nil for a cluster that does not exist. Scores are compared by the caller.
func differences(old, updated *cluster) aspect {
	if old == nil || updated == nil || (old.DeletionTimestamp == nil) != (updated.DeletionTimestamp == nil) {
		return everyAspect
	}
	sameTaint := func(a, b clusterv1.Taint) bool {
		return a.Key == b.Key && a.Value == b.Value && a.Effect == b.Effect && a.TimeAdded.Equal(&b.TimeAdded)
	}
	var changed aspect
	note := func(part aspect, same bool) {
		if !same {
			changed |= part
		}
	}
	note(aspectLabels, maps.Equal(old.Labels, updated.Labels))
	note(aspectClaims, maps.Equal(old.claims, updated.claims))
	note(aspectTaints, slices.EqualFunc(old.taints, updated.taints, sameTaint))
	note(aspectCPU, old.cpu == updated.cpu)
	note(aspectMemory, old.memory == updated.memory)
	return changed
}
