package gslbs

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

// setStatus sets the whole status in memory. The write problems are those that the Gslb's own objects had.
func setStatus(g source.Gslb, result *engine.Result, geoTag string, writeProblems []status.Outcome) {
	SetObservedStatus(g, result.Observed)
	g.Status.GeoTag = geoTag
	g.Status.LoadBalancer.ExposedIPs = source.Strings(result.Addresses)
	g.Status.HealthyRecords = map[string][]string{}
	g.Status.Answers = nil
	for _, answer := range result.Answers {
		g.Status.Answers = append(g.Status.Answers, answer.Status())
		if addresses := answer.Addresses(); len(addresses) > 0 {
			g.Status.HealthyRecords[answer.Host] = source.Strings(addresses)
		}
	}
	setConditions(g.Conditions(), result, writeProblems)
	g.Conditions().SetUnsupported(ignoredFields(g, result)...)
}

func setConditions(conditions status.Conditions, result *engine.Result, writeProblems []status.Outcome) {
	unserved := slices.Concat(result.Observed.Problems, result.Unserved)
	served := Summarize(unserved, status.Ready("Served", "this site answers for %s", humanize.Count(len(result.Answers), "host")))
	conditions.Set(k8gbv1.ConditionHostsServed, served.State == status.StateReady, served.Reason, served.Message)

	healthy := Summarize(result.Unhealthy, status.Ready("Healthy", "this site is healthy for every host"))
	if len(result.Observed.Hosts) == 0 {
		healthy = status.Waiting("NoHosts", "there is no host")
	}
	conditions.Set(k8gbv1.ConditionHealthy, healthy.State == status.StateReady, healthy.Reason, healthy.Message)

	if len(result.UnknownTags) > 0 {
		healthy.Message += ", but " + describeUnknownTags(result.UnknownTags)
	}
	conditions.Record(Summarize(slices.Concat(writeProblems, unserved, result.Unhealthy), healthy))
}

func ignoredFields(g source.Gslb, result *engine.Result) []status.Ignored {
	ignored := g.Ignored()
	strategyField := []string{"spec.strategy"}
	if len(result.Overridden) > 0 {
		why := "an older Gslb of this namespace sets that of " + humanize.List(result.Overridden)
		ignored = append(ignored, status.Ignored{Fields: strategyField, Why: why})
	}
	if len(result.UnknownTags) > 0 {
		ignored = append(ignored, status.Ignored{Fields: strategyField, Why: describeUnknownTags(result.UnknownTags)})
	}
	return ignored
}

func describeUnknownTags(tags []string) string {
	return "no site that this one knows has the tag " + humanize.List(tags)
}

// SetObservedStatus sets, in memory, the part of the status that follows from the cluster's objects alone.
func SetObservedStatus(g source.Gslb, observed *source.Observation) {
	// A write decodes the server's reply into the object, so that must share no memory with the observation.
	g.Status.Source = observed.Source.DeepCopy()
	g.Status.AccessGranted = observed.AccessGranted
	g.Status.Servers = nil
	var hosts []string
	healthByHost := map[string]k8gbv1.Health{}
	for _, host := range observed.Hosts {
		hosts = append(hosts, host.Host)
		healthByHost[host.Host] = host.Health
		g.Status.Servers = append(g.Status.Servers, *host.DeepCopy())
	}
	g.Status.Hosts = strings.Join(hosts, ", ")

	switch object := g.Object.(type) {
	case *k8gbv1.Gslb:
		object.Status.ServiceHealth = healthByHost
	case *legacyv1.Gslb:
		object.Status.ServiceHealth = healthByHost
	case *ohmyglbv1.Gslb:
		object.Status.ManagedHosts = hosts
		object.Status.ServiceHealth = maps.Clone(observed.ByService)
	}
}

// statesByUrgency begins with the state that most needs attention.
var statesByUrgency = []status.State{status.StateStalled, status.StatePending, status.StateWaiting}

// Summarize joins the messages of all problems, under the state and reason of the most urgent one.
func Summarize(problems []status.Outcome, ifNone status.Outcome) status.Outcome {
	if len(problems) == 0 {
		return ifNone
	}
	problems = slices.Clone(problems)
	slices.SortStableFunc(problems, func(a, b status.Outcome) int {
		return cmp.Compare(slices.Index(statesByUrgency, a.State), slices.Index(statesByUrgency, b.State))
	})
	var messages []string
	for _, problem := range problems {
		if !slices.Contains(messages, problem.Message) {
			messages = append(messages, problem.Message)
		}
	}
	return status.Outcome{State: problems[0].State, Reason: problems[0].Reason, Message: strings.Join(messages, "; ")}
}
