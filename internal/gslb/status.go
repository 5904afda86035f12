package gslb

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	legacyv1 "berth.dev/berth/api/k8gblegacy/v1beta1"
	ohmyglbv1 "berth.dev/berth/api/ohmyglb/v1beta1"
	"berth.dev/berth/internal/gslb/engine"
	"berth.dev/berth/internal/gslb/source"
	"berth.dev/berth/internal/kube"
	"berth.dev/berth/internal/report"
)

// fillStatus takes the problems that writing the Gslb's own objects met.
func (w *writer) fillStatus(g source.Gslb, result *engine.Result, problems []kube.Outcome) {
	fillObserved(g, result.Observation)
	status := g.Status
	status.GeoTag, status.LoadBalancer.ExposedIPs = w.options.GeoTag, source.Strings(result.Addresses)
	status.HealthyRecords, status.Answers = map[string][]string{}, nil
	for _, answer := range result.Answers {
		if status.Answers = append(status.Answers, answer.Status()); len(answer.Addresses()) > 0 {
			status.HealthyRecords[answer.Host] = source.Strings(answer.Addresses())
		}
	}

	conditions := g.Conditions()
	served := summarize(slices.Concat(result.Problems, result.Unserved), kube.Ready("Served", "this site answers for %s", report.Count(len(result.Answers), "host")))
	healthy := summarize(result.Unhealthy, kube.Ready("Healthy", "this site is healthy for every host"))
	if len(result.Hosts) == 0 {
		healthy = kube.Waiting("NoHosts", "there is no host")
	}
	conditions.Set(k8gbv1.ConditionHostsServed, served.State == kube.StateReady, served.Reason, served.Message)
	conditions.Set(k8gbv1.ConditionHealthy, healthy.State == kube.StateReady, healthy.Reason, healthy.Message)
	stranger := "no site that this one knows has the tag " + report.Some(result.Strangers)
	if len(result.Strangers) > 0 {
		healthy.Message += ", but " + stranger
	}
	conditions.Record(summarize(slices.Concat(problems, result.Problems, result.Unserved, result.Unhealthy), healthy))

	ignored := g.Ignored()
	if len(result.Overruled) > 0 {
		ignored = append(ignored, kube.Ignored{Fields: []string{"spec.strategy"}, Why: "an older Gslb of this namespace sets that of " + report.Some(result.Overruled)})
	}
	if len(result.Strangers) > 0 {
		ignored = append(ignored, kube.Ignored{Fields: []string{"spec.strategy"}, Why: stranger})
	}
	conditions.SetUnsupported(ignored...)
}

// fillObserved sets the part of the status that follows from the cluster's objects alone.
func fillObserved(g source.Gslb, o *source.Observation) {
	var hosts []string
	byHost := map[string]k8gbv1.Health{}
	// A write decodes the server's reply into the object, which must so share nothing with the observation.
	g.Status.Servers, g.Status.Source = nil, o.Source.DeepCopy()
	for _, host := range o.Hosts {
		hosts, byHost[host.Host] = append(hosts, host.Host), host.Health
		g.Status.Servers = append(g.Status.Servers, *host.DeepCopy())
	}
	g.Status.Hosts = strings.Join(hosts, ", ")
	switch object := g.Object.(type) {
	case *k8gbv1.Gslb:
		object.Status.ServiceHealth = byHost
	case *legacyv1.Gslb:
		object.Status.ServiceHealth = byHost
	case *ohmyglbv1.Gslb:
		object.Status.ManagedHosts, object.Status.ServiceHealth = hosts, maps.Clone(o.ByService)
	}
}

// summarize gives all messages, under the state and reason of the problem that most needs attention.
func summarize(problems []kube.Outcome, otherwise kube.Outcome) kube.Outcome {
	if len(problems) == 0 {
		return otherwise
	}
	urgency := []kube.State{kube.StateFailed, kube.StatePending, kube.StateWaiting}
	problems = slices.SortedStableFunc(slices.Values(problems), func(a, b kube.Outcome) int {
		return cmp.Compare(slices.Index(urgency, a.State), slices.Index(urgency, b.State))
	})
	var messages []string
	for _, problem := range problems {
		if !slices.Contains(messages, problem.Message) {
			messages = append(messages, problem.Message)
		}
	}
	return kube.Outcome{State: problems[0].State, Reason: problems[0].Reason, Message: strings.Join(messages, "; ")}
}
