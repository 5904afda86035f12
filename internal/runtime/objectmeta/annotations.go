package objectmeta

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/api"
)

// inheritedAnnotation lists the keys that were copied, so that they can be taken
// away again without touching those that others added.
const inheritedAnnotation = "berth.dev/inherited-annotations"

// InheritAnnotations keeps a child's annotations in step with those of its parent that pass the test.
func InheritAnnotations(child, parent metav1.Object, isInherited func(key string) bool) {
	annotations := map[string]string{}
	maps.Copy(annotations, child.GetAnnotations())
	for key := range strings.SplitSeq(annotations[inheritedAnnotation], ",") {
		delete(annotations, key)
	}
	delete(annotations, inheritedAnnotation)

	var inherited []string
	for key, value := range parent.GetAnnotations() {
		if key != inheritedAnnotation && !isTrackingAnnotation(key) && isInherited(key) {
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

// isTrackingAnnotation matches the annotations by which deployment tools know their own
// objects. They would prune a child that had them.
func isTrackingAnnotation(key string) bool {
	prefix, _, _ := strings.Cut(key, "/")
	return slices.Contains([]string{"kubectl.kubernetes.io", "argocd.argoproj.io", "meta.helm.sh"}, prefix) ||
		strings.HasPrefix(key, api.WorkAnnotationPrefix) || key == api.LeftByAnnotation
}
