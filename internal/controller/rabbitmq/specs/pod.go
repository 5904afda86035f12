package specs

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"
)

const (
	// Container is the name of the one with the broker.
	Container = "rabbitmq"
	// CAKey is the entry of tls.caSecretName.
	CAKey = "ca.crt"
	// CookieFile is the broker's copy.
	CookieFile = home + CookieKey
	// SkipChecksLabel on a pod lets it stop without waiting for its queues.
	SkipChecksLabel = "skipPreStopChecks"
	// SkipChecksFile does the same for a pod that is already stopping, whose labels the kubelet no longer passes in.
	SkipChecksFile = "/operator/" + SkipChecksLabel

	dataVolume            = "persistence"
	home                  = "/var/lib/rabbitmq/"
	legacyProbeAnnotation = "rabbitmq.com/legacy-startup-probe"
	noTopologyAnnotation  = "rabbitmq.com/disable-default-topology-spread-constraints"
	rabbitmqUser          = 999
)

// preStop holds a pod until every queue has a majority without it. A node that time after time is found not running has nothing to wait for.
const preStop = `skipped() { [ -e ` + SkipChecksFile + ` ] || [ -s /etc/pod-info/` + SkipChecksLabel + ` ]; }
skipped && exit
silent=0
until rabbitmq-upgrade await_online_quorum_plus_one -t 10; do
  if rabbitmq-diagnostics check_running; then silent=0; else silent=$((silent + 1)); sleep 2; fi
  if skipped || [ $silent = 5 ]; then exit 0; fi
done
skipped && exit
if rabbitmq-upgrade help | grep -q await_online_synchronized_mirror; then
  rabbitmq-upgrade await_online_synchronized_mirror -t %[1]d
fi
rabbitmq-upgrade drain -t %[1]d`

// setup copies what the broker needs to own or to write to. Erlang refuses a cookie that others can read.
const setup = `set -e
umask 077
cat /tmp/erlang-cookie-secret/.erlang.cookie > ` + home + `.erlang.cookie
cat /tmp/rabbitmq-plugins/enabled_plugins > /operator/enabled_plugins
{ echo '[default]'; sed -e 's/^default_user/username/' -e 's/^default_pass/password/' /tmp/default_user.conf; } > ` + home + `.rabbitmqadmin.conf
sleep %d`

// podSpec takes the name of the Secret that has UserConfKey.
func (b Broker) podSpec(userConfSecret string) corev1.PodSpec {
	spec := corev1.PodSpec{
		ServiceAccountName: b.ServerName(), AutomountServiceAccountToken: new(true),
		// For a Service named rabbitmq, Kubernetes would set variables that the broker reads.
		EnableServiceLinks: new(false),
		ImagePullSecrets:   b.Spec.ImagePullSecrets, Affinity: b.Spec.Affinity, Tolerations: b.Spec.Tolerations,
		TerminationGracePeriodSeconds: b.Spec.TerminationGracePeriodSeconds,
		SecurityContext: &corev1.PodSecurityContext{
			RunAsUser: new(int64(rabbitmqUser)), RunAsNonRoot: new(true), FSGroup: new(int64(0)),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		InitContainers: []corev1.Container{b.setupContainer()},
		Containers:     []corev1.Container{b.brokerContainer()},
		Volumes:        b.volumes(userConfSecret),
	}
	if b.Annotations[noTopologyAnnotation] != "true" {
		spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			TopologyKey: corev1.LabelTopologyZone, MaxSkew: 1, WhenUnsatisfiable: corev1.ScheduleAnyway,
			LabelSelector: &metav1.LabelSelector{MatchLabels: b.Selector()},
		}}
	}
	return spec
}

func confined() *corev1.SecurityContext {
	return &corev1.SecurityContext{
		Privileged: new(false), AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true), RunAsNonRoot: new(true),
		Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
}

// sharedMounts are in the order in which they have to be mounted.
func sharedMounts() []corev1.VolumeMount {
	return []corev1.VolumeMount{
		{Name: "rabbitmq-erlang-cookie", MountPath: home},
		{Name: dataVolume, MountPath: home + "mnesia/"},
		{Name: "rabbitmq-plugins", MountPath: "/operator"},
	}
}

func (b Broker) setupContainer() corev1.Container {
	small := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("20m"), corev1.ResourceMemory: resource.MustParse("64Mi")}
	return corev1.Container{
		Name: "setup-container", Image: b.Spec.Image, SecurityContext: confined(),
		Command:   []string{"sh", "-c", fmt.Sprintf(setup, ptr.Deref(b.Spec.DelayStartSeconds, 0))},
		Resources: corev1.ResourceRequirements{Requests: small, Limits: small},
		VolumeMounts: append(sharedMounts(),
			corev1.VolumeMount{Name: "plugins-conf", MountPath: "/tmp/rabbitmq-plugins/"},
			corev1.VolumeMount{Name: "erlang-cookie-secret", MountPath: "/tmp/erlang-cookie-secret/"},
			corev1.VolumeMount{Name: "rabbitmq-confd", MountPath: "/tmp/default_user.conf", SubPath: UserConfKey}),
	}
}

func fromField(path string) *corev1.ObjectFieldSelector {
	return &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: path}
}

func (b Broker) brokerContainer() corev1.Container {
	const suffix = ".$(K8S_SERVICE_NAME).$(MY_POD_NAMESPACE)"
	c := corev1.Container{
		Name: Container, Image: b.Spec.Image, SecurityContext: confined(), Resources: ptr.Deref(b.Spec.Resources, corev1.ResourceRequirements{}),
		Env: []corev1.EnvVar{
			{Name: "MY_POD_NAME", ValueFrom: &corev1.EnvVarSource{FieldRef: fromField("metadata.name")}},
			{Name: "MY_POD_NAMESPACE", ValueFrom: &corev1.EnvVarSource{FieldRef: fromField("metadata.namespace")}},
			{Name: "K8S_SERVICE_NAME", Value: b.nodesName()},
			{Name: "K8S_HOSTNAME_SUFFIX", Value: suffix},
			{Name: "RABBITMQ_NODENAME", Value: "rabbit@$(MY_POD_NAME)" + suffix},
			{Name: "RABBITMQ_USE_LONGNAME", Value: "true"},
			{Name: "RABBITMQ_ENABLED_PLUGINS_FILE", Value: "/operator/" + pluginsFile},
		},
		VolumeMounts: append(sharedMounts(),
			corev1.VolumeMount{Name: "pod-info", MountPath: "/etc/pod-info/"},
			corev1.VolumeMount{Name: "rabbitmq-confd", MountPath: "/etc/rabbitmq/conf.d/10-" + defaultsFile, SubPath: defaultsFile},
			corev1.VolumeMount{Name: "rabbitmq-confd", MountPath: "/etc/rabbitmq/conf.d/11-" + UserConfKey, SubPath: UserConfKey},
			corev1.VolumeMount{Name: "rabbitmq-confd", MountPath: "/etc/rabbitmq/conf.d/90-" + userFile, SubPath: userFile}),
		StartupProbe:   b.startupProbe(),
		ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: b.probed(amqp)}}, PeriodSeconds: 3, TimeoutSeconds: 5},
		Lifecycle: &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{
			Command: []string{"/bin/bash", "-c", fmt.Sprintf(preStop, ptr.Deref(b.Spec.TerminationGracePeriodSeconds, 0))},
		}}},
	}
	for _, p := range append([]port{epmd}, b.ports()...) {
		c.Ports = append(c.Ports, corev1.ContainerPort{Name: p.name, ContainerPort: p.number, Protocol: corev1.ProtocolTCP})
	}
	for _, name := range slices.Sorted(maps.Keys(b.optionalFiles())) {
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "server-conf", MountPath: "/etc/rabbitmq/" + name, SubPath: name})
	}
	if b.hasTLS() {
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "rabbitmq-tls", MountPath: tlsDir, ReadOnly: true})
	}
	return c
}

// startupProbe keeps clients off a node until all are there, so that a new queue gets all of its members.
// It allows half an hour, since killing a node that replays a long log only makes it start over.
func (b Broker) startupProbe() *corev1.Probe {
	probe := &corev1.Probe{PeriodSeconds: 3, TimeoutSeconds: 5, FailureThreshold: 600}
	if _, isLegacy := b.Annotations[legacyProbeAnnotation]; isLegacy || b.lacksSizeCheck() {
		probe.PeriodSeconds, probe.TimeoutSeconds, probe.FailureThreshold = 10, 10, 180
		probe.Exec = &corev1.ExecAction{Command: []string{"/bin/bash", "-c", "rabbitmqctl eval 'rabbit_nodes:reached_target_cluster_size().' | grep -qx true"}}
		return probe
	}
	probe.HTTPGet = &corev1.HTTPGetAction{Path: strings.TrimRight(b.ManagementPrefix(), "/") + "/api/health/checks/reached-target-cluster-size", Port: b.probed(managementAPI), Scheme: corev1.URISchemeHTTP}
	if b.Spec.TLS.DisableNonTLSListeners {
		probe.HTTPGet.Scheme = corev1.URISchemeHTTPS
	}
	return probe
}

// lacksSizeCheck reports whether the management API is known to be too old for the startup probe.
func (b Broker) lacksSizeCheck() bool {
	known, err := version.ParseGeneric(b.Version)
	return err == nil && known.LessThan(version.MajorMinor(4, 2).WithPatch(4))
}

func named(name string) corev1.LocalObjectReference { return corev1.LocalObjectReference{Name: name} }

func items(keys ...string) (paths []corev1.KeyToPath) {
	for _, key := range keys {
		paths = append(paths, corev1.KeyToPath{Key: key, Path: key})
	}
	return paths
}

func fromSecret(name string, keys ...string) corev1.VolumeProjection {
	return corev1.VolumeProjection{Secret: &corev1.SecretProjection{LocalObjectReference: named(name), Items: items(keys...)}}
}

func (b Broker) volumes(userConfSecret string) (volumes []corev1.Volume) {
	add := func(name string, source corev1.VolumeSource) {
		volumes = append(volumes, corev1.Volume{Name: name, VolumeSource: source})
	}
	project := func(name string, sources ...corev1.VolumeProjection) {
		add(name, corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: sources}})
	}
	serverConf := named(b.ServerConfig(0).Name)
	add("plugins-conf", corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: named(b.PluginsConfig().Name)}})
	project("rabbitmq-confd", fromSecret(userConfSecret, UserConfKey),
		corev1.VolumeProjection{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: serverConf, Items: items(defaultsFile, userFile)}})
	add("rabbitmq-erlang-cookie", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	add("erlang-cookie-secret", corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: b.CookieName()}})
	add("rabbitmq-plugins", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	add("pod-info", corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{
		{Path: SkipChecksLabel, FieldRef: fromField("metadata.labels['" + SkipChecksLabel + "']")},
	}}})
	if len(b.optionalFiles()) > 0 {
		add("server-conf", corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: serverConf}})
	}
	if certificate := fromSecret(b.Spec.TLS.SecretName, corev1.TLSCertKey, corev1.TLSPrivateKeyKey); b.hasTLS() && b.Spec.TLS.CASecretName != "" {
		project("rabbitmq-tls", certificate, fromSecret(b.Spec.TLS.CASecretName, CAKey))
	} else if b.hasTLS() {
		project("rabbitmq-tls", certificate)
	}
	if len(b.claimTemplates()) == 0 {
		dir := &corev1.EmptyDirVolumeSource{}
		if asked := b.Spec.Persistence.EmptyDir; asked != nil {
			dir.Medium, dir.SizeLimit = asked.Medium, asked.SizeLimit
		}
		add(dataVolume, corev1.VolumeSource{EmptyDir: dir})
	}
	return volumes
}
