// Package sitereport works out what an agent tells the hub about its site's DNS. It does no I/O.
package sitereport

import (
	"cmp"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/runtime/status"
)

// Gslb is a Gslb of any of the API groups that berth serves.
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
	c := Contents{objects: sets.New[k8gbv1.Source](), pods: map[string][]labels.Set{}}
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

// HostsOf returns the hosts of the Gslb that would suffer from the work's removal.
func (c Contents) HostsOf(g Gslb, selectors Selectors) []string {
	hasGslb := c.objects.Has(k8gbv1.Source{Kind: "Gslb", Namespace: g.GetNamespace(), Name: g.GetName()})
	hasSource := g.Status.Source != nil && c.objects.Has(*g.Status.Source)
	var hosts []string
	for _, server := range g.Status.Servers {
		backsService := func(service k8gbv1.ServiceRef) bool { return c.backs(service, selectors) }
		if hasGslb || hasSource || slices.ContainsFunc(server.Services, backsService) {
			hosts = append(hosts, server.Host)
		}
	}
	return hosts
}

// backs reports whether the work brings the Service, or pods that it selects.
func (c Contents) backs(service k8gbv1.ServiceRef, selectors Selectors) bool {
	if c.objects.Has(k8gbv1.Source{Kind: "Service", Namespace: service.Namespace, Name: service.Name}) {
		return true
	}
	selector := selectors[types.NamespacedName{Namespace: service.Namespace, Name: service.Name}]
	return len(selector) > 0 && slices.ContainsFunc(c.pods[service.Namespace], func(pod labels.Set) bool {
		return labels.SelectorFromValidatedSet(selector).Matches(pod)
	})
}

func (g Gslb) answers() []k8gbv1.Answer {
	if len(g.Status.Conditions) > 0 {
		return g.Status.Answers
	}
	// k8gb serves this one, and knows nothing of drains. Its hosts are reported as answered, so that a drain waits.
	var answers []k8gbv1.Answer
	for host, health := range g.Health {
		site := k8gbv1.Site{GeoTag: g.Status.GeoTag, Health: health, Answered: health == k8gbv1.Healthy}
		answers = append(answers, k8gbv1.Answer{Host: host, Why: "k8gb serves it", Sites: []k8gbv1.Site{site}})
	}
	return answers
}

// IsUnknown reports whether the status says nothing of the Gslb as it is now, although berth's DNS may be serving it.
func (g Gslb) IsUnknown() bool {
	isServedByK8gb := len(g.Status.Conditions) == 0 && len(g.Health) > 0
	isCurrent := status.ConditionsOf(g, &g.Status.Conditions).Current(api.ConditionReady) != nil
	return g.GetDeletionTimestamp() == nil && !isServedByK8gb && !isCurrent
}
