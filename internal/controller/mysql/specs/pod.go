package specs

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/instance/mysql/member"
)

// Inputs is what a part's pods depend on beside the spec.
type Inputs struct {
	// InstanceImage has berth-instance.
	InstanceImage string
	// Tuning is berth's part of the configuration, and Config the user's. A change of either replaces the pods.
	Tuning, Config string
	// Monitoring changes with the PMM sidecar's logins. Without it, there is no sidecar.
	Monitoring string
}

// user is that of Percona's images. berth-instance needs no entry for it in /etc/passwd.
const user = int64(1001)

func emptyDir(name string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
}

func restricted() *corev1.SecurityContext {
	return &corev1.SecurityContext{AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}}
}

// template has berth-instance as the first process of the part's image.
func (c Cluster) template(part Part, pods perconav1.Pods, in Inputs, ports []port, args ...string) corev1.PodTemplateSpec {
	program := corev1.VolumeMount{Name: "berth", MountPath: member.ProgramDir}
	copier := corev1.Container{
		Name: string(part) + "-init", Image: in.InstanceImage, ImagePullPolicy: corev1.PullIfNotPresent, Command: []string{"/berth-instance", "copy"},
		Resources: pods.Resources, SecurityContext: cmp.Or(pods.ContainerSecurityContext, restricted()), VolumeMounts: []corev1.VolumeMount{program},
	}
	for _, init := range []*perconav1.InitContainer{c.Spec.InitContainer, pods.InitContainer} {
		if init != nil {
			copier.Resources, copier.SecurityContext = *cmp.Or(init.Resources, &copier.Resources), cmp.Or(init.ContainerSecurityContext, copier.SecurityContext)
		}
	}
	main := corev1.Container{
		Name: string(part), Image: pods.Image, ImagePullPolicy: pods.ImagePullPolicy,
		Command: []string{member.ProgramDir + "/berth-instance"}, Args: slices.Concat(args[:1], []string{"--cluster=" + c.Namespace + "/" + c.Name}, args[1:]),
		Env: pods.Env, EnvFrom: pods.EnvFrom, Resources: pods.Resources, SecurityContext: cmp.Or(pods.ContainerSecurityContext, restricted()),
		VolumeMounts:             []corev1.VolumeMount{program, {Name: "run", MountPath: member.RunDir}, {Name: "config", MountPath: member.ConfigDir}, {Name: "tmp", MountPath: "/tmp"}},
		ReadinessProbe:           probe("/readyz", pods.ReadinessProbe, 2, 2),
		LivenessProbe:            probe("/healthz", pods.LivenessProbe, 10, 12),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	if pods.StartupProbe != nil {
		main.StartupProbe = probe("/healthz", pods.StartupProbe, 2, 60)
	}
	for _, p := range ports {
		main.Ports = append(main.Ports, corev1.ContainerPort{Name: p.name, ContainerPort: p.number, Protocol: corev1.ProtocolTCP})
	}
	meta := c.Meta("", part, pods.Metadata)
	meta.Namespace, meta.Annotations["percona.com/configuration-hash"] = "", fmt.Sprintf("%.12x", sha256.Sum256([]byte(string(c.UID)+in.Tuning+in.Config+in.Monitoring)))
	return corev1.PodTemplateSpec{ObjectMeta: meta, Spec: corev1.PodSpec{
		InitContainers: []corev1.Container{copier}, Containers: []corev1.Container{main},
		Volumes:            []corev1.Volume{emptyDir("berth"), emptyDir("run"), emptyDir("tmp"), c.configVolume(part)},
		ServiceAccountName: pods.ServiceAccountName, EnableServiceLinks: new(false), ImagePullSecrets: pods.ImagePullSecrets,
		AutomountServiceAccountToken:  new(pods.ServiceAccountName != ""),
		TerminationGracePeriodSeconds: cmp.Or(pods.GracePeriod, new(int64(600))),
		Affinity:                      c.affinity(part, pods.Affinity), NodeSelector: pods.NodeSelector, Tolerations: pods.Tolerations,
		TopologySpreadConstraints: c.spread(part, pods.TopologySpreadConstraints),
		PriorityClassName:         pods.PriorityClassName, SchedulerName: pods.SchedulerName, RuntimeClassName: pods.RuntimeClassName,
		SecurityContext: cmp.Or(pods.PodSecurityContext, &corev1.PodSecurityContext{
			RunAsNonRoot: new(true), RunAsUser: new(user), RunAsGroup: new(user), FSGroup: new(user), FSGroupChangePolicy: new(corev1.FSGroupChangeOnRootMismatch),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		}),
	}}
}

// probe takes only the timing of the user's, since a check of their own could kill a clone or a recovery.
func probe(path string, asked *corev1.Probe, period, failures int32) *corev1.Probe {
	p := *cmp.Or(asked, &corev1.Probe{})
	p.ProbeHandler = corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(member.HTTPPort)}}
	p.PeriodSeconds, p.FailureThreshold, p.TimeoutSeconds = cmp.Or(p.PeriodSeconds, period), cmp.Or(p.FailureThreshold, failures), cmp.Or(p.TimeoutSeconds, 5)
	return &p
}

// affinity only prefers separate nodes unless a key is given, so that a cluster also starts on one node.
func (c Cluster) affinity(part Part, asked *perconav1.Affinity) *corev1.Affinity {
	term := corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: c.Selector(part)}}
	switch {
	case asked != nil && asked.Advanced != nil:
		return asked.Advanced
	case asked == nil || asked.AntiAffinityTopologyKey == nil || *asked.AntiAffinityTopologyKey == "":
		return &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{Weight: 100, PodAffinityTerm: term}}}}
	case *asked.AntiAffinityTopologyKey == "none":
		return nil
	}
	term.TopologyKey = *asked.AntiAffinityTopologyKey
	return &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{term}}}
}

func (c Cluster) spread(part Part, asked []corev1.TopologySpreadConstraint) []corev1.TopologySpreadConstraint {
	constraints := slices.Clone(asked)
	for i := range constraints {
		constraints[i].LabelSelector = cmp.Or(constraints[i].LabelSelector, &metav1.LabelSelector{MatchLabels: c.Selector(part)})
	}
	return constraints
}
