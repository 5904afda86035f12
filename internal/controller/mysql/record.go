package mysql

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/mysql/failover"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/runtime/kube"
)

// The keys of the record. The term's has the version of its format.
const (
	termKey     = "term.v1"
	clusterKey  = "cluster"
	restoresKey = "restores"
)

// record is a cluster's term in a ConfigMap. It has no owner, since it must outlive the cluster as the volumes do.
type record struct {
	*corev1.ConfigMap

	term failover.Term
	// readable is false for one that was damaged, which is then made anew.
	readable bool
	// restores has the fingerprints of those that have replaced the data.
	restores string
}

// findRecord returns nil if there is none.
func findRecord(ctx context.Context, reader client.Reader, c specs.Cluster) (*record, error) {
	stored, err := kube.Find[corev1.ConfigMap](ctx, reader, c.Namespace, c.RecordName())
	if stored == nil {
		return nil, err
	}
	if !specs.IsMadeByBerth(stored) {
		return nil, fmt.Errorf("ConfigMap %s: %w", stored.Name, kube.ErrNotOwned)
	}
	r := &record{ConfigMap: stored, restores: stored.Data[restoresKey]}
	r.readable = json.Unmarshal([]byte(stored.Data[termKey]), &r.term) == nil && r.term.Members > 0 && r.term.Primary < r.term.Members
	return r, nil
}

// isOf reports whether the record has been taken up for this cluster, and not only for a deleted one of its name.
func (r *record) isOf(c specs.Cluster) bool {
	return r != nil && r.readable && r.Data[clusterKey] == string(c.UID)
}

// store fails if the record has changed since it was read.
func (r *record) store(ctx context.Context, writer client.Client, c specs.Cluster, term failover.Term) error {
	text, err := json.Marshal(term)
	if err != nil {
		return err
	}
	edit := func() {
		r.Data = map[string]string{termKey: string(text), clusterKey: string(c.UID), restoresKey: r.restores}
	}
	if r.ConfigMap == nil {
		r.ConfigMap = &corev1.ConfigMap{ObjectMeta: c.Meta(c.RecordName(), specs.MySQL)}
		edit()
		err = writer.Create(ctx, r.ConfigMap)
	} else {
		err = kube.StaleIfGone(kube.Patch(ctx, writer, r.ConfigMap, edit))
	}
	if err == nil {
		r.term, r.readable = term, true
	}
	return err
}

// replicas is how many pods the StatefulSet is to have.
func (r *record) replicas(c specs.Cluster) int {
	if r.term.Stopped && (c.Spec.Pause || c.DeletionTimestamp != nil) {
		return 0
	}
	return r.term.Members
}
