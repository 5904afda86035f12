package gslb

import (
	"context"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/migrate"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/gslb/writer/gslbs"
	"berth.dev/berth/internal/controller/gslb/writer/ingresses"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/status"
)

// Report lists the zones, and the Gslbs and static records of one namespace or of all.
func Report(ctx context.Context, reader client.Reader, namespace string) ([]report.Table, error) {
	objects := source.NewSnapshot(ctx, reader, namespace)
	allNamespaces := objects
	if namespace != metav1.NamespaceAll {
		// Its errors are ignored, since the user of one namespace may not read the others.
		allNamespaces = source.NewSnapshot(ctx, reader, metav1.NamespaceAll)
	}
	tables := []report.Table{
		zonesTable(objects),
		gslbsTable(objects),
		ingressesTable(objects),
		recordsTable(objects, allNamespaces),
	}
	return tables, objects.Err()
}

func allZones(objects source.Objects) []*k8gbv1.ZoneDelegation {
	return source.All[*k8gbv1.ZoneDelegation](objects, source.Key{Kind: source.ZoneDelegation})
}

func zonesTable(objects source.Objects) report.Table {
	table := report.Table{Title: "DNS zones", Kind: "ZoneDelegation", Facts: []string{"zone"}}
	for _, zone := range allZones(objects) {
		table.Add(zone, source.ZoneConditions(zone).Outcome(), string(zone.Spec.LoadBalancedZone))
	}
	return table
}

func gslbsTable(objects *source.Snapshot) report.Table {
	table := report.Table{Title: "Global load balancers", Kind: "Gslb", Facts: []string{"strategy", "hosts", "answers"}}
	for _, g := range source.AllGslbs(objects) {
		var hosts, addresses []string
		for _, server := range g.Status.Servers {
			hosts = append(hosts, server.Host)
			addresses = append(addresses, g.Status.HealthyRecords[server.Host]...)
		}
		slices.Sort(addresses)
		addresses = slices.Compact(addresses)
		table.Add(g, currentOutcome(objects, g), string(g.Spec.Strategy.Type), humanize.List(hosts), humanize.List(addresses))
	}
	return table
}

// currentOutcome returns the recorded outcome, unless the cluster's objects have changed since the status was written.
func currentOutcome(objects *source.Snapshot, g source.Gslb) status.Outcome {
	recorded := g.Conditions().Outcome()
	if g.IsMigrating() || g.IsMigrated() {
		if recorded.State == status.StateReady && recorded != migrate.Migrated {
			return status.NotReconciled
		}
		return recorded
	}
	observed, err := source.Observe(objects, g, nil)
	if err != nil {
		return status.Retrying(err)
	}
	expected := g.DeepCopy()
	gslbs.SetObservedStatus(expected, observed)
	// A user who may not read all that the Gslb refers to cannot tell whether the status is current.
	if !objects.Denied() && !equality.Semantic.DeepEqual(expected.Object, g.Object) {
		return status.NotReconciled
	}
	return recorded
}

// ingressesTable lists the Ingresses that ask for a Gslb and do not have it.
func ingressesTable(objects source.Objects) report.Table {
	table := report.Table{Title: "Ingresses that ask for a Gslb", Kind: "Ingress"}
	for _, ingress := range source.All[*networkingv1.Ingress](objects, source.Key{Kind: source.Ingress}) {
		if !ingresses.AsksForGslb(ingress) {
			continue
		}
		gslb := source.One[*k8gbv1.Gslb](objects, source.Key{Kind: source.CurrentGslb, Namespace: ingress.Namespace, Name: ingress.Name})
		_, err := ingresses.StrategyOf(ingress)
		switch {
		case err != nil:
			table.Add(ingress, reconcile.OutcomeOf(err))
		case gslb == nil:
			table.Add(ingress, status.NotReconciled)
		case !metav1.IsControlledBy(gslb, ingress):
			table.Add(ingress, reconcile.OutcomeOf(ingresses.ErrGslbNotOwned))
		}
	}
	return table
}
