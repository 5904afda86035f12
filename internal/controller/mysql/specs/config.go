package specs

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// ConfigKeys has the key of each component's file, in the ConfigMap and Secret of the component's name.
var ConfigKeys = map[Component]string{MySQL: "my.cnf", HAProxy: "haproxy.cfg"}

// ConfigMap has a component's configuration from the spec.
func (c Cluster) ConfigMap(component Component, text string) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: c.Meta(c.NameOf(component), component),
		Data:       map[string]string{ConfigKeys[component]: text},
	}
}

// TuningConfigMap has the settings that follow from the servers' memory.
func (c Cluster) TuningConfigMap() *corev1.ConfigMap {
	resources := c.Spec.MySQL.Resources
	memory := resources.Limits.Memory().Value()
	if memory == 0 {
		memory = resources.Requests.Memory().Value()
	}
	return &corev1.ConfigMap{
		ObjectMeta: c.Meta(c.tuningName(), MySQL),
		Data:       map[string]string{ConfigKeys[MySQL]: tuningFor(memory >> 20)},
	}
}

func (c Cluster) tuningName() string { return "auto-" + c.NameOf(MySQL) }

func tuningFor(memoryMiB int64) string {
	const (
		// A server needs about this much beside its buffer pool.
		overheadMiB      = 640
		chunkMiB         = 128
		minPoolMiB       = 32
		perConnectionMiB = 12
		minConnections   = 30
	)
	if memoryMiB <= 0 {
		return ""
	}
	poolMiB := max(min(memoryMiB/2, memoryMiB-overheadMiB), minPoolMiB)
	poolInstances := min(max(poolMiB/1024, 1), 8)
	// The server would round up, past what it has.
	if poolMiB > chunkMiB {
		poolMiB -= poolMiB % (chunkMiB * poolInstances)
	}
	connections := max(memoryMiB/perConnectionMiB, minConnections)
	return fmt.Sprintf("innodb_buffer_pool_size=%d\ninnodb_buffer_pool_instances=%d\nmax_connections=%d\n",
		poolMiB<<20, poolInstances, connections)
}

// configVolume has a component's files. Their names begin with numbers, which give the order in which they are read.
func (c Cluster) configVolume(component Component) corev1.Volume {
	file := func(number string) []corev1.KeyToPath {
		return []corev1.KeyToPath{{Key: ConfigKeys[component], Path: number + "-" + ConfigKeys[component]}}
	}
	own := corev1.LocalObjectReference{Name: c.NameOf(component)}
	sources := []corev1.VolumeProjection{
		{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: own, Items: file("20"), Optional: new(true)}},
		{Secret: &corev1.SecretProjection{LocalObjectReference: own, Items: file("30"), Optional: new(true)}},
	}
	if component == MySQL {
		tuning := corev1.LocalObjectReference{Name: c.tuningName()}
		standalone := corev1.LocalObjectReference{Name: c.StandaloneConfigName()}
		sources = append(sources,
			corev1.VolumeProjection{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: tuning, Items: file("10")}},
			corev1.VolumeProjection{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: standalone, Optional: new(true)}},
		)
	}
	return corev1.Volume{Name: "config", VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: sources}}}
}

// StandaloneConfigName is the name of the ConfigMap which an uninstall leaves for the members.
func (c Cluster) StandaloneConfigName() string { return c.NameOf(MySQL) + "-orders" }
