package gslb

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	legacyv1 "berth.dev/berth/api/k8gblegacy/v1beta1"
	ohmyglbv1 "berth.dev/berth/api/ohmyglb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/engine"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/status"
)

// fillStatus takes the problems that writing the Gslb's own objects met.
func (w *writer) fillStatus(g source.Gslb, result *engine.Result, problems []status.Outcome) {
	fillObserved(g, result.Observation)
	apiStatus := g.Status
	apiStatus.GeoTag, apiStatus.LoadBalancer.ExposedIPs = w.options.GeoTag, source.Strings(result.Addresses)
	apiStatus.HealthyRecords, apiStatus.Answers = map[string][]string{}, nil
	for _, answer := range result.Answers {
		apiStatus.Answers = append(apiStatus.Answers, answer.Status())
		if len(answer.Addresses()) > 0 {
			apiStatus.HealthyRecords[answer.Host] = source.Strings(answer.Addresses())
		}
	}

	conditions := g.Conditions()
	served := summarize(slices.Concat(result.Problems, result.Unserved), status.Ready("Served", "this site answers for %s", humanize.Count(len(result.Answers), "host")))
	healthy := summarize(result.Unhealthy, status.Ready("Healthy", "this site is healthy for every host"))
	if len(result.Hosts) == 0 {
		healthy = status.Waiting("NoHosts", "there is no host")
	}
	conditions.Set(k8gbv1.ConditionHostsServed, served.State == status.StateReady, served.Reason, served.Message)
	conditions.Set(k8gbv1.ConditionHealthy, healthy.State == status.StateReady, healthy.Reason, healthy.Message)
	stranger := "no site that this one knows has the tag " + humanize.List(result.UnknownTags)
	if len(result.UnknownTags) > 0 {
		healthy.Message += ", but " + stranger
	}
	conditions.Record(summarize(slices.Concat(problems, result.Problems, result.Unserved, result.Unhealthy), healthy))

	ignored := g.Ignored()
	if len(result.Overridden) > 0 {
		ignored = append(ignored, status.Ignored{Fields: []string{"spec.strategy"}, Why: "an older Gslb of this namespace sets that of " + humanize.List(result.Overridden)})
	}
	if len(result.UnknownTags) > 0 {
		ignored = append(ignored, status.Ignored{Fields: []string{"spec.strategy"}, Why: stranger})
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
func summarize(problems []status.Outcome, otherwise status.Outcome) status.Outcome {
	if len(problems) == 0 {
		return otherwise
	}
	urgency := []status.State{status.StateFailed, status.StatePending, status.StateWaiting}
	problems = slices.SortedStableFunc(slices.Values(problems), func(a, b status.Outcome) int {
		return cmp.Compare(slices.Index(urgency, a.State), slices.Index(urgency, b.State))
	})
	var messages []string
	for _, problem := range problems {
		if !slices.Contains(messages, problem.Message) {
			messages = append(messages, problem.Message)
		}
	}
	return status.Outcome{State: problems[0].State, Reason: problems[0].Reason, Message: strings.Join(messages, "; ")}
}
