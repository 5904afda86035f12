package mysql

// What the controller may do. make generate turns these into deploy/chart/rbac/mysql.yaml.
//
// +kubebuilder:rbac:groups=ps.percona.com,resources=perconaservermysqls;perconaservermysqlbackups,verbs=get;list;watch
// +kubebuilder:rbac:groups=ps.percona.com,resources=perconaservermysqls/status;perconaservermysqlbackups/status,verbs=update
