package specs

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// ConfigKeys has the key of each part's file, in the ConfigMap and Secret of the part's name.
var ConfigKeys = map[Part]string{MySQL: "my.cnf", HAProxy: "haproxy.cfg"}

// Config is the ConfigMap with a part's configuration from the spec.
func (c Cluster) Config(part Part, text string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: c.Meta(c.NameOf(part), part), Data: map[string]string{ConfigKeys[part]: text}}
}

// Tuning is the ConfigMap with the settings that follow from the servers' memory.
func (c Cluster) Tuning() *corev1.ConfigMap {
	resources := c.Spec.MySQL.Resources
	memory := resources.Limits.Memory().Value()
	if memory == 0 {
		memory = resources.Requests.Memory().Value()
	}
	return &corev1.ConfigMap{ObjectMeta: c.Meta("auto-"+c.NameOf(MySQL), MySQL), Data: map[string]string{ConfigKeys[MySQL]: tuningFor(memory >> 20)}}
}

// tuningFor takes MiB.
func tuningFor(memory int64) string {
	// A server needs about that much beside its buffer pool.
	const overhead, chunk, leastPool, perConnection, leastConnections = 640, 128, 32, 12, 30
	if memory <= 0 {
		return ""
	}
	pool := max(min(memory/2, memory-overhead), leastPool)
	instances := min(max(pool/1024, 1), 8)
	// The server would round up, past what it has.
	if pool > chunk {
		pool -= pool % (chunk * instances)
	}
	return fmt.Sprintf("innodb_buffer_pool_size=%d\ninnodb_buffer_pool_instances=%d\nmax_connections=%d\n", pool<<20, instances, max(memory/perConnection, leastConnections))
}

// configVolume has a part's files in the order in which they are read.
func (c Cluster) configVolume(part Part) corev1.Volume {
	file := func(name string) []corev1.KeyToPath {
		return []corev1.KeyToPath{{Key: ConfigKeys[part], Path: name + "-" + ConfigKeys[part]}}
	}
	own := corev1.LocalObjectReference{Name: c.NameOf(part)}
	sources := []corev1.VolumeProjection{
		{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: own, Items: file("20"), Optional: new(true)}},
		{Secret: &corev1.SecretProjection{LocalObjectReference: own, Items: file("30"), Optional: new(true)}},
	}
	if part == MySQL {
		sources = append(sources, corev1.VolumeProjection{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: corev1.LocalObjectReference{Name: c.Tuning().Name}, Items: file("10")}})
		sources = append(sources, corev1.VolumeProjection{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: corev1.LocalObjectReference{Name: c.StandaloneConfigName()}, Optional: new(true)}})
	}
	return corev1.Volume{Name: "config", VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: sources}}}
}

// StandaloneConfigName is that of the ConfigMap which an uninstall leaves for the members.
func (c Cluster) StandaloneConfigName() string { return c.NameOf(MySQL) + "-orders" }
