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

// Plan compares this site's answers as they would be with those that it gives.
func Plan(ctx context.Context, world *dryrun.Overlay) (changes dryrun.Changes, _ error) {
	if world.Edits("Gslb", "ZoneDelegation", "Ingress", "Service", "EndpointSlice", "Gateway", "HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute", "VirtualService") == 0 {
		return nil, nil
	}
	if err := foreseeIngresses(ctx, world); err != nil {
		return nil, err
	}
	objects := source.NewSnapshot(ctx, world, metav1.NamespaceAll)
	all := allGslbs(objects)
	forecasts, err := engine.Plan(objects, all, time.Now())
	given := map[string]string{}
	for _, g := range all {
		for _, answer := range g.Status.Answers {
			_, stays := forecasts[answer.Host]
			if _, seen := given[answer.Host]; !stays && !seen {
				changes.Add("Gslb", g, dryrun.Answers, []string{answer.Host}, "%s is no longer served", answer.Host).Destructive = true
			}
			given[answer.Host] = describeAnswer(answer)
		}
	}
	for _, host := range slices.Sorted(maps.Keys(forecasts)) {
		forecast := forecasts[host]
		if answer, before := describeAnswer(forecast.Status()), cmp.Or(given[host], nothing); answer != before {
			change := changes.Add("Gslb", forecast.Gslb, dryrun.Answers, append([]string{host}, source.Strings(forecast.Addresses())...), "%s answers %s, in place of %s", host, answer, before)
			change.Destructive, change.Uncertain = answer == nothing, forecast.Uncertain
		}
	}
	return changes, cmp.Or(err, objects.Err())
}

const nothing = "nothing"

func describeAnswer(answer k8gbv1.Answer) string {
	var parts []string
	for i, site := range report.TrafficOf(report.Ref{}, answer).Sites {
		if addresses := strings.Join(answer.Sites[i].Addresses, ", "); answer.Sites[i].Weight > 0 {
			parts = append(parts, fmt.Sprintf("%s (%.0f%%)", addresses, 100*site.Share))
		} else if site.Share > 0 {
			parts = append(parts, addresses)
		}
	}
	return cmp.Or(strings.Join(parts, ", "), nothing)
}

// foreseeIngresses brings the Ingresses of edited Gslbs up to date, since hosts are read from those.
func foreseeIngresses(ctx context.Context, world *dryrun.Overlay) error {
	for _, g := range allGslbs(source.NewSnapshot(ctx, world, metav1.NamespaceAll)) {
		if !g.EmbedsIngress() || !world.Has(g.Object) {
			continue
		}
		ingress, err := kube.Find[networkingv1.Ingress](ctx, world, g.GetNamespace(), g.GetName())
		if ingress != nil && metav1.IsControlledBy(ingress, g) {
			ingress.Spec = g.IngressSpec()
			err = world.Put(ingress)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
