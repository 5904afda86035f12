package specs

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	defaultsFile, userFile = "operatorDefaults.conf", "userDefinedConfiguration.conf"
	pluginsFile            = "enabled_plugins"
	sizeHintKey            = "cluster_formation.target_cluster_size_hint"
	tlsDir                 = "/etc/rabbitmq-tls/"
)

// Plugins lists all that the nodes enable.
func (b Broker) Plugins() []string {
	plugins := []string{"rabbitmq_peer_discovery_k8s", "rabbitmq_prometheus", "rabbitmq_management"}
	for _, plugin := range b.Spec.Rabbitmq.AdditionalPlugins {
		if !slices.Contains(plugins, plugin) {
			plugins = append(plugins, plugin)
		}
	}
	return plugins
}

// PluginsConfig is what a node reads when its pod starts. Running nodes are told of a change.
func (b Broker) PluginsConfig() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: b.Meta(b.Name + "-plugins-conf"), Data: map[string]string{pluginsFile: "[" + strings.Join(b.Plugins(), ",") + "]."}}
}

// ServerConfig takes the number of nodes that a starting one waits for.
func (b Broker) ServerConfig(nodes int32) *corev1.ConfigMap {
	files := b.optionalFiles()
	files[defaultsFile], files[userFile] = b.defaults(nodes), b.userConfig()
	return &corev1.ConfigMap{ObjectMeta: b.Meta(b.Name + "-server-conf"), Data: files}
}

// configDigest changes with everything that needs a restart, which the number of nodes does not.
func (b Broker) configDigest() string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q", b.ServerConfig(0).Data)))
}

// optionalFiles go in /etc/rabbitmq under these names.
func (b Broker) optionalFiles() map[string]string {
	files, given := map[string]string{}, b.Spec.Rabbitmq
	for name, content := range map[string]string{"advanced.config": given.AdvancedConfig, "rabbitmq-env.conf": given.EnvConfig, "erl_inetrc": given.ErlangInetConfig} {
		if content != "" {
			files[name] = content
		}
	}
	return files
}

// userConfig leaves out the first credentials, which belong in the Secret, and which the broker might read otherwise than berth did.
func (b Broker) userConfig() string {
	var conf strings.Builder
	if limit := b.MemoryLimit(); limit > 0 {
		// The broker overshoots its watermark at times, and the kernel kills it at the limit.
		const maxHeadroom = 2 << 30
		fmt.Fprintln(&conf, "total_memory_available_override_value =", limit-min(limit/5, maxHeadroom))
	}
	for line := range strings.Lines(b.Spec.Rabbitmq.AdditionalConfig) {
		if key, _, _ := strings.Cut(line, "="); !slices.Contains([]string{"default_user", "default_pass"}, strings.TrimSpace(key)) {
			fmt.Fprintln(&conf, strings.TrimRight(line, "\r\n"))
		}
	}
	return conf.String()
}

// MemoryLimit is in bytes, and 0 for none.
func (b Broker) MemoryLimit() int64 {
	if b.Spec.Resources == nil {
		return 0
	}
	return b.Spec.Resources.Limits.Memory().Value()
}

type settings struct{ strings.Builder }

func set[T string | int32](s *settings, key string, value T) { fmt.Fprintln(s, key, "=", value) }

func (b Broker) defaults(nodes int32) string {
	s := &settings{}
	set(s, "cluster_name", b.Name)
	set(s, "cluster_partition_handling", "pause_minority")
	set(s, "cluster_formation.peer_discovery_backend", "rabbit_peer_discovery_k8s")
	set(s, "cluster_formation.k8s.host", "kubernetes.default")
	set(s, "cluster_formation.k8s.address_type", "hostname")
	set(s, sizeHintKey, max(nodes, 1))
	set(s, "disk_free_limit.absolute", "2GB")
	set(s, "queue_leader_locator", "balanced")
	set(s, "log.console", "true")
	// The root file system is read-only.
	set(s, "log.file", "false")
	if !strings.Contains("\n"+strings.ReplaceAll(b.userConfig(), " ", ""), "\nauth_mechanisms") {
		// The broker would also offer ANONYMOUS.
		set(s, "auth_mechanisms.1", "PLAIN")
		set(s, "auth_mechanisms.2", "AMQPLAIN")
	}
	if b.hasTLS() {
		b.addTLS(s)
	}
	return s.String()
}

func (b Broker) addTLS(s *settings) {
	onlyTLS, hasCA := b.Spec.TLS.DisableNonTLSListeners, b.Spec.TLS.CASecretName != ""
	certificate := func(prefix string) {
		set(s, prefix+".certfile", tlsDir+corev1.TLSCertKey)
		set(s, prefix+".keyfile", tlsDir+corev1.TLSPrivateKeyKey)
		if hasCA {
			set(s, prefix+".cacertfile", tlsDir+CAKey)
		}
	}
	certificate("ssl_options")
	if hasCA {
		set(s, "ssl_options.verify", "verify_peer")
	}
	for _, listener := range []struct {
		protocol
		prefix string
	}{{amqp, ""}, {mqtt, "mqtt."}, {stomp, "stomp."}, {stream, "stream."}} {
		if !b.speaks(listener.protocol) {
			continue
		}
		set(s, listener.prefix+"listeners.ssl.default", listener.secure.number)
		if onlyTLS {
			set(s, listener.prefix+"listeners.tcp", "none")
		}
	}
	for _, server := range []struct {
		protocol
		prefix, tls string
		// plainByDefault is false for a server that closes its plain port once it has one for TLS.
		plainByDefault bool
	}{
		{managementAPI, "management", ".ssl", false}, {prometheus, "prometheus", ".ssl", true},
		{webMQTT, "web_mqtt", ".ssl", true}, {webSTOMP, "web_stomp", ".ssl", true}, {webAMQP, "web_amqp", ".tls", false},
	} {
		if !b.speaks(server.protocol) {
			continue
		}
		set(s, server.prefix+server.tls+".port", server.secure.number)
		certificate(server.prefix + server.tls)
		if !onlyTLS {
			set(s, server.prefix+".tcp.port", server.plain.number)
		} else if server.plainByDefault {
			set(s, server.prefix+".tcp.listener", "none")
		}
	}
}
