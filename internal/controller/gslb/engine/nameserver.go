package engine

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/objectmeta"
)

const (
	ipSourceLabel = k8gbv1.IPSourceLabel + "=true"
	// coreDNSLabel is on the Service of k8gb's DNS server.
	coreDNSLabel = "app.kubernetes.io/name=coredns"
)

// nameServerAddresses finds where others reach this site's DNS server.
func (r *readSet) nameServerAddresses() lookup {
	config := r.engine.config
	if len(config.NameServerAddresses) > 0 {
		return lookup{addresses: config.NameServerAddresses, done: true}
	}
	texts := r.nameServerServiceAddresses()
	if len(texts) == 0 && !config.NameServerByService {
		texts = r.nameServerIngressAddresses()
	}
	if listening := r.engine.server.Addr().Addr(); len(texts) == 0 && !listening.IsUnspecified() {
		texts = []string{listening.String()}
	}
	found, _ := r.resolve(texts)
	return found
}

func (r *readSet) nameServerServiceAddresses() []string {
	key := source.Key{Kind: source.Service, Namespace: r.engine.config.Namespace, Label: ipSourceLabel}
	services := source.All[*corev1.Service](r, key)
	if len(services) == 0 && r.engine.config.NameServerByService {
		key.Label = coreDNSLabel
		services = source.All[*corev1.Service](r, key)
	}
	var texts []string
	for _, service := range services {
		addresses, _ := source.ServiceAddresses(service)
		texts = append(texts, addresses...)
	}
	return texts
}

// The ranks of an Ingress that is labelled as the source of the addresses. Anyone may label an Ingress, so they need an order.
const (
	rankOther = iota + 1
	rankInUse
	rankOwnNamespace
)

// nameServerIngressAddresses returns the addresses of the labelled Ingress with the highest rank, and among those of the oldest.
func (r *readSet) nameServerIngressAddresses() []string {
	e := r.engine
	var inUse []netip.Addr
	for _, object := range source.All[*k8gbv1.ZoneDelegation](r, zonesKey) {
		nameServer := e.zoneOf(object).NameServer(e.tag)
		inUse = append(inUse, recordedDelegation(object).Addresses[nameServer]...)
	}
	ingresses := source.All[*networkingv1.Ingress](r, source.Key{Kind: source.Ingress, Label: ipSourceLabel})
	slices.SortFunc(ingresses, objectmeta.OlderFirst)

	var best []string
	bestRank := 0
	for _, ingress := range ingresses {
		texts, _ := source.IngressAddresses(ingress)
		found, _ := r.resolve(texts)
		// One whose names have not been resolved yet may be the one in use.
		mayBeInUse := !found.done || slices.ContainsFunc(found.addresses, func(a netip.Addr) bool { return slices.Contains(inUse, a) })
		rank := rankOther
		if ingress.Namespace == e.config.Namespace {
			rank = rankOwnNamespace
		} else if mayBeInUse {
			rank = rankInUse
		}
		if rank > bestRank {
			best = texts
			bestRank = rank
		}
	}
	return best
}
