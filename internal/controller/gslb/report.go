package gslb

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	externaldnsv1 "berth.dev/berth/api/externaldns/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/delegation"
	"berth.dev/berth/internal/controller/gslb/dnsserver"
	"berth.dev/berth/internal/controller/gslb/peers"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/status"
)

// Report lists the zones, and the Gslbs and hand-written records of one namespace or of all.
func Report(ctx context.Context, reader client.Reader, namespace string) ([]report.Table, error) {
	objects := source.NewSnapshot(ctx, reader, namespace)
	zones := report.Table{Title: "DNS zones", Kind: "ZoneDelegation", Facts: []string{"zone"}}
	for _, zone := range source.All[*k8gbv1.ZoneDelegation](objects, source.Key{Kind: source.ZoneDelegation}) {
		zones.Add(zone, zoneConditions(zone).Outcome(), string(zone.Spec.LoadBalancedZone))
	}
	gslbs := report.Table{Title: "Global load balancers", Kind: "Gslb", Facts: []string{"strategy", "hosts", "answers"}}
	for _, g := range allGslbs(objects) {
		var hosts, addresses []string
		for _, server := range g.Status.Servers {
			hosts, addresses = append(hosts, server.Host), append(addresses, g.Status.HealthyRecords[server.Host]...)
		}
		slices.Sort(addresses)
		gslbs.Add(g, standingOf(objects, g), string(g.Spec.Strategy.Type), humanize.List(hosts), humanize.List(slices.Compact(addresses)))
	}
	everywhere := objects
	if namespace != metav1.NamespaceAll {
		// Whoever may not read other namespaces is told only of this one's Gslbs.
		everywhere = source.NewSnapshot(ctx, reader, metav1.NamespaceAll)
	}
	servedBy := sync.OnceValue(func() map[string]string {
		byHost := map[string]string{}
		for _, g := range slices.Concat(allGslbs(objects), allGslbs(everywhere)) {
			for _, answer := range g.Status.Answers {
				byHost[answer.Host] = humanize.Name(g.GetNamespace(), g.GetName())
			}
		}
		return byHost
	})
	return []report.Table{zones, gslbs, annotatedTable(objects), recordsTable(objects, servedBy)}, objects.Err()
}

func allGslbs(objects source.Objects) (all []source.Gslb) {
	for _, kind := range source.GslbKinds {
		for _, object := range source.All[client.Object](objects, source.Key{Kind: kind}) {
			all = append(all, source.GslbOf(object))
		}
	}
	return all
}

func inZones(objects source.Objects, name string) bool {
	return slices.ContainsFunc(source.All[*k8gbv1.ZoneDelegation](objects, source.Key{Kind: source.ZoneDelegation}), func(z *k8gbv1.ZoneDelegation) bool {
		return strings.HasSuffix("."+name, "."+delegation.Canonical(string(z.Spec.LoadBalancedZone)))
	})
}

// standingOf returns the recorded outcome, unless the cluster's objects have moved on from the status.
func standingOf(objects *source.Snapshot, g source.Gslb) status.Outcome {
	recorded := g.Conditions().Outcome()
	if g.IsMigrating() || g.IsMigrated() {
		if recorded.State == status.StateReady && recorded != migrated {
			return status.Unseen
		}
		return recorded
	}
	observed, err := source.Observe(objects, g, nil)
	if err != nil {
		return status.Retrying(err)
	}
	expected := g.DeepCopy()
	fillObserved(expected, observed)
	if !equality.Semantic.DeepEqual(expected.Object, g.Object) && !objects.Denied() {
		return status.Unseen
	}
	return recorded
}

// annotatedTable lists the Ingresses that ask for a Gslb and do not have it.
func annotatedTable(objects source.Objects) report.Table {
	table := report.Table{Title: "Ingresses that ask for a Gslb", Kind: "Ingress"}
	for _, ingress := range source.All[*networkingv1.Ingress](objects, source.Key{Kind: source.Ingress}) {
		if !asksForGslb(ingress) {
			continue
		}
		gslb := source.One[*k8gbv1.Gslb](objects, source.Key{Kind: source.TodaysGslb, Namespace: ingress.Namespace, Name: ingress.Name})
		switch _, err := strategyOf(ingress); {
		case err != nil:
			table.Add(ingress, status.Stalled("InvalidAnnotation", "%v", err))
		case gslb == nil:
			table.Add(ingress, status.Unseen)
		case !metav1.IsControlledBy(gslb, ingress):
			table.Add(ingress, status.Waiting("GslbNotOwned", "%v", errGslbNotOwned))
		}
	}
	return table
}

// recordsTable judges hand-written DNSEndpoints, whose status belongs to external-dns.
func recordsTable(objects source.Objects, servedBy func() map[string]string) report.Table {
	table := report.Table{Title: "DNS records", Kind: "DNSEndpoint", Facts: []string{"names"}}
	joined := map[string]dnsserver.Records{}
	for _, object := range slices.SortedFunc(slices.Values(source.All[*externaldnsv1.DNSEndpoint](objects, source.Key{Kind: source.DNSEndpoint})), objectmeta.OlderFirst) {
		if !source.IsStatic(object) {
			continue
		}
		records, faults := source.RecordsOf(object)
		var problems []status.Outcome
		for _, fault := range faults {
			problems = append(problems, status.Stalled("InvalidRecord", "%s", fault))
		}
		names := map[string]bool{}
		for _, record := range records {
			var err error
			joined[record.Name], err = record.Join(joined[record.Name])
			if err != nil {
				problems = append(problems, status.Stalled("InvalidRecord", "%v", err))
			}
			host, _ := peers.HostOf(record.Name)
			names[record.Name] = true
			if !inZones(objects, record.Name) {
				problems = append(problems, status.Waiting("HostOutsideZones", "no zone holds %s", record.Name))
			} else if servedBy()[host] != "" && (len(record.Texts) == 0 || host != record.Name) {
				problems = append(problems, status.Waiting("HostTaken", "%s is served by the Gslb %s", record.Name, servedBy()[host]))
			}
		}
		table.Add(object, summarize(problems, status.Ready("Served", "this site answers for %s", humanize.Count(len(names), "name"))), humanize.List(slices.Sorted(maps.Keys(names))))
	}
	return table
}

// SomeHost returns one that has an address, for an example, or nothing.
func SomeHost(ctx context.Context, reader client.Reader) string {
	for _, g := range allGslbs(source.NewSnapshot(ctx, reader, metav1.NamespaceAll)) {
		for _, answer := range g.Status.Answers {
			if addresses := g.Status.HealthyRecords[answer.Host]; len(addresses) > 0 && !strings.Contains(addresses[0]+answer.Host, ":") && !strings.HasPrefix(answer.Host, "*") {
				return answer.Host
			}
		}
	}
	return ""
}

// View adds the traffic of this site's hosts.
func View(ctx context.Context, reader client.Reader, view *report.View) error {
	objects := source.NewSnapshot(ctx, reader, metav1.NamespaceAll)
	for _, g := range allGslbs(objects) {
		for _, answer := range g.Status.Answers {
			view.Hosts = append(view.Hosts, report.TrafficOf(report.RefTo("Gslb", g), answer))
		}
	}
	return objects.Err()
}
