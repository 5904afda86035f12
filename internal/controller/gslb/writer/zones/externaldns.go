package zones

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	externaldnsv1 "berth.dev/berth/api/externaldns/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/engine"
	"berth.dev/berth/internal/controller/gslb/resources"
	"berth.dev/berth/internal/controller/gslb/siteconfig"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// writeExternalDNS writes the DNSEndpoint from which external-dns makes the delegation. With no addresses, this site is left out of it.
// The object has no owner, so that it outlasts the ZoneDelegation unless doFinalize asks otherwise.
func (w *Writer) writeExternalDNS(ctx context.Context, result *engine.ZoneResult, addresses []netip.Addr) error {
	object, exists, err := w.findExternalDNS(ctx, "k8gb-ns-extdns-"+result.Zone.Hyphenated())
	if err != nil {
		return err
	}
	endpoints := delegationEndpoints(w.Config, result, addresses)
	switch {
	case exists && (metav1.GetControllerOf(object) != nil || !source.HasDNSType(object, k8gbv1.DNSTypeExternal)):
		return fmt.Errorf("the DNSEndpoint %s: %w", client.ObjectKeyFromObject(object), kube.ErrNotOwned)
	case !exists && len(addresses) == 0:
		return nil
	case len(endpoints) == 0:
		return client.IgnoreNotFound(w.Client.Delete(ctx, object, client.Preconditions{UID: &object.UID}))
	}
	_, err = controllerutil.CreateOrUpdate(ctx, w.Client, object, func() error {
		objectmeta.MergeLabels(object, resources.DNSTypeLabels(k8gbv1.DNSTypeExternal))
		object.Spec.Endpoints = endpoints
		return nil
	})
	if err != nil {
		return fmt.Errorf("write the DNSEndpoint %s, in the namespace that POD_NAMESPACE or --external-dns-namespace names: %w", object.Name, err)
	}
	return nil
}

// delegationEndpoints returns the NS set of all sites, and this site's glue. It returns nothing if no site is left.
func delegationEndpoints(config *siteconfig.Config, result *engine.ZoneResult, addresses []netip.Addr) []externaldnsv1.Endpoint {
	own := result.Zone.NameServer(config.GeoTag)
	var nameServers []string
	for name := range result.Delegation.Addresses {
		if name != own {
			nameServers = append(nameServers, name)
		}
	}
	if len(addresses) > 0 {
		nameServers = append(nameServers, own)
	}
	if len(nameServers) == 0 {
		return nil
	}
	slices.Sort(nameServers)
	nsSet := externaldnsv1.Endpoint{
		DNSName:    result.Zone.Name,
		RecordType: "NS",
		RecordTTL:  int64(config.NameServerTTL),
		Targets:    nameServers,
	}
	glue := resources.AddressEndpoints(own, config.NameServerTTL, addresses)
	return append([]externaldnsv1.Endpoint{nsSet}, glue...)
}

// findExternalDNS returns berth's DNSEndpoint, or else the one that k8gb has left, which a second would contradict.
// If neither exists, it returns one that has only its name.
func (w *Writer) findExternalDNS(ctx context.Context, name string) (object *externaldnsv1.DNSEndpoint, exists bool, err error) {
	namespaces := []string{w.Config.Namespace, siteconfig.K8gbNamespace}
	if w.Config.ExternalDNSNamespace != "" {
		namespaces = []string{w.Config.ExternalDNSNamespace}
	}
	for _, namespace := range namespaces {
		found, err := kube.Find[externaldnsv1.DNSEndpoint](ctx, w.Client, namespace, name)
		if err != nil {
			return nil, false, err
		}
		if found != nil {
			return found, true, nil
		}
	}
	return &externaldnsv1.DNSEndpoint{ObjectMeta: metav1.ObjectMeta{Namespace: namespaces[0], Name: name}}, false, nil
}
