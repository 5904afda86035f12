package api

import (
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
)

// Tolerates reports whether a Placement's toleration is for a cluster's taint, for however long.
func Tolerates(t *clusterv1beta1.Toleration, taint *clusterv1.Taint) bool {
	return (t.Effect == "" || t.Effect == taint.Effect) && (t.Key == "" || t.Key == taint.Key) &&
		(t.Operator == clusterv1beta1.TolerationOpExists || t.Value == taint.Value)
}
