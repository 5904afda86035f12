package specs

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	// PMMTokenKey is beside the system users' passwords.
	PMMTokenKey = "pmmservertoken"
	// MonitorUser is the account that the sidecar logs in with.
	MonitorUser = "monitor"

	monitorName = "pmm-client"
	monitorPort = 7777
)

// registration is run by PMM's image before its agent. All that users give reaches it in variables, and so stays text.
const registration = `set -f
pmm-admin status --wait=10s
pmm-admin add mysql --skip-connection-check --metrics-mode=push --query-source=perfschema --host="$DB_HOST" --port="$DB_PORT" \
  --username="$DB_USER" --password="$DB_PASSWORD" --cluster="$CLUSTER_NAME" --service-name="$PMM_AGENT_SETUP_NODE_NAME" $PMM_ADMIN_CUSTOM_PARAMS
`

func fromSecret(name, secret, key string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{
		SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: secret}, Key: key},
	}}
}

// monitor is the sidecar that reports to Percona Monitoring and Management.
func (c Cluster) monitor() corev1.Container {
	pmm := c.Spec.PMM
	literal := func(text string) string { return strings.ReplaceAll(text, "$", "$$") }
	env := []corev1.EnvVar{
		fromField("POD_NAME", "metadata.name"), fromField("DB_HOST", "status.podIP"),
		fromSecret("PMM_AGENT_SERVER_PASSWORD", c.PasswordsName(), PMMTokenKey), fromSecret("DB_PASSWORD", c.AppliedPasswordsName(), MonitorUser),
	}
	for _, pair := range [][2]string{
		{"DB_PORT", "33062"}, {"DB_USER", MonitorUser}, {"CLUSTER_NAME", literal(cmp.Or(pmm.CustomClusterName, c.Name))}, {"PMM_ADMIN_CUSTOM_PARAMS", literal(pmm.MySQLParams)},
		{"PMM_AGENT_SERVER_ADDRESS", literal(pmm.ServerHost)}, {"PMM_AGENT_SERVER_USERNAME", "service_token"}, {"PMM_AGENT_SERVER_INSECURE_TLS", "1"},
		{"PMM_AGENT_LISTEN_ADDRESS", "0.0.0.0"}, {"PMM_AGENT_LISTEN_PORT", "7777"}, {"PMM_AGENT_PORTS_MIN", "30100"}, {"PMM_AGENT_PORTS_MAX", "30105"},
		{"PMM_AGENT_CONFIG_FILE", "/tmp/pmm-agent.yaml"}, {"PMM_AGENT_PATHS_TEMPDIR", "/tmp/pmm"},
		{"PMM_AGENT_SETUP", "1"}, {"PMM_AGENT_SETUP_FORCE", "1"}, {"PMM_AGENT_SETUP_NODE_TYPE", "container"}, {"PMM_AGENT_SETUP_METRICS_MODE", "push"},
		{"PMM_AGENT_SETUP_NODE_NAME", c.Namespace + "-$(POD_NAME)"}, {"PMM_AGENT_PRERUN_SCRIPT", registration},
		// With these, the agent outlasts a PMM server that is away, and the pod stays ready.
		{"PMM_AGENT_SIDECAR", "true"}, {"PMM_AGENT_SIDECAR_SLEEP", "5"},
	} {
		env = append(env, corev1.EnvVar{Name: pair[0], Value: pair[1]})
	}
	check := func(asked *corev1.Probe) *corev1.Probe {
		asked = asked.DeepCopy()
		if asked != nil && asked.ProbeHandler == (corev1.ProbeHandler{}) {
			asked.HTTPGet = &corev1.HTTPGetAction{Path: "/local/Status", Port: intstr.FromInt32(monitorPort)}
		}
		return asked
	}
	return corev1.Container{
		Name: monitorName, Image: pmm.Image, ImagePullPolicy: pmm.ImagePullPolicy, Env: env, Resources: pmm.Resources,
		SecurityContext: cmp.Or(pmm.ContainerSecurityContext, restricted()), VolumeMounts: []corev1.VolumeMount{{Name: monitorName, MountPath: "/tmp"}},
		Ports:         []corev1.ContainerPort{{Name: "pmm-agent", ContainerPort: monitorPort, Protocol: corev1.ProtocolTCP}},
		LivenessProbe: check(pmm.LivenessProbe), ReadinessProbe: check(pmm.ReadinessProbe),
	}
}
