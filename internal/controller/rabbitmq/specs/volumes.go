package specs

import corev1 "k8s.io/api/core/v1"

func (b Broker) volumes(userConfSecret string) []corev1.Volume {
	serverConfig := b.ServerConfig(0).Name
	confFiles := corev1.VolumeProjection{ConfigMap: &corev1.ConfigMapProjection{
		LocalObjectReference: corev1.LocalObjectReference{Name: serverConfig},
		Items:                keysToPaths(defaultsFile, userFile),
	}}
	cookie := &corev1.SecretVolumeSource{SecretName: b.CookieName()}
	podInfo := &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{
		{Path: SkipChecksLabel, FieldRef: fieldRef("metadata.labels['" + SkipChecksLabel + "']")},
	}}
	volumes := []corev1.Volume{
		configMapVolume("plugins-conf", b.PluginsConfig().Name),
		projectedVolume("rabbitmq-confd", secretProjection(userConfSecret, UserConfKey), confFiles),
		emptyDirVolume("rabbitmq-erlang-cookie"),
		{Name: "erlang-cookie-secret", VolumeSource: corev1.VolumeSource{Secret: cookie}},
		emptyDirVolume("rabbitmq-plugins"),
		{Name: "pod-info", VolumeSource: corev1.VolumeSource{DownwardAPI: podInfo}},
	}
	if len(b.optionalFiles()) > 0 {
		volumes = append(volumes, configMapVolume("server-conf", serverConfig))
	}
	if b.hasTLS() {
		volumes = append(volumes, b.tlsVolume())
	}
	if len(b.claimTemplates()) == 0 {
		volumes = append(volumes, b.ephemeralDataVolume())
	}
	return volumes
}

func (b Broker) tlsVolume() corev1.Volume {
	sources := []corev1.VolumeProjection{secretProjection(b.Spec.TLS.SecretName, corev1.TLSCertKey, corev1.TLSPrivateKeyKey)}
	if b.Spec.TLS.CASecretName != "" {
		sources = append(sources, secretProjection(b.Spec.TLS.CASecretName, CAKey))
	}
	return projectedVolume("rabbitmq-tls", sources...)
}

func (b Broker) ephemeralDataVolume() corev1.Volume {
	volume := emptyDirVolume(dataVolume)
	if given := b.Spec.Persistence.EmptyDir; given != nil {
		volume.EmptyDir.Medium = given.Medium
		volume.EmptyDir.SizeLimit = given.SizeLimit
	}
	return volume
}

func emptyDirVolume(name string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
}

func configMapVolume(name, configMap string) corev1.Volume {
	source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: configMap}}
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{ConfigMap: source}}
}

func projectedVolume(name string, sources ...corev1.VolumeProjection) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: sources}}}
}

func secretProjection(name string, keys ...string) corev1.VolumeProjection {
	return corev1.VolumeProjection{Secret: &corev1.SecretProjection{
		LocalObjectReference: corev1.LocalObjectReference{Name: name},
		Items:                keysToPaths(keys...),
	}}
}

func keysToPaths(keys ...string) []corev1.KeyToPath {
	var paths []corev1.KeyToPath
	for _, key := range keys {
		paths = append(paths, corev1.KeyToPath{Key: key, Path: key})
	}
	return paths
}
