package resources

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/kube"
)

// applyMySQLConfig applies the members' ConfigMaps, and returns what their pods depend on beside the spec.
func (s *syncer) applyMySQLConfig(ctx context.Context) (specs.Inputs, error) {
	tuning := s.cluster.TuningConfigMap()
	config, configErr := s.applyConfig(ctx, specs.MySQL, s.cluster.Spec.MySQL.Configuration)
	tuningErr := s.apply(ctx, tuning)
	if err := errors.Join(configErr, tuningErr); err != nil {
		return specs.Inputs{}, err
	}
	s.ignore("in my.cnf, this is up to berth", member.Overridden(config)...)

	logins, err := readPMMLogins(ctx, s.client, s.cluster)
	if err != nil {
		return specs.Inputs{}, err
	}
	if s.cluster.UsesPMM() && logins == "" {
		why := "no sidecar runs without pmm.serverHost, and the key " + specs.PMMTokenKey + " in Secret " + s.cluster.PasswordsName()
		s.ignore(why, "spec.pmm")
	}
	return specs.Inputs{
		InstanceImage: s.instanceImage,
		Tuning:        tuning.Data[specs.ConfigKeys[specs.MySQL]],
		Config:        config,
		Monitoring:    logins,
	}, nil
}

// applyConfig applies the ConfigMap with a component's settings from the spec, and returns all of its settings.
func (s *syncer) applyConfig(ctx context.Context, component specs.Component, fromSpec string) (string, error) {
	if err := s.applyOrRemove(ctx, fromSpec != "", s.cluster.ConfigMap(component, fromSpec)); err != nil {
		return "", err
	}
	return readConfig(ctx, s.client, s.cluster, component, fromSpec)
}

// readConfig returns all of a component's settings: those of the spec or of the user's own ConfigMap, and those of their Secret.
func readConfig(
	ctx context.Context, reader client.Reader, cluster specs.Cluster, component specs.Component, fromSpec string,
) (string, error) {
	configMap, err := kube.Find[corev1.ConfigMap](ctx, reader, cluster.Namespace, cluster.NameOf(component))
	if err != nil {
		return "", err
	}
	secret, err := kube.Find[corev1.Secret](ctx, reader, cluster.Namespace, cluster.NameOf(component))
	if err != nil {
		return "", err
	}
	key := specs.ConfigKeys[component]
	var text string
	switch {
	case fromSpec != "":
		text = fromSpec + "\n"
	case configMap != nil && !metav1.IsControlledBy(configMap, cluster):
		text = configMap.Data[key] + "\n"
	}
	if secret != nil {
		text += string(secret.Data[key])
	}
	return text, nil
}

// readPMMLogins returns a text that changes with the PMM sidecar's token and password. It is empty if no sidecar is to run.
func readPMMLogins(ctx context.Context, reader client.Reader, cluster specs.Cluster) (string, error) {
	if !cluster.UsesPMM() {
		return "", nil
	}
	given, err := kube.Find[corev1.Secret](ctx, reader, cluster.Namespace, cluster.PasswordsName())
	if err != nil {
		return "", err
	}
	applied, err := kube.Find[corev1.Secret](ctx, reader, cluster.Namespace, cluster.AppliedPasswordsName())
	if err != nil {
		return "", err
	}
	if given == nil || applied == nil || len(given.Data[specs.PMMTokenKey]) == 0 || cluster.Spec.PMM.ServerHost == "" {
		return "", nil
	}
	return string(given.Data[specs.PMMTokenKey]) + "\x00" + string(applied.Data[specs.MonitorUser]), nil
}

// PodTemplates builds the pod templates as the controller does, except for berth's own image, which no manifest changes.
func PodTemplates(ctx context.Context, reader client.Reader, cluster specs.Cluster) (map[specs.Component]corev1.PodTemplateSpec, error) {
	config, err := readConfig(ctx, reader, cluster, specs.MySQL, cluster.Spec.MySQL.Configuration)
	if err != nil {
		return nil, err
	}
	logins, err := readPMMLogins(ctx, reader, cluster)
	if err != nil {
		return nil, err
	}
	inputs := specs.Inputs{
		Tuning:     cluster.TuningConfigMap().Data[specs.ConfigKeys[specs.MySQL]],
		Config:     config,
		Monitoring: logins,
	}
	templates := map[specs.Component]corev1.PodTemplateSpec{specs.MySQL: cluster.MySQLStatefulSet(inputs, 0).Spec.Template}
	if cluster.Proxy() != specs.HAProxy {
		return templates, nil
	}
	proxyConfig, err := readConfig(ctx, reader, cluster, specs.HAProxy, cluster.Spec.Proxy.HAProxy.Configuration)
	if err != nil {
		return nil, err
	}
	templates[specs.HAProxy] = cluster.HAProxyStatefulSet(specs.Inputs{Config: proxyConfig}).Spec.Template
	return templates, nil
}
