package install

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/api"
)

func TestInstallOverwritesOnlyWhatIsBerths(t *testing.T) {
	plan := Plan{Adopted: []string{"adopted"}}
	for _, c := range []struct {
		kind, name string
		labels     map[string]string
		want       bool
	}{
		{kind: "Service", labels: map[string]string{managedByLabel: name}, want: true},
		{kind: "Service", labels: map[string]string{managedByLabel: "Helm", nameLabel: name}},
		{kind: "Service", name: "adopted"},
		{kind: "ValidatingAdmissionPolicy", labels: map[string]string{managedByLabel: "Helm", nameLabel: name}, want: true},
		{kind: "ValidatingAdmissionPolicy"},
		{kind: crdKind, labels: map[string]string{api.DefinitionLabel: "true"}, want: true},
		{kind: crdKind, name: "adopted", want: true},
		{kind: crdKind, name: "foreign"},
	} {
		stored := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: c.name, Labels: c.labels}}
		if got := plan.mayOverwrite(c.kind, stored); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestRolloutStatus(t *testing.T) {
	spec := func(image string) corev1.PodSpec {
		return corev1.PodSpec{Containers: []corev1.Container{{Image: image}}}
	}
	unpulled := func(image string) []*corev1.Pod {
		state := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}
		return []*corev1.Pod{{Spec: spec(image), Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{State: state}}}}}
	}
	for name, c := range map[string]struct {
		observed     int64
		replicas     int32
		pods         []*corev1.Pod
		waits, fails bool
	}{
		"complete":                {observed: 2, replicas: 2},
		"of an older generation":  {observed: 1, replicas: 2, waits: true},
		"an old pod is left":      {observed: 2, replicas: 3, waits: true},
		"an old pod has no image": {observed: 2, replicas: 3, pods: unpulled("old"), waits: true},
		"a new pod has no image":  {observed: 2, replicas: 3, pods: unpulled("new"), fails: true},
	} {
		deployment := &appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Generation: 2},
			Spec:       appsv1.DeploymentSpec{Replicas: new(int32(2)), Template: corev1.PodTemplateSpec{Spec: spec("new")}},
			Status:     appsv1.DeploymentStatus{ObservedGeneration: c.observed, Replicas: c.replicas, UpdatedReplicas: 2, AvailableReplicas: 2},
		}
		cause, err := rolloutStatus(deployment, c.pods)
		if (cause != "") != c.waits || (err != nil) != c.fails {
			t.Errorf("%s: got %q, %v", name, cause, err)
		}
	}
}
