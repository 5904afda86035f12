package resources

import (
	"context"
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	externaldnsv1 "berth.dev/berth/api/externaldns/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/engine"
	"berth.dev/berth/internal/controller/gslb/peers"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// EnsureMirror writes a Gslb's answers to a DNSEndpoint as k8gb does, for the tools that read them there.
func EnsureMirror(ctx context.Context, c client.Client, g source.Gslb, answers []engine.Answer) error {
	mirror := &externaldnsv1.DNSEndpoint{ObjectMeta: metav1.ObjectMeta{Namespace: g.GetNamespace(), Name: g.GetName()}}
	return kube.EnsureOwned(ctx, c, g.Object, mirror, func() {
		labels := DNSTypeLabels(k8gbv1.DNSTypeLocal)
		objectmeta.MergeLabels(mirror, labels)
		// k8gb repeats the labels as annotations.
		for key, value := range labels {
			metav1.SetMetaDataAnnotation(&mirror.ObjectMeta, key, value)
		}
		metav1.SetMetaDataAnnotation(&mirror.ObjectMeta, source.MirrorAnnotation, "true")
		mirror.Spec.Endpoints = MirrorEndpoints(answers)
	})
}

// DNSTypeLabels returns the labels by which k8gb, old and new, says who serves a DNSEndpoint.
func DNSTypeLabels(dnsType string) map[string]string {
	return map[string]string{k8gbv1.DNSTypeLabel: dnsType, k8gbv1.LegacyDNSTypeLabel: dnsType}
}

// MirrorEndpoints returns, for each host, the entries of its target name if this site is healthy, and then those of the host.
func MirrorEndpoints(answers []engine.Answer) []externaldnsv1.Endpoint {
	var endpoints []externaldnsv1.Endpoint
	for _, answer := range answers {
		targetNames := peers.TargetNames(answer.Host)
		if answer.Local.Health == k8gbv1.Healthy && len(targetNames) > 0 {
			endpoints = append(endpoints, AddressEndpoints(targetNames[0], answer.Policy.TTL, answer.Local.Addresses)...)
		}
		for _, endpoint := range AddressEndpoints(answer.Host, answer.Policy.TTL, answer.Addresses()) {
			endpoint.Labels = strategyLabels(answer, endpoint.Targets)
			endpoints = append(endpoints, endpoint)
		}
	}
	return endpoints
}

// strategyLabels names the strategy, and the weight of each of the targets that has one.
func strategyLabels(answer engine.Answer, targets []string) map[string]string {
	labels := map[string]string{source.StrategyLabel: string(answer.Policy.Strategy)}
	for _, site := range answer.Sites {
		for i, address := range source.Strings(site.Addresses) {
			if site.Weight > 0 && slices.Contains(targets, address) {
				labels[source.WeightLabel(site.Tag, i, site.Weight)] = address
			}
		}
	}
	return labels
}

// AddressEndpoints returns an A entry and an AAAA entry, each only if it has addresses.
func AddressEndpoints(name string, ttl uint32, addresses []netip.Addr) []externaldnsv1.Endpoint {
	ipv4 := externaldnsv1.Endpoint{DNSName: name, RecordType: "A", RecordTTL: int64(ttl)}
	ipv6 := externaldnsv1.Endpoint{DNSName: name, RecordType: "AAAA", RecordTTL: int64(ttl)}
	for _, address := range addresses {
		if address.Is4() {
			ipv4.Targets = append(ipv4.Targets, address.String())
		} else {
			ipv6.Targets = append(ipv6.Targets, address.String())
		}
	}
	var endpoints []externaldnsv1.Endpoint
	for _, endpoint := range []externaldnsv1.Endpoint{ipv4, ipv6} {
		if len(endpoint.Targets) > 0 {
			endpoints = append(endpoints, endpoint)
		}
	}
	return endpoints
}
