package placement

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/placement/pages"
)

// Choose returns the clusters that the Placement will have once the scheduler has caught up with the reader.
func Choose(ctx context.Context, reader client.Reader, placement *clusterv1beta1.Placement) (sets.Set[string], error) {
	h, err := readHub(ctx, reader)
	if err != nil {
		return nil, err
	}
	stored := h.follow(placement)
	decided := pages.Clusters(stored.pages)
	if !isScheduled(placement) {
		return decided, nil
	}
	slow := fmt.Errorf("the CEL expressions of the Placement %s took over %s: simplify them", placement.Name, explainCELTime)
	ctx, cancel := context.WithTimeoutCause(ctx, explainCELTime, slow)
	defer cancel()
	h.model.Evaluate(ctx)
	result := h.model.Decide(client.ObjectKeyFromObject(placement), stored.lead, time.Now())
	if result == nil || whyHeld(placement, decided, result) != "" {
		return decided, context.Cause(ctx)
	}
	return result.Names(), nil
}
