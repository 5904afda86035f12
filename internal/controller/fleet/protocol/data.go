package protocol

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"berth.dev/berth/api"
)

// DataKinds maps the kinds whose deletion destroys data to the names of their resources.
var DataKinds = map[schema.GroupKind]string{
	{Kind: "PersistentVolumeClaim"}:                                   "persistentvolumeclaims",
	{Kind: "PersistentVolume"}:                                        "persistentvolumes",
	{Group: "snapshot.storage.k8s.io", Kind: "VolumeSnapshot"}:        "volumesnapshots",
	{Group: "snapshot.storage.k8s.io", Kind: "VolumeSnapshotContent"}: "volumesnapshotcontents",
	{Group: "metal.ironcore.dev", Kind: "ServerClaim"}:                "serverclaims",
	{Group: "ps.percona.com", Kind: "PerconaServerMySQL"}:             "perconaservermysqls",
	{Group: "ps.percona.com", Kind: "PerconaServerMySQLBackup"}:       "perconaservermysqlbackups",
	// Deleted and delivered again, it would run again, over newer data.
	{Group: "ps.percona.com", Kind: "PerconaServerMySQLRestore"}: "perconaservermysqlrestores",
	{Group: "rabbitmq.com", Kind: "RabbitmqCluster"}:             "rabbitmqclusters",
	{Group: "rabbitmq.com", Kind: "Vhost"}:                       "vhosts",
	{Group: "rabbitmq.com", Kind: "Queue"}:                       "queues",
	{Group: "rabbitmq.com", Kind: "SuperStream"}:                 "superstreams",
}

// DeletesData reports whether a work, or a set of works, has opted in to deleting objects of those kinds.
func DeletesData(work metav1.Object) bool {
	return work.GetAnnotations()[api.DeleteDataAnnotation] == "true"
}
