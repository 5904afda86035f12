package specs

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"berth.dev/berth/api"
	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/runtime/digest"
)

// On a StatefulSet, these have digests of what its template was built from, and of what came of that.
const (
	inputsDigestAnnotation   = "berth.dev/pods-asked"
	templateDigestAnnotation = "berth.dev/pods-built"
)

// digestSize, in bytes, is part of the stored format.
const digestSize = 12

// podTemplateInputs is all that the owner has specified for a component's pods.
// Every build must encode it alike, or an upgrade restarts them.
type podTemplateInputs struct {
	Pods       perconav1.Pods       `json:"pods"`
	Init       perconav1.Init       `json:"init"`
	Metadata   *perconav1.Metadata  `json:"metadata,omitempty"`
	Config     string               `json:"config,omitempty"`
	Monitoring string               `json:"monitoring,omitempty"`
	PMM        *perconav1.PMM       `json:"pmm,omitempty"`
	Secrets    []string             `json:"secrets,omitempty"`
	Sidecars   []corev1.Container   `json:"sidecars,omitempty"`
	Volumes    []corev1.Volume      `json:"volumes,omitempty"`
	Data       *corev1.VolumeSource `json:"data,omitempty"`
}

// withDigests annotates a StatefulSet with its digests. inputs has the component's own part, and is completed here.
func (c Cluster) withDigests(set *appsv1.StatefulSet, in Inputs, inputs podTemplateInputs) *appsv1.StatefulSet {
	// These have no effect on the template.
	inputs.Pods.Size = 0
	inputs.Pods.PodDisruptionBudget = nil
	inputs.Pods.Init = withoutImage(inputs.Pods.Init)

	inputs.Init = withoutImage(c.Spec.Init)
	inputs.Metadata = c.Spec.Metadata
	inputs.Config = string(c.UID) + in.Config
	inputs.Monitoring = in.Monitoring
	set.Annotations[inputsDigestAnnotation] = digest.Of(inputs, digestSize)
	set.Annotations[templateDigestAnnotation] = digest.Of(set.Spec.Template, digestSize)
	if request := c.Annotations[api.UpdateAnnotation]; request != "" {
		set.Annotations[api.UpdateAnnotation] = request
	}
	return set
}

// withoutImage leaves out the init container's image, which is always berth's own.
func withoutImage(init perconav1.Init) perconav1.Init {
	given := init.InitContainer
	if given == nil || (given.Resources == nil && given.ContainerSecurityContext == nil) {
		return perconav1.Init{}
	}
	used := &perconav1.InitContainer{Resources: given.Resources, ContainerSecurityContext: given.ContainerSecurityContext}
	return perconav1.Init{InitContainer: used}
}

func (c Cluster) mysqlTemplateInputs(in Inputs) podTemplateInputs {
	mysql := c.Spec.MySQL
	inputs := podTemplateInputs{
		Pods:     mysql.Pods,
		Secrets:  []string{c.TLSName()},
		Sidecars: mysql.Sidecars,
		Volumes:  mysql.SidecarVolumes,
	}
	if data := mysql.VolumeSpec; data.PersistentVolumeClaim == nil {
		inputs.Data = &corev1.VolumeSource{EmptyDir: data.EmptyDir, HostPath: data.HostPath}
	}
	if in.Monitoring != "" {
		inputs.PMM = c.Spec.PMM
		inputs.Secrets = append(inputs.Secrets, c.PasswordsName())
	}
	return inputs
}

// IsUnrequestedUpdate reports whether the wanted template would restart pods only because another build of berth made it.
func IsUnrequestedUpdate(wanted, stored *appsv1.StatefulSet) bool {
	if stored == nil || (*stored.Spec.Replicas == 0 && stored.Status.Replicas == 0) {
		return false
	}
	differs := func(annotation string) bool { return wanted.Annotations[annotation] != stored.Annotations[annotation] }
	isRequested := wanted.Annotations[api.UpdateAnnotation] != "" && differs(api.UpdateAnnotation)
	return differs(templateDigestAnnotation) && !differs(inputsDigestAnnotation) && !isRequested
}

// RetainTemplate gives the wanted StatefulSet the stored one's template.
func RetainTemplate(wanted, stored *appsv1.StatefulSet) {
	wanted.Spec.Template = stored.Spec.Template
	for _, key := range []string{inputsDigestAnnotation, templateDigestAnnotation, api.UpdateAnnotation} {
		delete(wanted.Annotations, key)
		if stored.Annotations[key] != "" {
			wanted.Annotations[key] = stored.Annotations[key]
		}
	}
}
