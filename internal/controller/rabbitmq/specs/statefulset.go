package specs

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
)

// The annotations of the pods' template.
const (
	configAnnotation   = "berth.dev/config-digest"
	restartAnnotation  = "rabbitmq.com/lastRestartAt"
	kubectlsAnnotation = "kubectl.kubernetes.io/restartedAt"
)

// templateAnnotations go back to those of a pod that has the configuration, so that undoing an edit restarts only the others.
func (b Broker) templateAnnotations(present []map[string]string, now time.Time) map[string]string {
	annotations := map[string]string{configAnnotation: b.configDigest()}
	if len(present) == 0 {
		return annotations
	}
	alike := slices.IndexFunc(present, func(theirs map[string]string) bool { return theirs[configAnnotation] == annotations[configAnnotation] })
	if alike < 0 {
		annotations[restartAnnotation] = now.UTC().Format(time.RFC3339)
	} else if value, found := present[alike][restartAnnotation]; found {
		annotations[restartAnnotation] = value
	}
	if value, found := present[0][kubectlsAnnotation]; found {
		annotations[kubectlsAnnotation] = value
	}
	return annotations
}

// StatefulSet takes the annotations that the template and then the pods have now, so that the same spec gives the same pods.
// It leaves the number of replicas to its caller.
func (b Broker) StatefulSet(userConfSecret string, present []map[string]string, now time.Time) (*appsv1.StatefulSet, error) {
	set := &appsv1.StatefulSet{ObjectMeta: b.Meta(b.ServerName()), Spec: appsv1.StatefulSetSpec{
		ServiceName: b.nodesName(), Selector: &metav1.LabelSelector{MatchLabels: b.Selector()},
		// After a stop of all nodes, none can start without the others.
		PodManagementPolicy:  appsv1.ParallelPodManagement,
		UpdateStrategy:       appsv1.StatefulSetUpdateStrategy{Type: appsv1.RollingUpdateStatefulSetStrategyType},
		VolumeClaimTemplates: b.claimTemplates(),
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: b.ownLabels(), Annotations: b.templateAnnotations(present, now)},
			Spec:       b.podSpec(userConfSecret),
		},
	}}
	if override := b.Spec.Override.StatefulSet; override != nil {
		b.addMetadata(&set.ObjectMeta, override.Metadata)
		if override.Spec != nil {
			return set, b.override(&set.Spec, override.Spec)
		}
	}
	return set, nil
}

// ClaimOwner does not block the cluster's deletion: the StatefulSet's controller makes the claims, and may not ask for that.
func (b Broker) ClaimOwner() metav1.OwnerReference {
	owner := metav1.NewControllerRef(b, rabbitmqv1.GroupVersion.WithKind("RabbitmqCluster"))
	owner.BlockOwnerDeletion = new(false)
	return *owner
}

func (b Broker) claimTemplates() (claims []corev1.PersistentVolumeClaim) {
	add := func(meta rabbitmqv1.NamedMetadata, spec corev1.PersistentVolumeClaimSpec) {
		claim := corev1.PersistentVolumeClaim{ObjectMeta: b.Meta(meta.Name), Spec: *spec.DeepCopy()}
		b.addMetadata(&claim.ObjectMeta, &meta.Metadata)
		claim.OwnerReferences = []metav1.OwnerReference{b.ClaimOwner()}
		claims = append(claims, claim)
	}
	if set := b.Spec.Override.StatefulSet; set != nil && set.Spec != nil && len(set.Spec.VolumeClaimTemplates) > 0 {
		for _, template := range set.Spec.VolumeClaimTemplates {
			add(template.Metadata, template.Spec)
		}
	} else if size := b.Spec.Persistence.Storage; size != nil && !size.IsZero() {
		add(rabbitmqv1.NamedMetadata{Name: dataVolume}, corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, StorageClassName: b.Spec.Persistence.StorageClassName,
			Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: *size}},
		})
	}
	return claims
}

func (b Broker) override(spec *appsv1.StatefulSetSpec, given *rabbitmqv1.StatefulSetSpec) (err error) {
	spec.Selector, spec.ServiceName = cmp.Or(given.Selector, spec.Selector), cmp.Or(given.ServiceName, spec.ServiceName)
	spec.PodManagementPolicy = cmp.Or(given.PodManagementPolicy, spec.PodManagementPolicy)
	spec.UpdateStrategy = ptr.Deref(given.UpdateStrategy, spec.UpdateStrategy)
	spec.MinReadySeconds, spec.PersistentVolumeClaimRetentionPolicy = given.MinReadySeconds, given.PersistentVolumeClaimRetentionPolicy
	if given.Template != nil && given.Template.Metadata != nil {
		b.addMetadata(&spec.Template.ObjectMeta, &given.Template.Metadata.Metadata)
	}
	if given.Template != nil && given.Template.Spec != nil {
		spec.Template.Spec, err = overridePod(spec.Template.Spec, given.Template.Spec.DeepCopy())
		if err != nil {
			return err
		}
	}
	isData := func(claim corev1.PersistentVolumeClaim) bool { return claim.Name == dataVolume }
	if !slices.ContainsFunc(spec.VolumeClaimTemplates, isData) && !slices.ContainsFunc(spec.Template.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == dataVolume }) {
		return fmt.Errorf("volumeClaimTemplates replaces the generated ones, and so needs one named %s", dataVolume)
	}
	return nil
}

func overridePod(base corev1.PodSpec, patch *corev1.PodSpec) (corev1.PodSpec, error) {
	if err := checkConfinement(patch); err != nil {
		return base, err
	}
	if patch.Containers == nil {
		// Null would remove the broker.
		patch.Containers = []corev1.Container{}
	}
	// An empty security context takes berth's away, so that OpenShift can choose the user.
	if patch.SecurityContext != nil && patch.SecurityContext.Size() == 0 {
		base.SecurityContext = nil
	}
	// A volume has one source, and a probe one handler, so these are replaced and not joined.
	base.Volumes = slices.DeleteFunc(base.Volumes, func(ours corev1.Volume) bool {
		return slices.ContainsFunc(patch.Volumes, func(theirs corev1.Volume) bool { return theirs.Name == ours.Name })
	})
	for _, theirs := range patch.Containers {
		ours := &base.Containers[0]
		for probe, replacement := range map[*corev1.Probe]*corev1.Probe{ours.StartupProbe: theirs.StartupProbe, ours.ReadinessProbe: theirs.ReadinessProbe} {
			if theirs.Name == Container && replacement != nil && replacement.ProbeHandler != (corev1.ProbeHandler{}) {
				probe.ProbeHandler = corev1.ProbeHandler{}
			}
		}
	}
	merged, err := overlay(base, patch)
	if err != nil {
		return base, err
	}
	// A merge puts the patch's items first. But kubectl takes the first container, and a variable can refer only to earlier ones.
	oursFirst(merged.Containers, base.Containers, func(c corev1.Container) string { return c.Name })
	oursFirst(merged.Containers[0].Env, base.Containers[0].Env, func(v corev1.EnvVar) string { return v.Name })
	oursFirst(merged.Containers[0].VolumeMounts, base.Containers[0].VolumeMounts, func(m corev1.VolumeMount) string { return m.MountPath })
	return merged, nil
}

func oursFirst[T any](merged, ours []T, key func(T) string) {
	place := func(item T) uint {
		return uint(slices.IndexFunc(ours, func(one T) bool { return key(one) == key(item) }))
	}
	slices.SortStableFunc(merged, func(a, b T) int { return cmp.Compare(place(a), place(b)) })
}

// checkConfinement keeps whoever may write a cluster from getting more than a broker through berth's permissions.
// Admission refuses the plainer cases first.
func checkConfinement(pod *corev1.PodSpec) error {
	switch {
	case pod.HostNetwork || pod.HostPID || pod.HostIPC || pod.ServiceAccountName != "" || pod.DeprecatedServiceAccount != "":
		return errors.New("remove hostNetwork, hostPID, hostIPC and serviceAccountName")
	case slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.HostPath != nil }):
		return errors.New("remove hostPath")
	case pod.SecurityContext != nil && isRoot(pod.SecurityContext.RunAsUser, pod.SecurityContext.RunAsNonRoot):
		return errors.New("the pod may not run as root")
	}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		c := container.SecurityContext
		if c != nil && (isRoot(c.RunAsUser, c.RunAsNonRoot) || ptr.Deref(c.Privileged, false) || ptr.Deref(c.AllowPrivilegeEscalation, false) ||
			!ptr.Deref(c.ReadOnlyRootFilesystem, true) || (c.Capabilities != nil && len(c.Capabilities.Add) > 0)) {
			return fmt.Errorf("the container %s may not run as root, gain privileges or capabilities, or write to its root file system", container.Name)
		}
	}
	return nil
}

func isRoot(user *int64, nonRoot *bool) bool {
	return ptr.Deref(user, 1) == 0 || !ptr.Deref(nonRoot, true)
}
