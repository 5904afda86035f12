package specs

import (
	"errors"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/instance/mysql/member"
)

const dataVolume = "datadir"

// ClaimPrefix comes before a pod's name in that of its data's claim.
const ClaimPrefix = dataVolume + "-"

// IsSmart reports whether berth replaces the members' pods, and not Kubernetes or a person.
func (c Cluster) IsSmart() bool {
	return c.Spec.UpdateStrategy == "" || c.Spec.UpdateStrategy == "SmartUpdate"
}

func (c Cluster) set(part Part, added perconav1.Metadata, replicas int32, template corev1.PodTemplateSpec) *appsv1.StatefulSet {
	set := &appsv1.StatefulSet{ObjectMeta: c.Meta(c.NameOf(part), part, added), Spec: appsv1.StatefulSetSpec{
		ServiceName: c.NameOf(part), Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: c.Selector(part)}, Template: template,
		// After a crash of all, no member is ready until the others are there.
		PodManagementPolicy: appsv1.ParallelPodManagement,
		UpdateStrategy:      appsv1.StatefulSetUpdateStrategy{Type: appsv1.RollingUpdateStatefulSetStrategyType},
	}}
	set.Annotations[GenerationAnnotation] = strconv.FormatInt(c.Generation, 10)
	if c.Spec.UpdateStrategy == "OnDelete" || (part == MySQL && c.IsSmart()) {
		set.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
	} else {
		// Once this is berth's, it goes when the type changes. The server's default would stay, and be refused.
		set.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(0))}
	}
	return set
}

// ProxySet is HAProxy's StatefulSet.
func (c Cluster) ProxySet(in Inputs) *appsv1.StatefulSet {
	pods := c.Spec.Proxy.HAProxy.Pods
	template := c.template(HAProxy, pods, in, haproxyPorts, "haproxy", "--members="+c.NameOf(MySQL)+"-unready."+c.Namespace+".svc")
	if c.Spec.Pause {
		pods.Size = 0
	}
	return c.mark(c.set(HAProxy, pods.Metadata, pods.Size, template), in, wishes{Pods: pods})
}

// CheckVolume says what is wrong with mysql.volumeSpec.
func (c Cluster) CheckVolume() error {
	asked := c.Spec.MySQL.VolumeSpec
	switch {
	case asked == nil || len(slices.DeleteFunc([]bool{asked.EmptyDir != nil, asked.HostPath != nil, asked.PersistentVolumeClaim != nil}, func(is bool) bool { return !is })) != 1:
		return errors.New("mysql.volumeSpec needs exactly one of persistentVolumeClaim, hostPath and emptyDir")
	case asked.PersistentVolumeClaim != nil && asked.PersistentVolumeClaim.Resources.Requests.Storage().Sign() <= 0:
		return errors.New("mysql.volumeSpec.persistentVolumeClaim needs a size: set resources.requests.storage")
	}
	return nil
}

// MemberSet is the servers' StatefulSet. CheckVolume must have passed.
func (c Cluster) MemberSet(in Inputs, replicas int) *appsv1.StatefulSet {
	mysql := c.Spec.MySQL
	template := c.template(MySQL, mysql.Pods, in, append(c.mysqlPorts(), port{"control", member.ControlPort}),
		"mysqld", "--members="+c.NameOf(MySQL)+"."+c.Namespace, "--pod=$(POD_NAME)", "--address=$(POD_IP)", "--group="+strconv.FormatBool(c.IsGroup()))
	pod, main := &template.Spec, &template.Spec.Containers[0]
	own := []corev1.EnvVar{fromField("POD_NAME", "metadata.name"), fromField("POD_IP", "status.podIP"), {Name: "MYSQL_UNIX_PORT", Value: member.RunDir + "/mysqld.sock"}}
	main.Env = slices.Concat(own, slices.DeleteFunc(slices.Clone(main.Env), func(added corev1.EnvVar) bool {
		return slices.ContainsFunc(own, func(e corev1.EnvVar) bool { return e.Name == added.Name })
	}))
	main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: dataVolume, MountPath: member.VolumeDir},
		corev1.VolumeMount{Name: "tls", MountPath: member.TLSDir}, corev1.VolumeMount{Name: "control", MountPath: member.KeyDir})
	pod.Volumes = append(pod.Volumes,
		corev1.Volume{Name: "tls", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: c.TLSName()}}},
		corev1.Volume{Name: "control", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: c.KeyName()}}})
	if in.Monitoring != "" {
		pod.Containers, pod.Volumes = append(pod.Containers, c.monitor()), append(pod.Volumes, emptyDir(monitorName))
	}
	pod.Containers, pod.Volumes = append(pod.Containers, mysql.Sidecars...), append(pod.Volumes, mysql.SidecarVolumes...)

	var claims []corev1.PersistentVolumeClaim
	if asked := mysql.VolumeSpec; asked.PersistentVolumeClaim != nil {
		claims = append(claims, claim(dataVolume, *asked.PersistentVolumeClaim))
	} else {
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: dataVolume, VolumeSource: corev1.VolumeSource{EmptyDir: asked.EmptyDir, HostPath: asked.HostPath}})
	}
	for _, sidecars := range mysql.SidecarPVCs {
		claims = append(claims, claim(sidecars.Name, sidecars.Spec))
	}
	set := c.set(MySQL, mysql.Metadata, int32(replicas), template)
	set.Spec.VolumeClaimTemplates = claims
	return c.mark(set, in, c.wishesForMembers(in))
}

func fromField(name, path string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: path}}}
}

func claim(name string, spec corev1.PersistentVolumeClaimSpec) corev1.PersistentVolumeClaim {
	if len(spec.AccessModes) == 0 {
		spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	}
	return corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{MadeLabel: madeBy}}, Spec: spec}
}

// DataSource describes where a StatefulSet's pods keep their data. A change of it would leave the data behind.
func DataSource(set *appsv1.StatefulSet) string {
	for _, volume := range set.Spec.Template.Spec.Volumes {
		if volume.Name == dataVolume && volume.HostPath != nil {
			return "hostPath " + volume.HostPath.Path
		} else if volume.Name == dataVolume {
			return "emptyDir"
		}
	}
	return "persistentVolumeClaim"
}
