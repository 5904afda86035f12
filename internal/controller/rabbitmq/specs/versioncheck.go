package specs

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/internal/runtime/objectmeta"
)

// VersionCheckName is that of the pod of VersionCheck.
func (b Broker) VersionCheckName() string { return b.Name + "-version-check" }

// VersionCheck is a pod that ends with the version of RabbitMQ in the given nodes' image as its message. It has none of their data.
func (b Broker) VersionCheck(nodes corev1.PodTemplateSpec) *corev1.Pod {
	const scratch = "/tmp"
	like := nodes.Spec
	small := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("200m"), corev1.ResourceMemory: resource.MustParse("384Mi")}
	pod := &corev1.Pod{
		// With NameLabel, the Services and the disruption budget would take it for a node.
		ObjectMeta: metav1.ObjectMeta{Namespace: b.Namespace, Name: b.VersionCheckName(), Labels: objectmeta.Merged(nodes.Labels)},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
			ServiceAccountName: like.ServiceAccountName, ImagePullSecrets: like.ImagePullSecrets, SecurityContext: like.SecurityContext,
			NodeSelector: like.NodeSelector, Tolerations: like.Tolerations,
			Volumes: []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}},
			Containers: []corev1.Container{{
				Name: Container, Image: ImageOf(like), ImagePullPolicy: like.Containers[0].ImagePullPolicy, SecurityContext: confined(),
				Command: []string{"sh", "-c", "rabbitmqctl version > " + corev1.TerminationMessagePathDefault},
				// Erlang would size its tables by the limit on open files, which some runtimes set to a billion.
				Env:          []corev1.EnvVar{{Name: "HOME", Value: scratch}, {Name: "ERL_MAX_PORTS", Value: "1024"}},
				VolumeMounts: []corev1.VolumeMount{{Name: "scratch", MountPath: scratch}},
				Resources:    corev1.ResourceRequirements{Requests: small, Limits: small},

				TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
			}},
		},
	}
	delete(pod.Labels, NameLabel)
	if like.Affinity != nil {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: like.Affinity.NodeAffinity}
	}
	return pod
}
