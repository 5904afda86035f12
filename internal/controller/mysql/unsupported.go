package mysql

import (
	"maps"
	"slices"

	"k8s.io/utils/ptr"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/runtime/status"
)

const noJobs = "the members take backups and archive binary logs themselves, with no XtraBackup, Job or binlog server"

// unsupported lists the fields that are set and have no effect. A block that is switched off asks for none.
func unsupported(c specs.Cluster) (all []status.Ignored) {
	spec := c.Spec
	add := func(applies bool, why string, fields ...string) {
		if applies {
			all = append(all, status.Ignored{Fields: fields, Why: why})
		}
	}
	add(spec.Orchestrator.Enabled && !c.IsGroup(), "no Orchestrator pods run, since berth fails over itself", status.FieldsSet("spec.orchestrator", spec.Orchestrator, "enabled")...)
	add(spec.Orchestrator.Enabled && c.IsGroup(), "a group elects its own primary", "spec.orchestrator")
	add(spec.MySQL.AutoRecovery && !c.IsGroup(), "async members always start again by themselves", "spec.mysql.autoRecovery")
	if c.Proxy() == specs.Router {
		add(true, "no Router pods run, since the Router's Service leads straight to the primary and the replicas", status.FieldsSet("spec.proxy.router", *spec.Proxy.Router, "enabled", "expose", "ports")...)
	}
	pods := map[string]perconav1.Pods{"spec": {Init: spec.Init}, "spec.mysql": spec.MySQL.Pods}
	if c.Proxy() == specs.HAProxy {
		pods["spec.proxy.haproxy"] = spec.Proxy.HAProxy.Pods
		add(len(spec.Proxy.HAProxy.SidecarResources) > 0, "HAProxy has no sidecars", "spec.proxy.haproxy.sidecarResources")
	}
	var images, checks []string
	for path, p := range pods {
		if p.InitImage != "" {
			images = append(images, path+".initImage")
		}
		if p.InitContainer != nil && p.InitContainer.Image != "" {
			images = append(images, path+".initContainer.image")
		}
		if p.StartupProbe != nil {
			checks = append(checks, status.FieldsSet(path+".startupProbe", p.StartupProbe.ProbeHandler)...)
		}
		if p.ReadinessProbe != nil {
			checks = append(checks, status.FieldsSet(path+".readinessProbe", p.ReadinessProbe.ProbeHandler)...)
		}
		if p.LivenessProbe != nil {
			checks = append(checks, status.FieldsSet(path+".livenessProbe", p.LivenessProbe.ProbeHandler)...)
		}
	}
	add(true, "the init container is berth's own image", slices.Sorted(slices.Values(images))...)
	add(true, "probes ask berth-instance, and only their timing is taken", slices.Sorted(slices.Values(checks))...)
	add(spec.CRVersion != "" && !asksForVersion(c), "berth's defaults do not depend on it", "spec.crVersion")
	add(spec.Toolkit != nil, "lag is measured with no sidecar", "spec.toolkit")
	add(spec.Backup != nil, noJobs, unusedIn(spec.Backup)...)
	add(spec.MySQL.VaultSecretName != "", "berth does not read Vault", "spec.mysql.vaultSecretName")
	add(spec.MySQL.Bootstrap != nil && spec.MySQL.Bootstrap.Mode == "manual", "berth joins no group that is made elsewhere", "spec.mysql.bootstrap.mode")
	return all
}

func unusedIn(policy *perconav1.BackupPolicy) (fields []string) {
	if policy == nil {
		return nil
	}
	if policy.Enabled {
		fields = status.FieldsSet("spec.backup", *policy, "enabled", "backoffLimit", "sourcePod", "storages", "schedule", "encryptionKeySecret", "pitr")
		for _, name := range slices.Sorted(maps.Keys(policy.Storages)) {
			fields = append(fields, status.FieldsSet("spec.backup.storages."+name, policy.Storages[name], "type", "verifyTLS", "s3", "gcs", "azure", "encryptionKeySecret")...)
		}
	}
	if server := policy.PITR.BinlogServer; policy.PITR.Enabled && server != nil {
		// The API server fills these in, so only another value asks for anything.
		used := []string{"storage", "keyringSecret", "checkpointInterval"}
		for name, isDefault := range map[string]bool{
			"connectTimeout": server.ConnectTimeout == 30, "readTimeout": server.ReadTimeout == 30, "writeTimeout": server.WriteTimeout == 30, "idleTime": server.IdleTime == 30,
			"sslMode": server.SSLMode == "verify_identity", "verifyChecksum": ptr.Deref(server.VerifyChecksum, true), "rewriteFileSize": server.RewriteFileSize == "128M",
			"checkpointSize": server.CheckpointSize == "16M", "logLevel": server.LogLevel == "info",
		} {
			if isDefault {
				used = append(used, name)
			}
		}
		fields = append(fields, status.FieldsSet("spec.backup.pitr.binlogServer", *server, used...)...)
	}
	return fields
}
