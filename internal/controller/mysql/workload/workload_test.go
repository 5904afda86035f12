package workload

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/specs"
)

func TestAWorkloadIsOwnedOnlyIfBerthMadeItsDataAndItsStatefulSet(t *testing.T) {
	cluster := specs.Cluster{PerconaServerMySQL: &perconav1.PerconaServerMySQL{ObjectMeta: metav1.ObjectMeta{Name: "db"}}}
	claims := func(meta metav1.ObjectMeta) []*corev1.PersistentVolumeClaim {
		return []*corev1.PersistentVolumeClaim{{ObjectMeta: meta}}
	}
	for name, c := range map[string]struct {
		workload Workload
		want     bool
	}{
		"berth's StatefulSet":   {Workload{StatefulSet: &appsv1.StatefulSet{ObjectMeta: cluster.Meta("db-mysql", specs.MySQL)}}, true},
		"another's StatefulSet": {Workload{StatefulSet: &appsv1.StatefulSet{}}, false},
		"berth's data":          {Workload{Claims: claims(cluster.Meta("datadir-db-mysql-0", specs.MySQL))}, true},
		"another's data":        {Workload{Claims: claims(metav1.ObjectMeta{Name: "datadir-db-mysql-0"})}, false},
		"a sidecar's volume":    {Workload{Claims: claims(metav1.ObjectMeta{Name: "logs-db-mysql-0"})}, true},
	} {
		c.workload.Cluster = cluster
		if got := c.workload.IsOwned(); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
