package gslb

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	externaldnsv1 "berth.dev/berth/api/externaldns/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/dnsserver"
	"berth.dev/berth/internal/controller/gslb/peers"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/gslb/writer/gslbs"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/status"
)

// recordsTable checks the static DNSEndpoints itself, because their status belongs to external-dns.
func recordsTable(objects, allNamespaces source.Objects) report.Table {
	table := report.Table{Title: "DNS records", Kind: "DNSEndpoint", Facts: []string{"names"}}
	endpoints := source.All[*externaldnsv1.DNSEndpoint](objects, source.Key{Kind: source.DNSEndpoint})
	endpoints = slices.DeleteFunc(endpoints, func(endpoint *externaldnsv1.DNSEndpoint) bool { return !source.IsStatic(endpoint) })
	if len(endpoints) == 0 {
		return table
	}
	slices.SortFunc(endpoints, objectmeta.OlderFirst)
	checker := recordChecker{
		zones:    allZones(objects),
		servedBy: gslbsByHost(slices.Concat(source.AllGslbs(objects), source.AllGslbs(allNamespaces))),
		joined:   map[string]dnsserver.Records{},
	}
	for _, endpoint := range endpoints {
		records, invalid := source.RecordsOf(endpoint)
		var problems []status.Outcome
		for _, message := range invalid {
			problems = append(problems, status.Stalled("InvalidRecord", "%s", message))
		}
		names := sets.New[string]()
		for _, record := range records {
			names.Insert(record.Name)
			problems = append(problems, checker.add(record)...)
		}
		served := status.Ready("Served", "this site answers for %s", humanize.Count(len(names), "name"))
		table.Add(endpoint, gslbs.Summarize(problems, served), humanize.List(sets.List(names)))
	}
	return table
}

func gslbsByHost(all []source.Gslb) map[string]string {
	byHost := map[string]string{}
	for _, g := range all {
		for _, answer := range g.Status.Answers {
			byHost[answer.Host] = humanize.Name(g.GetNamespace(), g.GetName())
		}
	}
	return byHost
}

// recordChecker takes static records oldest first, as the engine does.
type recordChecker struct {
	zones []*k8gbv1.ZoneDelegation
	// servedBy names the Gslb of each host.
	servedBy map[string]string
	// joined has the records so far, by name.
	joined map[string]dnsserver.Records
}

// add returns the reasons why a record is not served.
func (c recordChecker) add(record source.Record) []status.Outcome {
	var problems []status.Outcome
	joined, err := record.Join(c.joined[record.Name])
	c.joined[record.Name] = joined
	if err != nil {
		problems = append(problems, status.Stalled("InvalidRecord", "%v", err))
	}
	if !c.isInZone(record.Name) {
		return append(problems, status.Waiting("HostOutsideZones", "no zone holds %s", record.Name))
	}
	// A Gslb replaces all records of its host and its target names, but for the texts of the host.
	host, isTargetName := peers.HostOf(record.Name)
	if gslb := c.servedBy[host]; gslb != "" && (isTargetName || len(record.Texts) == 0) {
		problems = append(problems, status.Waiting("HostTaken", "%s is served by the Gslb %s", record.Name, gslb))
	}
	return problems
}

func (c recordChecker) isInZone(name string) bool {
	return slices.ContainsFunc(c.zones, func(zone *k8gbv1.ZoneDelegation) bool {
		return strings.HasSuffix("."+name, "."+source.ZoneName(zone))
	})
}
