package gslb

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/report"
)

// Explanation gives each site's health and the resulting answer, as this site's DNS server last saw them.
type Explanation struct {
	report.Subject

	GeoTag   string              `json:"geoTag"`
	Strategy k8gbv1.StrategyType `json:"strategy"`
	Hosts    []HostExplanation   `json:"hosts"`
	// Holders has, by host, the Gslbs that serve one in this one's place. The status names none of another namespace.
	Holders map[string]string `json:"holders,omitempty"`
}

// HostExplanation is that of one host.
type HostExplanation struct {
	k8gbv1.Answer

	// Addresses are those that answers are taken from.
	Addresses []string `json:"addresses"`
}

// Explainer returns the function that explains the Gslbs of one group.
func Explainer(kind schema.GroupKind) func(context.Context, client.Reader, client.ObjectKey) (report.Printer, error) {
	return func(ctx context.Context, reader client.Reader, key client.ObjectKey) (report.Printer, error) {
		objects := source.NewSnapshot(ctx, reader, key.Namespace)
		object := source.One[client.Object](objects, source.Key{Kind: kind, Namespace: key.Namespace, Name: key.Name})
		if err := objects.Err(); err != nil {
			return nil, err
		}
		if object == nil {
			return nil, apierrors.NewNotFound(schema.GroupResource{Group: kind.Group, Resource: "gslbs"}, key.Name)
		}
		g := source.GslbOf(object)
		explanation := explain(objects, g)
		if len(g.Status.Answers) < len(g.Status.Servers) {
			// Its errors are ignored, since the user of one namespace may not read the others.
			explanation.Holders = holdersOf(source.NewSnapshot(ctx, reader, metav1.NamespaceAll), g)
		}
		return explanation, nil
	}
}

func holdersOf(allNamespaces source.Objects, g source.Gslb) map[string]string {
	servedBy := gslbsByHost(source.AllGslbs(allNamespaces))
	holders := map[string]string{}
	for _, server := range g.Status.Servers {
		names := []string{server.Host}
		for parent, found := server.Host, true; found; _, parent, found = strings.Cut(parent, ".") {
			names = append(names, "*."+parent)
		}
		at := slices.IndexFunc(names, func(name string) bool { return servedBy[name].Object != nil })
		if at >= 0 && servedBy[names[at]].GetUID() != g.GetUID() {
			other := servedBy[names[at]]
			holders[names[at]] = humanize.Name(other.GetNamespace(), other.GetName())
		}
	}
	return holders
}

func explain(objects *source.Snapshot, g source.Gslb) *Explanation {
	// The lists are never nil, so that JSON has [] for them and not null.
	explanation := &Explanation{
		Subject:  report.SubjectOf(g.Key.Kind.Kind, g, currentOutcome(objects, g)),
		GeoTag:   g.Status.GeoTag,
		Strategy: g.Spec.Strategy.Type,
		Hosts:    []HostExplanation{},
	}
	for _, answer := range g.Status.Answers {
		addresses := append([]string{}, g.Status.HealthyRecords[answer.Host]...)
		explanation.Hosts = append(explanation.Hosts, HostExplanation{Answer: answer, Addresses: addresses})
	}
	return explanation
}

// Print writes a table of the sites for each host.
func (e *Explanation) Print(w io.Writer) {
	e.Subject.Print(w)
	for _, host := range slices.Sorted(maps.Keys(e.Holders)) {
		fmt.Fprintln(w, humanize.Printable(host), "is served by the Gslb", e.Holders[host])
	}
	for _, host := range e.Hosts {
		answer := strings.Join(host.Addresses, ", ")
		if answer == "" {
			answer = noAddress
		}
		fmt.Fprintln(w)
		fmt.Fprintln(w, humanize.Printable(fmt.Sprintf("%s answers %s: %s", host.Host, answer, host.Why)))
		lines := [][]string{{"site", "health", "addresses", "answered", "why"}}
		for _, site := range host.Sites {
			tag := site.GeoTag
			if strings.EqualFold(tag, e.GeoTag) {
				tag += " (this site)"
			}
			answered := "no"
			if site.Answered {
				answered = "yes"
			}
			lines = append(lines, []string{tag, string(site.Health), humanize.List(site.Addresses), answered, site.Why})
		}
		report.Columns(w, lines)
	}
}
