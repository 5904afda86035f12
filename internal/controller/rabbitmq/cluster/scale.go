package cluster

import (
	"context"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/internal/controller/rabbitmq/specs"
	"berth.dev/berth/internal/runtime/kube"
)

// leavingAnnotation on the StatefulSet has the ordinal of a node that is being removed,
// from before the node is stopped until its claims are gone.
const leavingAnnotation = "berth.dev/leaving"

// scale is how many pods the StatefulSet is to have now. Only scaleDown lowers that, except to zero, which retains every node's data.
type scale struct {
	replicas int32
	// leaving is the value of leavingAnnotation, if that is set.
	leaving *int32
}

func (s *Snapshot) scale(desired *appsv1.StatefulSet) scale {
	if s.Set != nil {
		if ordinal, ok := parseCount(s.Set.Annotations[leavingAnnotation]); ok {
			return scale{replicas: *s.Set.Spec.Replicas, leaving: &ordinal}
		}
	}
	if s.broker.Replicas() == 0 {
		return scale{}
	}
	return scale{replicas: max(s.memberCount(desired), s.broker.Replicas())}
}

func parseCount(text string) (int32, bool) {
	count, err := strconv.ParseUint(text, 10, 31)
	return int32(count), err == nil
}

// memberCount is how many nodes may hold data.
func (s *Snapshot) memberCount(desired *appsv1.StatefulSet) int32 {
	if s.Set != nil && *s.Set.Spec.Replicas > 0 {
		return *s.Set.Spec.Replicas
	}
	if beforeZero, _ := parseCount(s.broker.Annotations[specs.BeforeZeroAnnotation]); beforeZero > 0 {
		return beforeZero
	}
	// The StatefulSet is gone, so this goes by the pods, and by the status or else the claims.
	var count int32
	for ordinal := range s.Pods {
		count = max(count, ordinal+1)
	}
	if known := s.broker.Status.Applied.Nodes; known > 0 {
		return max(count, known)
	}
	for _, template := range desired.Spec.VolumeClaimTemplates {
		for _, claim := range s.Claims {
			if ordinal, ok := s.broker.Ordinal(template.Name+"-", claim.Name); ok && claim.DeletionTimestamp == nil {
				count = max(count, ordinal+1)
			}
		}
	}
	return count
}

// saveReplicasBeforeZero stores how many nodes have data before their pods go, and removes that once they are back.
func (s *syncer) saveReplicasBeforeZero(ctx context.Context, scale scale) error {
	if s.snapshot.Set == nil {
		return nil
	}
	running := *s.snapshot.Set.Spec.Replicas
	switch {
	case running > 0 && scale.replicas == 0:
		s.annotations[specs.BeforeZeroAnnotation] = strconv.Itoa(int(running))
	case running > 0:
		s.annotations[specs.BeforeZeroAnnotation] = ""
	}
	return s.saveAnnotations(ctx)
}

// setScale writes the number of replicas and leavingAnnotation together.
func (s *syncer) setScale(ctx context.Context, next scale) error {
	set := s.snapshot.Set
	return kube.Patch(ctx, s.client, set, func() {
		set.Spec.Replicas = &next.replicas
		if next.leaving == nil {
			delete(set.Annotations, leavingAnnotation)
		} else {
			metav1.SetMetaDataAnnotation(&set.ObjectMeta, leavingAnnotation, strconv.Itoa(int(*next.leaving)))
		}
	})
}
