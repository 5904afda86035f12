package specs

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// ImageOf returns that of the component's own container.
func ImageOf(pod corev1.PodSpec) string { return pod.Containers[0].Image }

// ImageCheckPod is a pod that says whether berth can run the members' image. It has none of their volumes.
func (c Cluster) ImageCheckPod(members *appsv1.StatefulSet) *corev1.Pod {
	spec := members.Spec.Template.Spec.DeepCopy()
	small := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("250m"), corev1.ResourceMemory: resource.MustParse("256Mi")}
	initContainer := &spec.InitContainers[0]
	initContainer.Resources = corev1.ResourceRequirements{Requests: small, Limits: small}
	mysql := spec.Containers[0]
	spec.Containers = []corev1.Container{{
		Name:                     mysql.Name,
		Image:                    mysql.Image,
		ImagePullPolicy:          mysql.ImagePullPolicy,
		Command:                  mysql.Command,
		Args:                     []string{"check"},
		Resources:                initContainer.Resources,
		SecurityContext:          mysql.SecurityContext,
		VolumeMounts:             initContainer.VolumeMounts,
		TerminationMessagePolicy: mysql.TerminationMessagePolicy,
	}}
	spec.Volumes = []corev1.Volume{emptyDir(programMount.Name)}
	spec.RestartPolicy = corev1.RestartPolicyNever
	spec.TerminationGracePeriodSeconds = new(int64(1))
	// It runs on the members' kind of node, and may share one with them.
	spec.TopologySpreadConstraints = nil
	if spec.Affinity != nil {
		spec.Affinity = &corev1.Affinity{NodeAffinity: spec.Affinity.NodeAffinity}
	}
	return &corev1.Pod{ObjectMeta: c.Meta(c.NameOf(imageCheck), imageCheck), Spec: *spec}
}
