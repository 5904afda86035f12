package model

import (
	"reflect"
	"slices"
	"time"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/fleet/hub/drain"
	"berth.dev/berth/internal/controller/fleet/protocol"
)

const (
	host = "shop.example.com"
	ttl  = 2 * time.Second
)

func (m *member) health() k8gbv1.Health {
	switch {
	case m.objects[application] == nil:
		return k8gbv1.NotFound
	case !m.serves():
		return k8gbv1.Unhealthy
	case m.isDrained:
		return k8gbv1.Drained
	case m.isLeaving:
		return k8gbv1.Leaving
	}
	return k8gbv1.Healthy
}

// isAnswered holds at every site alike, since sites reach each other also when they have lost the hub.
func (m *member) isAnswered() bool {
	isHealthy := func(other *member) bool { return other.health() == k8gbv1.Healthy }
	return isHealthy(m) || m.health() == k8gbv1.Leaving && !slices.ContainsFunc(m.sim.members, isHealthy)
}

func (sim *simulation) tick(length time.Duration) {
	sim.now = sim.now.Add(length)
	for _, m := range sim.members {
		if m.isAnswered() {
			m.lastAnswered = sim.now
		}
	}
}

// syncSite passes the hub's conditions and annotations on to DNS, and reports what that answers.
func (m *member) syncSite() {
	if !m.isLinked {
		return
	}
	m.isDrained = drain.StoredStep(m.cluster).Withdraw
	m.isLeaving = m.work != nil && protocol.IsReplaced(m.work)
	report := &berthv1.SiteReportSpec{
		GeoTag: m.cluster.Name, Drained: m.isDrained, RequestedAt: m.cluster.Annotations[api.ReportRequestedAnnotation],
	}
	if m.health() != k8gbv1.NotFound {
		answer := k8gbv1.Answer{Host: host, TTL: int64(ttl.Seconds())}
		for _, site := range m.sim.members {
			answer.Sites = append(answer.Sites, k8gbv1.Site{GeoTag: site.cluster.Name, Health: site.health(), Answered: site.isAnswered()})
		}
		report.Hosts = []k8gbv1.Answer{answer}
		report.Works = []berthv1.WorkHosts{{Name: m.work.Name, Hosts: []string{host}}}
	}
	if !reflect.DeepEqual(report, m.report) && m.sim.write() {
		m.report = report
	}
}
