package resources

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/conditions"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/runtime/status"
)

// unsupportedFields lists the fields that are set and have no effect. A block that is switched off is not looked into.
func unsupportedFields(cluster specs.Cluster) []status.Ignored {
	spec := cluster.Spec
	var all []status.Ignored
	add := func(why string, fields ...string) {
		all = append(all, status.Ignored{Fields: fields, Why: why})
	}
	if spec.Orchestrator.Enabled && cluster.IsGroup() {
		add("a group elects its own primary", "spec.orchestrator")
	} else if spec.Orchestrator.Enabled {
		fields := status.FieldsSet("spec.orchestrator", spec.Orchestrator, "enabled")
		add("no Orchestrator pods run, since berth fails over itself", fields...)
	}
	if spec.MySQL.AutoRecovery && !cluster.IsGroup() {
		add("async members always start again by themselves", "spec.mysql.autoRecovery")
	}
	podsByPath := map[string]perconav1.Pods{"spec": {Init: spec.Init}, "spec.mysql": spec.MySQL.Pods}
	switch cluster.Proxy() {
	case specs.Router:
		fields := status.FieldsSet("spec.proxy.router", *spec.Proxy.Router, "enabled", "expose", "ports")
		add("no Router pods run, since the Router's Service leads straight to the primary and the replicas", fields...)
	case specs.HAProxy:
		podsByPath["spec.proxy.haproxy"] = spec.Proxy.HAProxy.Pods
		if len(spec.Proxy.HAProxy.SidecarResources) > 0 {
			add("HAProxy has no sidecars", "spec.proxy.haproxy.sidecarResources")
		}
	}
	add("the init container is berth's own image", initImageFields(podsByPath)...)
	add("probes ask berth-instance, and only their timing is taken", probeHandlerFields(podsByPath)...)
	if spec.CRVersion != "" && !cluster.UsesVersionService() {
		add("berth's defaults do not depend on it", "spec.crVersion")
	}
	if spec.Toolkit != nil {
		add("lag is measured with no sidecar", "spec.toolkit")
	}
	if spec.Backup != nil {
		add(conditions.NoBackupJobs, slices.Concat(backupJobFields(spec.Backup), binlogServerFields(spec.Backup.PITR))...)
	}
	if spec.MySQL.VaultSecretName != "" {
		add("berth does not read Vault", "spec.mysql.vaultSecretName")
	}
	if isBootstrappedManually(cluster) {
		add("berth joins no group that is made elsewhere", "spec.mysql.bootstrap.mode")
	}
	return all
}

func initImageFields(podsByPath map[string]perconav1.Pods) []string {
	var fields []string
	for prefix, pods := range podsByPath {
		if pods.InitImage != "" {
			fields = append(fields, prefix+".initImage")
		}
		if pods.InitContainer != nil && pods.InitContainer.Image != "" {
			fields = append(fields, prefix+".initContainer.image")
		}
	}
	slices.Sort(fields)
	return fields
}

func probeHandlerFields(podsByPath map[string]perconav1.Pods) []string {
	var fields []string
	for prefix, pods := range podsByPath {
		probes := map[string]*corev1.Probe{
			"startupProbe":   pods.StartupProbe,
			"readinessProbe": pods.ReadinessProbe,
			"livenessProbe":  pods.LivenessProbe,
		}
		for name, probe := range probes {
			if probe != nil {
				fields = append(fields, status.FieldsSet(prefix+"."+name, probe.ProbeHandler)...)
			}
		}
	}
	slices.Sort(fields)
	return fields
}

func backupJobFields(policy *perconav1.BackupPolicy) []string {
	if !policy.Enabled {
		return nil
	}
	fields := status.FieldsSet("spec.backup", *policy,
		"enabled", "backoffLimit", "sourcePod", "storages", "schedule", "encryptionKeySecret", "pitr")
	for _, name := range slices.Sorted(maps.Keys(policy.Storages)) {
		ofStorage := status.FieldsSet("spec.backup.storages."+name, policy.Storages[name],
			"type", "verifyTLS", "s3", "gcs", "azure", "encryptionKeySecret")
		fields = append(fields, ofStorage...)
	}
	return fields
}

func binlogServerFields(pitr perconav1.PITR) []string {
	server := pitr.BinlogServer
	if !pitr.Enabled || server == nil {
		return nil
	}
	// The API server fills these in, so only another value asks for anything.
	hasDefault := map[string]bool{
		"connectTimeout":  server.ConnectTimeout == 30,
		"readTimeout":     server.ReadTimeout == 30,
		"writeTimeout":    server.WriteTimeout == 30,
		"idleTime":        server.IdleTime == 30,
		"sslMode":         server.SSLMode == "verify_identity",
		"verifyChecksum":  ptr.Deref(server.VerifyChecksum, true),
		"rewriteFileSize": server.RewriteFileSize == "128M",
		"checkpointSize":  server.CheckpointSize == "16M",
		"logLevel":        server.LogLevel == "info",
	}
	except := []string{"storage", "keyringSecret", "checkpointInterval"}
	for name, isDefault := range hasDefault {
		if isDefault {
			except = append(except, name)
		}
	}
	return status.FieldsSet("spec.backup.pitr.binlogServer", *server, except...)
}
