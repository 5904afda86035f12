package gslb

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/engine"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/dryrun"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
)

// noAddress describes an answer that has no address.
const noAddress = "nothing"

// plannedKinds are those whose edits can change an answer.
var plannedKinds = []string{
	"Gslb", "ZoneDelegation", "Ingress", "Service", "EndpointSlice",
	"Gateway", "HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute", "VirtualService",
}

// Plan compares this site's answers as they would be after the overlay's edits with those that it gives now.
func Plan(ctx context.Context, overlay *dryrun.Overlay) (dryrun.Changes, error) {
	if overlay.Edits(plannedKinds...) == 0 {
		return nil, nil
	}
	if err := planIngresses(ctx, overlay); err != nil {
		return nil, err
	}
	objects := source.NewSnapshot(ctx, overlay, metav1.NamespaceAll)
	all := source.AllGslbs(objects)
	zones := allZones(objects)
	seesZones := !objects.Denied()
	if !seesZones {
		zones = zonesLikelyToHold(objects, all)
	}
	planned, err := engine.Plan(objects, zones, all, time.Now())
	if err != nil {
		return nil, err
	}
	changes := compareAnswers(all, planned)
	for i := range changes {
		// Such a user sees neither whether the zone is drained, nor whether another namespace holds a host.
		changes[i].Uncertain = changes[i].Uncertain || !seesZones
	}
	return changes, objects.Err()
}

// zonesLikelyToHold stands in for the zones that a user may not read. Each new host is taken to be in one, as is each that is served now.
func zonesLikelyToHold(objects source.Objects, all []source.Gslb) []*k8gbv1.ZoneDelegation {
	var zones []*k8gbv1.ZoneDelegation
	for _, g := range all {
		observed, err := source.Observe(objects, g, nil)
		if err != nil {
			continue
		}
		for _, host := range observed.Hosts {
			isKnown := slices.ContainsFunc(g.Status.Servers, func(server k8gbv1.Server) bool { return server.Host == host.Host })
			if !isKnown || slices.ContainsFunc(g.Status.Answers, func(answer k8gbv1.Answer) bool { return answer.Host == host.Host }) {
				zones = append(zones, &k8gbv1.ZoneDelegation{Spec: k8gbv1.ZoneDelegationSpec{LoadBalancedZone: k8gbv1.ZoneName(host.Host)}})
			}
		}
	}
	return zones
}

// planIngresses brings the Ingresses of edited Gslbs up to date in the overlay, since hosts are read from those.
func planIngresses(ctx context.Context, overlay *dryrun.Overlay) error {
	for _, g := range source.AllGslbs(source.NewSnapshot(ctx, overlay, metav1.NamespaceAll)) {
		if !g.EmbedsIngress() || !overlay.Has(g.Object) {
			continue
		}
		ingress, err := kube.Find[networkingv1.Ingress](ctx, overlay, g.GetNamespace(), g.GetName())
		if err != nil {
			return err
		}
		if ingress == nil || !metav1.IsControlledBy(ingress, g) {
			continue
		}
		ingress.Spec = g.IngressSpec()
		if err := overlay.Put(ingress); err != nil {
			return err
		}
	}
	return nil
}

// compareAnswers takes the present answers from the status of the Gslbs.
func compareAnswers(all []source.Gslb, planned map[string]engine.PlannedAnswer) dryrun.Changes {
	var changes dryrun.Changes
	present := map[string]string{}
	for _, g := range all {
		for _, answer := range g.Status.Answers {
			_, staysServed := planned[answer.Host]
			_, isRepeat := present[answer.Host]
			if !staysServed && !isRepeat {
				change := changes.Add("Gslb", g, dryrun.Answers, []string{answer.Host}, "%s is no longer served", answer.Host)
				change.Destructive = true
			}
			present[answer.Host] = describeAnswer(answer)
		}
	}
	for _, host := range slices.Sorted(maps.Keys(planned)) {
		plan := planned[host]
		before := cmp.Or(present[host], noAddress)
		after := describeAnswer(plan.Answer.Status())
		if after == before {
			continue
		}
		targets := append([]string{host}, source.Strings(plan.Answer.Addresses())...)
		change := changes.Add("Gslb", plan.Gslb, dryrun.Answers, targets, "%s answers %s, in place of %s", host, after, before)
		change.Destructive = after == noAddress
		change.Uncertain = plan.Uncertain
	}
	return changes
}

func describeAnswer(answer k8gbv1.Answer) string {
	traffic := report.TrafficOf(report.Ref{}, answer)
	var parts []string
	for i, site := range answer.Sites {
		addresses := strings.Join(site.Addresses, ", ")
		if site.Weight > 0 {
			parts = append(parts, fmt.Sprintf("%s (%.0f%%)", addresses, 100*traffic.Sites[i].Share))
		} else if site.Answered {
			parts = append(parts, addresses)
		}
	}
	return cmp.Or(strings.Join(parts, ", "), noAddress)
}
