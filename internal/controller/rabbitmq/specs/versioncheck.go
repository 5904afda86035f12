package specs

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/internal/runtime/objectmeta"
)

// VersionCheckName names the pod that VersionCheck builds.
func (b Broker) VersionCheckName() string { return b.Name + "-version-check" }

// VersionCheck builds a pod that ends with the version of RabbitMQ in the template's image as its message.
// It mounts none of the nodes' data.
func (b Broker) VersionCheck(template corev1.PodTemplateSpec) *corev1.Pod {
	const scratch = "/tmp"
	node := template.Spec
	labels := objectmeta.Merged(template.Labels)
	// With NameLabel, the Services and the disruption budget would take the pod for a node.
	delete(labels, NameLabel)
	container := corev1.Container{
		Name:            Container,
		Image:           ImageOf(node),
		ImagePullPolicy: node.Containers[0].ImagePullPolicy,
		SecurityContext: restrictedSecurityContext(),
		Command:         []string{"sh", "-c", "rabbitmqctl version > " + corev1.TerminationMessagePathDefault},
		// Erlang would size its tables by the limit on open files, which some runtimes set to a billion.
		Env:                      []corev1.EnvVar{{Name: "HOME", Value: scratch}, {Name: "ERL_MAX_PORTS", Value: "1024"}},
		VolumeMounts:             []corev1.VolumeMount{{Name: "scratch", MountPath: scratch}},
		Resources:                guaranteedResources("200m", "384Mi"),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: b.Namespace, Name: b.VersionCheckName(), Labels: labels},
		Spec: corev1.PodSpec{
			RestartPolicy:                corev1.RestartPolicyNever,
			AutomountServiceAccountToken: new(false),
			EnableServiceLinks:           new(false),
			ServiceAccountName:           node.ServiceAccountName,
			ImagePullSecrets:             node.ImagePullSecrets,
			SecurityContext:              node.SecurityContext,
			NodeSelector:                 node.NodeSelector,
			Tolerations:                  node.Tolerations,
			Volumes:                      []corev1.Volume{emptyDirVolume("scratch")},
			Containers:                   []corev1.Container{container},
		},
	}
	if node.Affinity != nil {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: node.Affinity.NodeAffinity}
	}
	return pod
}
