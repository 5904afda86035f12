package podcheck

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/runtime/reconcile"
)

// HasNodes is false where no pod can run, as under berth up.
func HasNodes(ctx context.Context, reader client.Reader) (bool, error) {
	nodes := &metav1.PartialObjectMetadataList{}
	nodes.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("NodeList"))
	if err := reader.List(ctx, nodes, client.Limit(1)); err != nil {
		return false, err
	}
	return len(nodes.Items) > 0, nil
}

// Nodes returns a WaitingError where no pod can run.
func Nodes(ctx context.Context, reader client.Reader) error {
	hasNodes, err := HasNodes(ctx, reader)
	if err != nil || hasNodes {
		return err
	}
	return reconcile.Waiting("PodsNotRun",
		"the binding is ready, but pods need a cluster with nodes: run berth install in one, or try make cluster")
}
