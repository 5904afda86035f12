package traffic

import (
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
)

// siteOf returns an available site whose report has the host www with those sites.
func siteOf(name string, all ...k8gbv1.Site) Site {
	cluster := &clusterv1.ManagedCluster{ObjectMeta: metav1.ObjectMeta{Name: name}}
	cluster.Status.Conditions = []metav1.Condition{{Type: clusterv1.ManagedClusterConditionAvailable, Status: metav1.ConditionTrue}}
	return Site{Cluster: cluster, Report: &berthv1.SiteReportSpec{GeoTag: name, Hosts: []k8gbv1.Answer{{Host: "www", TTL: 30, Sites: all}}}}
}

func TestIsFresh(t *testing.T) {
	now := time.Unix(1e9, 0)
	for _, c := range []struct {
		name                  string
		requestedAgo, stepAgo time.Duration
		want                  bool
	}{
		{"a recent request", time.Second, time.Minute, true},
		{"one from before the step", 2 * time.Second, time.Second, false},
		{"an old one", ReportMaxAge, time.Minute, false},
		{"one from the future", -time.Hour, time.Minute, false},
	} {
		site := siteOf("eu")
		site.Report.RequestedAt = now.Add(-c.requestedAgo).Format(time.RFC3339)
		if got := site.IsFresh(now.Add(-c.stepAgo), now); got != c.want {
			t.Errorf("%s: got %t", c.name, got)
		}
	}
}

func TestHostsServedOnlyHere(t *testing.T) {
	for _, c := range []struct {
		own, other     k8gbv1.Health
		otherIsLeaving bool
		want           bool
	}{
		{k8gbv1.Healthy, k8gbv1.Healthy, false, false},
		{k8gbv1.Healthy, k8gbv1.Healthy, true, true},
		{k8gbv1.Healthy, k8gbv1.Unhealthy, false, true},
		{k8gbv1.Drained, k8gbv1.Drained, false, true},
		{k8gbv1.Leaving, k8gbv1.Unreachable, false, true},
		{k8gbv1.Unhealthy, k8gbv1.Unhealthy, false, false},
	} {
		site := siteOf("eu", k8gbv1.Site{GeoTag: "EU", Health: c.own}, k8gbv1.Site{GeoTag: "us", Health: c.other})
		if got := site.HostsServedOnlyHere(site.Hosts(), func(string) bool { return c.otherIsLeaving }); got.Has("www") != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestAnswersWith(t *testing.T) {
	away := func(site Site) { site.Cluster.Status.Conditions = nil }
	for _, c := range []struct {
		name  string
		edit  func(Sites)
		hosts sets.Set[string]
		want  string
	}{
		{"both answer", func(Sites) {}, nil, "{[www at eu www at us] 30s }"},
		{"another host", func(Sites) {}, sets.New("mail"), "{[] 0s }"},
		{"no host", func(Sites) {}, sets.New[string](), "{[] 0s }"},
		{"the peer is away", func(all Sites) { away(all["us"]) }, nil, "{[www at eu] 30s }"},
		{"the site is away", func(all Sites) { away(all["eu"]) }, nil, "{[www at us] 30s }"},
		{"both are away, and the site's last TTL counts", func(all Sites) {
			away(all["eu"])
			away(all["us"])
		}, nil, "{[] 30s }"},
		{"the peer's report is cut", func(all Sites) { all["us"].Report.Incomplete = "cut" }, nil,
			"{[www at eu] 30s the report on the DNS of us is incomplete: cut}"},
		{"the peer's report is stale", func(all Sites) {
			all["us"].Cluster.Status.Conditions = append(all["us"].Cluster.Status.Conditions,
				metav1.Condition{Type: api.ConditionSiteReported, Status: metav1.ConditionFalse, Message: "late"})
		}, nil, "{[www at eu] 30s the report on the DNS of us is stale: late}"},
		{"the longest TTL counts", func(all Sites) {
			report := all["eu"].Report
			report.Hosts = append([]k8gbv1.Answer{{Host: "mail", TTL: 60, Sites: []k8gbv1.Site{{GeoTag: "eu"}}}}, report.Hosts...)
		}, nil, "{[www at eu www at us] 1m0s }"},
		{"a stranger's report is cut", func(all Sites) { all["asia"].Report.Incomplete = "cut" }, nil, "{[www at eu www at us] 30s }"},
	} {
		eu := k8gbv1.Site{GeoTag: "eu", Health: k8gbv1.Healthy, Answered: true}
		us := k8gbv1.Site{GeoTag: "us", Health: k8gbv1.Healthy, Answered: true}
		all := Sites{"eu": siteOf("eu", eu, us), "us": siteOf("us", eu, us), "asia": siteOf("asia")}
		c.edit(all)
		if got := fmt.Sprint(all.AnswersWith("eu", c.hosts)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}
