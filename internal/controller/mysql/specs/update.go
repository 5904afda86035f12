package specs

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/runtime/digest"
	"berth.dev/berth/internal/runtime/kube"
)

// On a StatefulSet, these have digests of what its template was built from, and of what came of that.
const (
	askedAnnotation = "berth.dev/pods-asked"
	builtAnnotation = "berth.dev/pods-built"
)

// digestSize, in bytes, is that of what earlier builds have stored.
const digestSize = 12

// wishes is all that the owner has said of a part's pods. Every build must encode it alike, or an upgrade restarts them.
type wishes struct {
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

// mark notes on a StatefulSet what its template follows from.
func (c Cluster) mark(set *appsv1.StatefulSet, in Inputs, a wishes) *appsv1.StatefulSet {
	a.Pods.Size, a.Pods.PodDisruptionBudget, a.Pods.Init = 0, nil, withoutImage(a.Pods.Init)
	a.Init, a.Metadata, a.Config, a.Monitoring = withoutImage(c.Spec.Init), c.Spec.Metadata, string(c.UID)+in.Config, in.Monitoring
	set.Annotations[askedAnnotation], set.Annotations[builtAnnotation] = digest.Of(a, digestSize), digest.Of(set.Spec.Template, digestSize)
	if request := c.Annotations[kube.UpdateAnnotation]; request != "" {
		set.Annotations[kube.UpdateAnnotation] = request
	}
	return set
}

// withoutImage leaves out what has no effect.
func withoutImage(init perconav1.Init) (used perconav1.Init) {
	if asked := init.InitContainer; asked != nil && (asked.Resources != nil || asked.ContainerSecurityContext != nil) {
		used.InitContainer = &perconav1.InitContainer{Resources: asked.Resources, ContainerSecurityContext: asked.ContainerSecurityContext}
	}
	return used
}

func (c Cluster) wishesForMembers(in Inputs) wishes {
	mysql := c.Spec.MySQL
	a := wishes{Pods: mysql.Pods, Secrets: []string{c.TLSName()}, Sidecars: mysql.Sidecars, Volumes: mysql.SidecarVolumes}
	if data := mysql.VolumeSpec; data.PersistentVolumeClaim == nil {
		a.Data = &corev1.VolumeSource{EmptyDir: data.EmptyDir, HostPath: data.HostPath}
	}
	if in.Monitoring != "" {
		a.PMM, a.Secrets = c.Spec.PMM, append(a.Secrets, c.PasswordsName())
	}
	return a
}

// IsUnasked reports whether the wanted template differs from the stored one only because berth does, and would restart pods.
func IsUnasked(wanted, stored *appsv1.StatefulSet) bool {
	if stored == nil || (*stored.Spec.Replicas == 0 && stored.Status.Replicas == 0) {
		return false
	}
	same := func(key string) bool { return wanted.Annotations[key] == stored.Annotations[key] }
	return same(askedAnnotation) && !same(builtAnnotation) && (same(kube.UpdateAnnotation) || wanted.Annotations[kube.UpdateAnnotation] == "")
}

// KeepPods gives the wanted StatefulSet the stored one's template.
func KeepPods(wanted, stored *appsv1.StatefulSet) {
	wanted.Spec.Template = stored.Spec.Template
	for _, key := range []string{askedAnnotation, builtAnnotation, kube.UpdateAnnotation} {
		delete(wanted.Annotations, key)
		if stored.Annotations[key] != "" {
			wanted.Annotations[key] = stored.Annotations[key]
		}
	}
}
