// Package record stores a MySQL cluster's term, and the restores that it has had, in a ConfigMap.
// The ConfigMap has no owner, because it must outlive the cluster as the volumes do.
package record

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/failover"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/runtime/digest"
	"berth.dev/berth/internal/runtime/kube"
)

// The keys of the ConfigMap. That of the term has the version of its format.
const (
	termKey     = "term.v1"
	clusterKey  = "cluster"
	restoresKey = "restores"
)

// maxRestores bounds the size of the record.
const maxRestores = 1000

// Record is the content of the ConfigMap. The zero value is a record that has yet to be stored.
type Record struct {
	// ConfigMap is the object as it was last read or written.
	ConfigMap *corev1.ConfigMap
	Term      failover.Term
	// Readable is false for a record that was damaged, which is then made anew.
	Readable bool

	// restores has the fingerprints of the restores that have replaced the data.
	restores []string
}

// Find reads the record under a cluster's name. It returns nil and no error if there is none.
func Find(ctx context.Context, reader client.Reader, cluster specs.Cluster) (*Record, error) {
	stored, err := kube.Find[corev1.ConfigMap](ctx, reader, cluster.Namespace, cluster.RecordName())
	if err != nil || stored == nil {
		return nil, err
	}
	if !specs.IsMadeByBerth(stored) {
		return nil, fmt.Errorf("ConfigMap %s: %w", stored.Name, kube.ErrNotOwned)
	}
	return decode(stored), nil
}

func decode(stored *corev1.ConfigMap) *Record {
	r := &Record{ConfigMap: stored, restores: strings.Fields(stored.Data[restoresKey])}
	err := json.Unmarshal([]byte(stored.Data[termKey]), &r.Term)
	r.Readable = err == nil && r.Term.Members > 0 && r.Term.Primary < r.Term.Members
	return r
}

// BelongsTo reports whether the record was stored for this cluster, and not for a deleted one of its name. The record may be nil.
func (r *Record) BelongsTo(cluster specs.Cluster) bool {
	return r != nil && r.Readable && r.ConfigMap.Data[clusterKey] == string(cluster.UID)
}

// Save stores a term. It fails if the record has changed since it was read.
func (r *Record) Save(ctx context.Context, writer client.Client, cluster specs.Cluster, term failover.Term) error {
	encoded, err := json.Marshal(term)
	if err != nil {
		return err
	}
	data := map[string]string{
		termKey:     string(encoded),
		clusterKey:  string(cluster.UID),
		restoresKey: strings.Join(r.restores, " "),
	}
	if r.ConfigMap == nil {
		r.ConfigMap = &corev1.ConfigMap{ObjectMeta: cluster.Meta(cluster.RecordName(), specs.MySQL), Data: data}
		err = writer.Create(ctx, r.ConfigMap)
	} else {
		err = kube.StaleIfGone(kube.Patch(ctx, writer, r.ConfigMap, func() { r.ConfigMap.Data = data }))
	}
	if err != nil {
		return err
	}
	r.Term = term
	r.Readable = true
	return nil
}

// Replicas is how many pods the StatefulSet is to have.
func (r *Record) Replicas(cluster specs.Cluster) int {
	if r.Term.Stopped && (cluster.Spec.Pause || cluster.DeletionTimestamp != nil) {
		return 0
	}
	return r.Term.Members
}

// IsStandby reports whether the stored term of a cluster is that of a standby.
func IsStandby(ctx context.Context, reader client.Reader, cluster specs.Cluster) (bool, error) {
	r, err := Find(ctx, reader, cluster)
	if err != nil {
		return false, err
	}
	return r.BelongsTo(cluster) && r.Term.Standby, nil
}

// HasRestore reports whether a restore of this name and spec has replaced the data before.
func (r *Record) HasRestore(restore *perconav1.PerconaServerMySQLRestore) bool {
	return slices.Contains(r.restores, fingerprint(restore))
}

// AddRestore takes effect with the next Save.
func (r *Record) AddRestore(restore *perconav1.PerconaServerMySQLRestore) {
	r.restores = append(r.restores, fingerprint(restore))
	if extra := len(r.restores) - maxRestores; extra > 0 {
		r.restores = r.restores[extra:]
	}
}

// ClearRestores takes effect with the next Save.
func (r *Record) ClearRestores() { r.restores = nil }

// fingerprint recognizes a restore that is made again from its manifest, as by a tool that keeps a repository applied.
func fingerprint(restore *perconav1.PerconaServerMySQLRestore) string {
	// This type always encodes.
	spec, _ := json.Marshal(restore.Spec)
	return digest.Short(append(spec, restore.Name...), 8)
}
