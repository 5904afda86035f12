package specs

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// ImageOf returns that of the part's own container.
func ImageOf(pod corev1.PodSpec) string { return pod.Containers[0].Image }

// ImageCheck is a pod that says whether berth can run the members' image. It has none of their volumes.
func (c Cluster) ImageCheck(members *appsv1.StatefulSet) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: c.Meta(c.NameOf(imageCheck), imageCheck), Spec: *members.Spec.Template.Spec.DeepCopy()}
	spec := &pod.Spec
	little := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("250m"), corev1.ResourceMemory: resource.MustParse("256Mi")}
	copier, main := &spec.InitContainers[0], spec.Containers[0]
	copier.Resources = corev1.ResourceRequirements{Requests: little, Limits: little}
	spec.Containers = []corev1.Container{{
		Name: main.Name, Image: main.Image, ImagePullPolicy: main.ImagePullPolicy, Command: main.Command, Args: []string{"check"}, Resources: copier.Resources,
		SecurityContext: main.SecurityContext, VolumeMounts: copier.VolumeMounts, TerminationMessagePolicy: main.TerminationMessagePolicy,
	}}
	spec.Volumes, spec.TopologySpreadConstraints = []corev1.Volume{emptyDir(copier.VolumeMounts[0].Name)}, nil
	spec.RestartPolicy, spec.TerminationGracePeriodSeconds = corev1.RestartPolicyNever, new(int64(1))
	if spec.Affinity != nil {
		spec.Affinity = &corev1.Affinity{NodeAffinity: spec.Affinity.NodeAffinity}
	}
	return pod
}
