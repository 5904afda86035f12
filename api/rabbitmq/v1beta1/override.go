package v1beta1

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Override is merged over the objects that are made for a broker.
type Override struct {
	StatefulSet *StatefulSetOverride `json:"statefulSet,omitempty"`
	Service     *ServiceOverride     `json:"service,omitempty"`
}

// ServiceOverride is merged over the client Service.
type ServiceOverride struct {
	Metadata *Metadata `json:"metadata,omitempty"`
	// Fields for the Service's spec.
	Spec *corev1.ServiceSpec `json:"spec,omitempty"`
}

// StatefulSetOverride is merged over the StatefulSet.
type StatefulSetOverride struct {
	Metadata *Metadata        `json:"metadata,omitempty"`
	Spec     *StatefulSetSpec `json:"spec,omitempty"`
}

// StatefulSetSpec holds fields for the StatefulSet's spec, all optional.
type StatefulSetSpec struct {
	// How many pods there are, in place of spec.replicas.
	// +kubebuilder:validation:Minimum=0
	Replicas *int32 `json:"replicas,omitempty"`
	// The labels of the pods that belong to the set.
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	Template *PodTemplate          `json:"template,omitempty"`
	// The volume claims of each pod. These replace the generated ones.
	VolumeClaimTemplates []VolumeClaimTemplate `json:"volumeClaimTemplates,omitempty"`
	// The headless Service that names the pods.
	ServiceName string `json:"serviceName,omitempty"`
	// Parallel or OrderedReady.
	PodManagementPolicy appsv1.PodManagementPolicyType `json:"podManagementPolicy,omitempty"`
	// How pods are replaced.
	UpdateStrategy *appsv1.StatefulSetUpdateStrategy `json:"updateStrategy,omitempty"`
	// How long a pod must be ready before a rollout goes on.
	MinReadySeconds int32 `json:"minReadySeconds,omitempty"`
	// Whether volume claims outlive their pods.
	PersistentVolumeClaimRetentionPolicy *appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy `json:"persistentVolumeClaimRetentionPolicy,omitempty"` //nolint:lll // A field and its tag are one line.
}

// PodTemplate is merged over the pod template.
type PodTemplate struct {
	Metadata *NamedMetadata `json:"metadata,omitempty"`
	// Fields for the pod's spec.
	// +kubebuilder:validation:XValidation:rule="!(has(self.hostNetwork) && self.hostNetwork) && !(has(self.hostPID) && self.hostPID) && !(has(self.hostIPC) && self.hostIPC)",message="a broker may not share its node's namespaces: remove hostNetwork, hostPID and hostIPC"
	// +kubebuilder:validation:XValidation:rule="!has(self.serviceAccountName) && !has(self.serviceAccount)",message="berth chooses the service account: remove serviceAccountName"
	// +kubebuilder:validation:XValidation:rule="!has(self.volumes) || !self.volumes.exists(v, has(v.hostPath))",message="a broker may not mount its node's files: remove hostPath"
	// +kubebuilder:validation:XValidation:rule="!has(self.containers) || !self.containers.exists(c, has(c.securityContext) && has(c.securityContext.privileged) && c.securityContext.privileged)",message="a broker's containers may not be privileged: remove that"
	// +kubebuilder:validation:XValidation:rule="!has(self.initContainers) || !self.initContainers.exists(c, has(c.securityContext) && has(c.securityContext.privileged) && c.securityContext.privileged)",message="a broker's initContainers may not be privileged: remove that"
	Spec *corev1.PodSpec `json:"spec,omitempty"`
}

// VolumeClaimTemplate is a volume claim that each pod gets.
type VolumeClaimTemplate struct {
	metav1.TypeMeta `json:",inline"`

	Metadata NamedMetadata `json:"metadata,omitzero"`
	// The claim's spec.
	Spec corev1.PersistentVolumeClaimSpec `json:"spec,omitzero"`
}

// Metadata holds labels and annotations for an object.
type Metadata struct {
	// Labels to add.
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations to add.
	Annotations map[string]string `json:"annotations,omitempty"`
}

// NamedMetadata holds the name, labels and annotations of a template.
type NamedMetadata struct {
	Metadata `json:",inline"`

	// The object's name.
	Name string `json:"name,omitempty"`
	// The object's namespace.
	Namespace string `json:"namespace,omitempty"`
}
