package kube

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"berth.dev/berth/api"
)

// ReasonNotOwned is that of a wait for ErrNotOwned to pass.
const ReasonNotOwned = "NotOwned"

// ErrNotOwned means that an object has the wanted name and belongs to something else.
var ErrNotOwned = errors.New("it exists and belongs to something else")

// EnsureOwned creates or updates the named object, with edit setting what it
// should hold. One that the owner does not control is left alone.
func EnsureOwned(ctx context.Context, c client.Client, owner, object client.Object, edit func()) error {
	_, err := controllerutil.CreateOrUpdate(ctx, c, object, func() error {
		if object.GetResourceVersion() != "" && !metav1.IsControlledBy(object, owner) {
			return ErrNotOwned
		}
		edit()
		return controllerutil.SetControllerReference(owner, object, c.Scheme())
	})
	return err
}

// inheritedAnnotation lists the keys that were copied, so that they can be taken
// away again without touching those that others added.
const inheritedAnnotation = "berth.dev/inherited-annotations"

// InheritAnnotations keeps a child's annotations in step with those of its parent that pass the test.
func InheritAnnotations(child, parent metav1.Object, passes func(key string) bool) {
	annotations := map[string]string{}
	maps.Copy(annotations, child.GetAnnotations())
	for key := range strings.SplitSeq(annotations[inheritedAnnotation], ",") {
		delete(annotations, key)
	}
	delete(annotations, inheritedAnnotation)

	var inherited []string
	for key, value := range parent.GetAnnotations() {
		if key != inheritedAnnotation && !isDeploymentRecord(key) && passes(key) {
			annotations[key] = value
			inherited = append(inherited, key)
		}
	}
	if len(inherited) > 0 {
		slices.Sort(inherited)
		annotations[inheritedAnnotation] = strings.Join(inherited, ",")
	}
	child.SetAnnotations(annotations)
}

// isDeploymentRecord matches the notes by which deployment tools know their own
// objects. They would prune a child that had them.
func isDeploymentRecord(key string) bool {
	prefix, _, _ := strings.Cut(key, "/")
	return slices.Contains([]string{"kubectl.kubernetes.io", "argocd.argoproj.io", "meta.helm.sh"}, prefix) ||
		strings.HasPrefix(key, api.WorkAnnotationPrefix) || key == api.LeftByAnnotation
}

// Merged joins maps, and lets later ones win.
func Merged(all ...map[string]string) map[string]string {
	merged := map[string]string{}
	for _, one := range all {
		maps.Copy(merged, one)
	}
	return merged
}

// MergeLabels adds labels to an object, keeping its others.
func MergeLabels(object metav1.Object, labels map[string]string) {
	object.SetLabels(Merged(object.GetLabels(), labels))
}
