package specs

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"berth.dev/berth/internal/instance/mysql/member"
)

const (
	// PMMTokenKey is beside the system users' passwords.
	PMMTokenKey = "pmmservertoken"
	// MonitorUser is the account that the sidecar logs in with.
	MonitorUser = "monitor"

	pmmName = "pmm-client"
	pmmPort = 7777
)

// pmmRegistration is run by PMM's image before its agent. All that users give reaches it in variables, and so stays text.
// It is part of the pod template, so even a change of its layout would ask for a restart.
const pmmRegistration = `set -f
pmm-admin status --wait=10s
` + member.ProgramDir + `/berth-instance pmm pmm-admin add mysql --skip-connection-check --metrics-mode=push --query-source=perfschema \
  --host="$DB_HOST" --port="$DB_PORT" --username="$DB_USER" --cluster="$CLUSTER_NAME" \
  --service-name="$PMM_AGENT_SETUP_NODE_NAME" $PMM_ADMIN_CUSTOM_PARAMS
`

func fromSecret(name, secret, key string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{
		SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: secret}, Key: key},
	}}
}

// pmmSidecar reports to Percona Monitoring and Management.
func (c Cluster) pmmSidecar() corev1.Container {
	pmm := c.Spec.PMM
	return corev1.Container{
		Name:            pmmName,
		Image:           pmm.Image,
		ImagePullPolicy: pmm.ImagePullPolicy,
		Env:             c.pmmEnv(),
		Resources:       pmm.Resources,
		SecurityContext: cmp.Or(pmm.ContainerSecurityContext, restrictedSecurityContext()),
		VolumeMounts:    []corev1.VolumeMount{{Name: pmmName, MountPath: "/tmp"}, programMount},
		Ports:           []corev1.ContainerPort{{Name: "pmm-agent", ContainerPort: pmmPort, Protocol: corev1.ProtocolTCP}},
		LivenessProbe:   pmmProbe(pmm.LivenessProbe),
		ReadinessProbe:  pmmProbe(pmm.ReadinessProbe),
	}
}

func (c Cluster) pmmEnv() []corev1.EnvVar {
	pmm := c.Spec.PMM
	// Kubernetes would expand $(NAME) in a user's text.
	literal := func(text string) string { return strings.ReplaceAll(text, "$", "$$") }
	return []corev1.EnvVar{
		fromField("POD_NAME", "metadata.name"),
		fromField("DB_HOST", "status.podIP"),
		fromSecret("PMM_AGENT_SERVER_PASSWORD", c.PasswordsName(), PMMTokenKey),
		fromSecret("DB_PASSWORD", c.AppliedPasswordsName(), MonitorUser),
		{Name: "DB_PORT", Value: "33062"},
		{Name: "DB_USER", Value: MonitorUser},
		{Name: "CLUSTER_NAME", Value: literal(cmp.Or(pmm.CustomClusterName, c.Name))},
		{Name: "PMM_ADMIN_CUSTOM_PARAMS", Value: literal(pmm.MySQLParams)},
		{Name: "PMM_AGENT_SERVER_ADDRESS", Value: literal(pmm.ServerHost)},
		{Name: "PMM_AGENT_SERVER_USERNAME", Value: "service_token"},
		{Name: "PMM_AGENT_SERVER_INSECURE_TLS", Value: "1"},
		{Name: "PMM_AGENT_LISTEN_ADDRESS", Value: "0.0.0.0"},
		{Name: "PMM_AGENT_LISTEN_PORT", Value: "7777"},
		{Name: "PMM_AGENT_PORTS_MIN", Value: "30100"},
		{Name: "PMM_AGENT_PORTS_MAX", Value: "30105"},
		{Name: "PMM_AGENT_CONFIG_FILE", Value: "/tmp/pmm-agent.yaml"},
		{Name: "PMM_AGENT_PATHS_TEMPDIR", Value: "/tmp/pmm"},
		{Name: "PMM_AGENT_SETUP", Value: "1"},
		{Name: "PMM_AGENT_SETUP_FORCE", Value: "1"},
		{Name: "PMM_AGENT_SETUP_NODE_TYPE", Value: "container"},
		{Name: "PMM_AGENT_SETUP_METRICS_MODE", Value: "push"},
		{Name: "PMM_AGENT_SETUP_NODE_NAME", Value: c.Namespace + "-$(POD_NAME)"},
		{Name: "PMM_AGENT_PRERUN_SCRIPT", Value: pmmRegistration},
		// With these, the agent outlasts a PMM server that is away, and the pod stays ready.
		{Name: "PMM_AGENT_SIDECAR", Value: "true"},
		{Name: "PMM_AGENT_SIDECAR_SLEEP", Value: "5"},
	}
}

// pmmProbe gives the agent's own check to a probe that has only a timing. It is nil if the user gave none.
func pmmProbe(given *corev1.Probe) *corev1.Probe {
	result := given.DeepCopy()
	if result != nil && result.ProbeHandler == (corev1.ProbeHandler{}) {
		result.HTTPGet = &corev1.HTTPGetAction{Path: "/local/Status", Port: intstr.FromInt32(pmmPort)}
	}
	return result
}
