package worktemplate

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/humanize"
)

// RenderWithin is Render for a team that may use only some of the member's namespaces.
// The member enforces that. This finds the usual mistakes first, so that the work which runs there stays as it is.
func (t *Template) RenderWithin(cluster metav1.Object, team string, namespaces []string) (Rendered, error) {
	rendered, err := t.Render(cluster)
	if err != nil {
		return Rendered{}, err
	}
	rendered.team = team
	outline, err := t.outline()
	if err != nil {
		return Rendered{}, err
	}
	renderedOutline, err := outline.Render(cluster)
	if err != nil {
		return Rendered{}, err
	}
	spec, err := renderedOutline.Spec()
	if err != nil {
		return Rendered{}, err
	}
	return rendered, checkWithin(&spec, namespaces)
}

// outlineOf leaves out all but the manifests' metadata, so that it is cheap to render for every cluster in every pass.
func outlineOf(spec *workv1.ManifestWorkSpec) (*Template, error) {
	outline := workv1.ManifestWorkSpec{Executor: spec.Executor}
	// A manifest that cannot be read is refused by the member.
	objects, _ := protocol.ObjectsOf(spec)
	for _, object := range objects {
		if !isNamespace(object) {
			object.ObjectMeta = metav1.ObjectMeta{Namespace: object.Namespace, Name: object.Name}
		}
		content, err := json.Marshal(object)
		if err != nil {
			return nil, err
		}
		outline.Workload.Manifests = append(outline.Workload.Manifests, workv1.Manifest{RawExtension: runtime.RawExtension{Raw: content}})
	}
	return Parse(&outline, nil, true)
}

func isNamespace(object metav1.PartialObjectMetadata) bool {
	return object.APIVersion == "v1" && object.Kind == "Namespace"
}

func checkWithin(spec *workv1.ManifestWorkSpec, namespaces []string) error {
	if spec.Executor != nil {
		return errors.New("the binding of its set decides with whose rights the work is applied: remove executor from the template")
	}
	allowed := "the binding of its set allows only " + strings.Join(namespaces, ", ")
	objects, _ := protocol.ObjectsOf(spec)
	for _, object := range objects {
		delete(object.Labels, corev1.LabelMetadataName)
		switch {
		case !isNamespace(object) && object.Namespace != "" && !slices.Contains(namespaces, object.Namespace):
			return fmt.Errorf("the %s %s is in another namespace, and %s", object.Kind, humanize.Name(object.Namespace, object.Name), allowed)
		case isNamespace(object) && !slices.Contains(namespaces, object.Name):
			return fmt.Errorf("the template has the Namespace %s, and %s", object.Name, allowed)
		case isNamespace(object) && len(object.Labels)+len(object.Annotations) > 0:
			return fmt.Errorf("the Namespace %s is the administrator's: remove its labels and annotations from the template", object.Name)
		}
	}
	return nil
}

// limitToTeam has the member apply the work as the team's account, which may only read its namespaces.
func limitToTeam(spec *workv1.ManifestWorkSpec, team string) {
	account := protocol.TeamAccount(team)
	spec.Executor = &workv1.ManifestWorkExecutor{
		Subject: workv1.ManifestWorkExecutorSubject{Type: workv1.ExecutorSubjectTypeServiceAccount, ServiceAccount: &account},
	}
	objects, _ := protocol.ObjectsOf(spec)
	for _, object := range objects {
		if !isNamespace(object) {
			continue
		}
		// The first entry that matches an object counts.
		spec.ManifestConfigs = slices.Insert(spec.ManifestConfigs, 0, workv1.ManifestConfigOption{
			ResourceIdentifier: workv1.ResourceIdentifier{Resource: "namespaces", Name: object.Name},
			UpdateStrategy:     &workv1.UpdateStrategy{Type: workv1.UpdateStrategyTypeReadOnly},
		})
	}
}
