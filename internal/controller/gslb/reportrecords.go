package gslb

import (
	"k8s.io/apimachinery/pkg/util/sets"

	externaldnsv1 "berth.dev/berth/api/externaldns/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/dnsserver"
	"berth.dev/berth/internal/controller/gslb/ownership"
	"berth.dev/berth/internal/controller/gslb/peers"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/gslb/writer/gslbs"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/status"
)

// recordsTable checks the static DNSEndpoints itself, because their status belongs to external-dns.
func recordsTable(objects, allNamespaces *source.Snapshot) report.Table {
	table := report.Table{Title: "DNS records", Kind: "DNSEndpoint", Facts: []string{"names"}}
	endpoints := source.AllStatic(objects)
	if len(endpoints) == 0 {
		return table
	}
	checker := recordChecker{
		zones:    allZones(allNamespaces),
		names:    ownership.Read(allNamespaces),
		servedBy: gslbsByHost(source.AllGslbs(allNamespaces)),
		joined:   map[string]dnsserver.Records{},
	}
	seesAll := allNamespaces.Err() == nil && !allNamespaces.Denied()
	for _, endpoint := range endpoints {
		records, invalid := source.RecordsOf(endpoint)
		var problems []status.Outcome
		for _, message := range invalid {
			problems = append(problems, status.Stalled("InvalidRecord", "%s", message))
		}
		names := sets.New[string]()
		for _, record := range records {
			names.Insert(record.Name)
			if seesAll {
				problems = append(problems, checker.add(endpoint, record)...)
			}
		}
		served := status.Waiting("Unchecked", "only a user who may read every namespace can tell whether its names are free: try them with dig")
		if seesAll {
			served = checker.served(endpoint, records, len(names))
		}
		table.Add(endpoint, gslbs.Summarize(problems, served), humanize.List(sets.List(names)))
	}
	return table
}

func gslbsByHost(all []source.Gslb) map[string]source.Gslb {
	byHost := map[string]source.Gslb{}
	for _, g := range all {
		for _, answer := range g.Status.Answers {
			byHost[answer.Host] = g
		}
	}
	return byHost
}

// recordChecker takes static records oldest first, as the engine does.
type recordChecker struct {
	zones    []*k8gbv1.ZoneDelegation
	names    ownership.Names
	servedBy map[string]source.Gslb
	// joined has the records so far, by name.
	joined map[string]dnsserver.Records
}

// add returns the reasons why a record is not served.
func (c recordChecker) add(endpoint *externaldnsv1.DNSEndpoint, record source.Record) []status.Outcome {
	zone := c.zoneOf(record.Name)
	if zone == nil {
		return []status.Outcome{status.Waiting("HostOutsideZones", "no zone holds %s", record.Name)}
	}
	if heldName := c.heldByOther(endpoint, record); heldName != "" && !ownership.IsKept(zone, endpoint) {
		return []status.Outcome{ownership.Taken(record.Name, heldName)}
	}
	var problems []status.Outcome
	joined, err := record.Join(c.joined[record.Name])
	c.joined[record.Name] = joined
	if err != nil {
		problems = append(problems, status.Stalled("InvalidRecord", "%v", err))
	}
	// A Gslb replaces all records of its host and its target names, but for the texts of the host.
	host, isTargetName := peers.HostOf(record.Name)
	if g, isServed := c.servedBy[host]; isServed && (isTargetName || len(record.Texts) == 0) {
		gslb := humanize.Name(g.GetNamespace(), g.GetName())
		problems = append(problems, status.Waiting("HostTaken", "%s is served by the Gslb %s", record.Name, gslb))
	}
	return problems
}

func (c recordChecker) heldByOther(endpoint *externaldnsv1.DNSEndpoint, record source.Record) string {
	zone := c.zoneOf(record.Name)
	if zone == nil {
		return ""
	}
	return ownership.RulesOf(zone, c.names).HeldByOther(record.Name, endpoint.Namespace)
}

// served is the outcome of a DNSEndpoint that has no problem.
func (c recordChecker) served(endpoint *externaldnsv1.DNSEndpoint, records []source.Record, names int) status.Outcome {
	outcome := status.Ready("Served", "this site answers for %s", humanize.Count(names, "name"))
	for _, record := range records {
		if heldName := c.heldByOther(endpoint, record); heldName != "" {
			outcome.Message += ", but only until it is edited: " + ownership.Taken(record.Name, heldName).Message
			break
		}
	}
	return outcome
}

// zoneOf returns the narrowest zone that holds the name, or nil.
func (c recordChecker) zoneOf(name string) (narrowest *k8gbv1.ZoneDelegation) {
	for _, zone := range c.zones {
		if source.IsInZone(name, zone) && (narrowest == nil || len(source.ZoneName(zone)) > len(source.ZoneName(narrowest))) {
			narrowest = zone
		}
	}
	return narrowest
}
