package fleet

// What the controller may do. make generate turns these into deploy/chart/rbac/fleet.yaml.
//
// +kubebuilder:rbac:groups=cluster.open-cluster-management.io,resources=managedclusters,verbs=get;list;watch
// +kubebuilder:rbac:groups=cluster.open-cluster-management.io,resources=managedclusters/status,verbs=update
