package sitereport

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
)

func TestReportSaysDrainedOnlyOfZonesThatAre(t *testing.T) {
	for name, c := range map[string]struct{ isDraining, isHeld, isZoneDrained, want bool }{
		"a drain":                         {isDraining: true, want: true},
		"the end of a drain":              {isZoneDrained: true},
		"a drain that a hold keeps out":   {isDraining: true, isHeld: true},
		"a drain from after the snapshot": {isHeld: true, isZoneDrained: true, want: true},
		"a drain that both know of":       {isDraining: true, isHeld: true, isZoneDrained: true, want: true},
	} {
		cluster := &clusterv1.ManagedCluster{}
		if c.isDraining {
			cluster.Status.Conditions = []metav1.Condition{{Type: api.ConditionTrafficWithdrawn}}
		}
		if c.isHeld {
			cluster.Annotations = map[string]string{api.RestoredAnnotation: "restore"}
		}
		zone := &k8gbv1.ZoneDelegation{}
		if c.isZoneDrained {
			zone.Annotations = map[string]string{api.DrainAnnotation: api.DrainByHub}
		}
		site := Site{Zones: []*k8gbv1.ZoneDelegation{zone}}
		if got := site.Report(cluster, nil, nil).Drained; got != c.want {
			t.Errorf("%s: drained is %t", name, got)
		}
	}
}

func TestReportKeepsTheTagAfterTheLastGslb(t *testing.T) {
	var site Site
	if got := site.Report(&clusterv1.ManagedCluster{}, nil, &berthv1.SiteReportSpec{GeoTag: "eu"}); got.GeoTag != "eu" {
		t.Errorf("the tag is %q", got.GeoTag)
	}
}

func TestReportWaitsForAStatusOnlyWhereBerthServesAZone(t *testing.T) {
	zone := &k8gbv1.ZoneDelegation{}
	site := Site{
		Zones: []*k8gbv1.ZoneDelegation{zone},
		Gslbs: []Gslb{{Object: &metav1.ObjectMeta{Name: "shop"}, Status: &k8gbv1.Serving{}}},
	}
	if got := site.Report(&clusterv1.ManagedCluster{}, nil, nil).Incomplete; got != "" {
		t.Errorf("with no served zone it says %q", got)
	}
	zone.Status.Conditions = []metav1.Condition{{Type: api.ConditionReady}}
	if got := site.Report(&clusterv1.ManagedCluster{}, nil, nil).Incomplete; !strings.HasSuffix(got, "shop") {
		t.Errorf("with a served zone it says %q", got)
	}
}
