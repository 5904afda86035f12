package gslb

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/report"
)

// View adds the traffic of this site's hosts.
func View(ctx context.Context, reader client.Reader, scope report.Scope, view *report.View) error {
	objects := source.NewSnapshot(ctx, reader, scope.Namespace)
	for _, g := range source.AllGslbs(objects) {
		for _, answer := range g.Status.Answers {
			view.Hosts = append(view.Hosts, report.TrafficOf(report.RefTo("Gslb", g), answer))
		}
	}
	return objects.Err()
}

// ExampleHost returns a host that an example can query for an A record, or nothing if there is none.
func ExampleHost(ctx context.Context, reader client.Reader) string {
	for _, g := range source.AllGslbs(source.NewSnapshot(ctx, reader, metav1.NamespaceAll)) {
		for _, answer := range g.Status.Answers {
			// IPv4 addresses are sorted first.
			addresses := g.Status.HealthyRecords[answer.Host]
			hasIPv4 := len(addresses) > 0 && !strings.Contains(addresses[0], ":")
			if hasIPv4 && !strings.HasPrefix(answer.Host, "*") {
				return answer.Host
			}
		}
	}
	return ""
}
