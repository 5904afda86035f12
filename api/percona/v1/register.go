// Package v1 holds the MySQL API: clusters and their backups.
// +kubebuilder:object:generate=true
// +groupName=ps.percona.com
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion identifies this API.
var GroupVersion = schema.GroupVersion{Group: "ps.percona.com", Version: "v1"}

// AddToScheme registers this API's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&PerconaServerMySQL{}, &PerconaServerMySQLList{},
		&PerconaServerMySQLBackup{}, &PerconaServerMySQLBackupList{},
		&PerconaServerMySQLRestore{}, &PerconaServerMySQLRestoreList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
