// Package sitereport works out what an agent tells the hub about its site's DNS. It does no I/O.
package sitereport

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/runtime/status"
)

// Gslb is one of any group.
type Gslb struct {
	metav1.Object

	Status *k8gbv1.Serving
	// Health is by host, and is all that k8gb's own status says.
	Health map[string]k8gbv1.Health
}

// Contents is what a work brings that a host can depend on.
type Contents struct {
	objects sets.Set[k8gbv1.Source]
	// pods has, by namespace, the labels of the pods that the work runs.
	pods map[string][]labels.Set
}

// ContentsOf passes over a manifest that cannot be read, since that is never applied.
func ContentsOf(work *workv1.ManifestWork) Contents {
	c := Contents{sets.New[k8gbv1.Source](), map[string][]labels.Set{}}
	for _, manifest := range work.Spec.Workload.Manifests {
		var object metav1.PartialObjectMetadata
		if json.Unmarshal(manifest.Raw, &object) != nil {
			continue
		}
		namespace := cmp.Or(object.Namespace, metav1.NamespaceDefault)
		c.objects.Insert(k8gbv1.Source{Kind: object.Kind, Namespace: namespace, Name: object.Name})
		var workload struct {
			Spec struct{ Template metav1.PartialObjectMetadata }
		}
		if object.Kind == "Pod" {
			c.pods[namespace] = append(c.pods[namespace], object.Labels)
		} else if json.Unmarshal(manifest.Raw, &workload) == nil && len(workload.Spec.Template.Labels) > 0 {
			c.pods[namespace] = append(c.pods[namespace], workload.Spec.Template.Labels)
		}
	}
	return c
}

// Selectors has the selector of each of the member's Services.
type Selectors map[types.NamespacedName]labels.Set

// HostsOf returns those of the Gslb that would suffer from the work's removal.
func (c Contents) HostsOf(g Gslb, selectors Selectors) (hosts []string) {
	bringsAll := c.objects.Has(k8gbv1.Source{Kind: "Gslb", Namespace: g.GetNamespace(), Name: g.GetName()}) ||
		g.Status.Source != nil && c.objects.Has(*g.Status.Source)
	backs := func(service k8gbv1.ServiceRef) bool {
		if c.objects.Has(k8gbv1.Source{Kind: "Service", Namespace: service.Namespace, Name: service.Name}) {
			return true
		}
		selector := selectors[types.NamespacedName{Namespace: service.Namespace, Name: service.Name}]
		return len(selector) > 0 && slices.ContainsFunc(c.pods[service.Namespace], func(pod labels.Set) bool {
			return labels.SelectorFromValidatedSet(selector).Matches(pod)
		})
	}
	for _, server := range g.Status.Servers {
		if bringsAll || slices.ContainsFunc(server.Services, backs) {
			hosts = append(hosts, server.Host)
		}
	}
	return hosts
}

// Fill sets the report's tag, hosts and works. It takes the contents of the works by name.
func Fill(spec *berthv1.SiteReportSpec, gslbs []Gslb, works map[string]Contents, selectors Selectors) {
	for _, g := range gslbs {
		spec.GeoTag = cmp.Or(spec.GeoTag, g.Status.GeoTag)
		spec.Hosts = append(spec.Hosts, g.answers()...)
	}
	slices.SortStableFunc(spec.Hosts, func(a, b k8gbv1.Answer) int { return cmp.Compare(a.Host, b.Host) })
	spec.Hosts = slices.CompactFunc(spec.Hosts, func(a, b k8gbv1.Answer) bool { return a.Host == b.Host })
	for _, name := range slices.Sorted(maps.Keys(works)) {
		hosts := sets.New[string]()
		for _, g := range gslbs {
			hosts.Insert(works[name].HostsOf(g, selectors)...)
		}
		if len(hosts) > 0 {
			spec.Works = append(spec.Works, berthv1.WorkHosts{Name: name, Hosts: sets.List(hosts)})
		}
	}
}

func (g Gslb) answers() []k8gbv1.Answer {
	if len(g.Status.Conditions) > 0 {
		return g.Status.Answers
	}
	// k8gb serves this one. It knows no drain, which must so be seen to wait.
	var answers []k8gbv1.Answer
	for host, health := range g.Health {
		site := k8gbv1.Site{GeoTag: g.Status.GeoTag, Health: health, Answered: health == k8gbv1.Healthy}
		answers = append(answers, k8gbv1.Answer{Host: host, Why: "k8gb serves it", Sites: []k8gbv1.Site{site}})
	}
	return answers
}

// IsUnknown reports whether the status says nothing of the Gslb as it is now, although berth's DNS may be serving it.
func (g Gslb) IsUnknown() bool {
	isK8gbs := len(g.Status.Conditions) == 0 && len(g.Health) > 0
	return g.GetDeletionTimestamp() == nil && !isK8gbs && status.ConditionsOf(g, &g.Status.Conditions).Current(api.ConditionReady) == nil
}
