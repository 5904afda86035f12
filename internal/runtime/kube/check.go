package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/internal/runtime/digest"
	"berth.dev/berth/internal/runtime/status"
)

// checkAnnotation has a digest of a check's spec, which admission may change in the stored pod.
const checkAnnotation = "berth.dev/check"

// RunCheck sees that a pod which runs once exists as wanted, and returns it once it does. Until then, the pod is nil.
func RunCheck(ctx context.Context, c client.Client, owner client.Object, wanted *corev1.Pod) (_ *corev1.Pod, obstacle status.Outcome, _ error) {
	digest := digest.Of(wanted.Spec, 12)
	stored, err := Find[corev1.Pod](ctx, c, wanted.Namespace, wanted.Name)
	switch {
	case err != nil:
	case stored == nil:
		metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, checkAnnotation, digest)
		err = controllerutil.SetControllerReference(owner, wanted, Scheme)
		if err == nil {
			err = c.Create(ctx, wanted)
		}
	case !metav1.IsControlledBy(stored, owner):
		obstacle = status.Waiting(ReasonNotOwned, "pod %s belongs to something else: delete it", stored.Name)
	case stored.DeletionTimestamp != nil:
	case stored.Annotations[checkAnnotation] != digest:
		err = client.IgnoreNotFound(c.Delete(ctx, stored, client.Preconditions{UID: &stored.UID}))
	default:
		return stored, obstacle, nil
	}
	return nil, obstacle, err
}
