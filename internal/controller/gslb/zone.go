package gslb

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	externaldnsv1 "berth.dev/berth/api/externaldns/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/engine"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/status"
)

const (
	zoneFinalizer = "k8gb.io/finalizer"
	// zoneRecheck restores records that something else has taken away.
	zoneRecheck = time.Minute
	zoneRetry   = 5 * time.Second
)

func zoneConditions(zone *k8gbv1.ZoneDelegation) status.Conditions {
	return status.ConditionsOf(zone, &zone.Status.Conditions)
}

func (w *writer) syncZone(ctx context.Context, name string) (again time.Duration, _ error) {
	result := w.engine.Zones()[name]
	if result == nil || result.Initializing {
		return 0, nil
	}
	zone := result.Object.DeepCopy()
	var outcome status.Outcome
	var err error
	switch {
	case zone.DeletionTimestamp != nil:
		if zone.Spec.DoFinalize || isWithdrawing(zone) {
			err = w.withdraw(ctx, result)
		}
		if err == nil {
			return 0, client.IgnoreNotFound(kube.Patch(ctx, w.client, zone, func() { controllerutil.RemoveFinalizer(zone, zoneFinalizer) }))
		}
		outcome = parentNotWritten(reasonWithdrawalFailed, err)
		outcome.Message += "; to delete it anyway, set doFinalize to false, and remove any annotation " + k8gbv1.WithdrawAnnotation
	case isWithdrawing(zone):
		return w.stayOut(ctx, zone, result)
	default:
		// The condition goes first, so that it is never there while the parent lists this site.
		if err := kube.UpdateStatus(ctx, w.client, zone, func() { endWithdrawal(zone) }); err != nil {
			return 0, err
		}
		if err := kube.Patch(ctx, w.client, zone, func() { controllerutil.AddFinalizer(zone, zoneFinalizer) }); err != nil {
			return 0, kube.StaleIfGone(err)
		}
		outcome, err = w.delegate(ctx, result)
		if err != nil {
			outcome = parentNotWritten("RegistrationFailed", err)
		}
	}
	if kube.IsStale(err) {
		return 0, err
	}
	again = zoneRecheck
	if err != nil {
		again = w.options.zoneRetry
	}
	return again, kube.UpdateStatus(ctx, w.client, zone, func() {
		zone.Status.DNSServers = w.dnsServers(result)
		zoneConditions(zone).Record(outcome)
		zoneConditions(zone).SetUnsupported(status.Ignored{Fields: w.options.infoblox, Why: "berth has no Infoblox client; use RFC 2136 or external-dns"})
	})
}

func (w *writer) dnsServers(result *engine.ZoneResult) (servers []k8gbv1.DNSServer) {
	addresses := map[string][]netip.Addr{}
	maps.Copy(addresses, result.Delegation.Addresses)
	addresses[result.Zone.NameServer(w.options.GeoTag)] = result.Addresses
	for _, name := range slices.Sorted(maps.Keys(addresses)) {
		for _, address := range addresses[name] {
			servers = append(servers, k8gbv1.DNSServer{Name: name, Address: address.String()})
		}
	}
	return servers
}

func (w *writer) delegate(ctx context.Context, result *engine.ZoneResult) (status.Outcome, error) {
	o, zone := w.options, result.Zone
	own := zone.NameServer(o.GeoTag)
	if result.DuplicateOf != "" {
		return status.Stalled("ZoneRepeated", "the ZoneDelegation %s already has this zone: delete one of the two", result.DuplicateOf), nil
	}
	if err := zone.Check(o.GeoTag); err != nil {
		return status.Stalled("NameTooLong", "%v", err), nil
	}
	if (o.updater != nil || o.externalDNS) && !w.isReachable(result.Addresses) {
		return status.Waiting("NoAddress", "this site's DNS server has no address that others can reach: give it with --dns-address"), nil
	}
	if err := w.checkMayWriteParent(ctx); err != nil {
		return status.Outcome{}, err
	}
	if o.externalDNS {
		if err := w.writeDelegation(ctx, result, result.Addresses); err != nil {
			return status.Outcome{}, err
		}
	}
	if o.updater != nil {
		if err := o.updater.Register(ctx, zone, o.GeoTag, result.Addresses); err != nil {
			return status.Outcome{}, err
		}
	}
	switch {
	case result.ParentError != "":
		return status.Waiting("ParentUnreachable", "%s; the last known peers stay in use", result.ParentError), nil
	case o.updater != nil || slices.Contains(result.Delegation.NameServers, own):
		return status.Ready("Delegated", "%s delegates it to %s", zone.Parent, own), nil
	case len(o.Edge) == 0:
		return status.Ready("Served", "this site answers for it, as %s", own), nil
	case o.externalDNS:
		return status.Waiting("NotDelegated", "external-dns has yet to add the name server %s to %s", own, zone.Parent), nil
	}
	return status.Waiting("NotDelegated", "%s does not list the name server %s: add it there, or let berth do so with --rfc2136-server", zone.Parent, own), nil
}

// isReachable keeps the default listening address out of a real parent zone.
func (w *writer) isReachable(addresses []netip.Addr) bool {
	if len(w.options.NameServerAddresses) > 0 || !slices.ContainsFunc(addresses, netip.Addr.IsLoopback) {
		return len(addresses) > 0
	}
	return slices.ContainsFunc(w.options.Edge, func(server string) bool {
		host, _, _ := net.SplitHostPort(server)
		address, _ := netip.ParseAddr(host)
		return address.IsLoopback()
	})
}

// writeDelegation keeps the DNSEndpoint that external-dns reads. With no addresses, this site is left out of it.
// That has no owner, so that it stays unless doFinalize asks otherwise.
func (w *writer) writeDelegation(ctx context.Context, result *engine.ZoneResult, addresses []netip.Addr) error {
	zone, ttl := result.Zone, w.options.NameServerTTL
	own := zone.NameServer(w.options.GeoTag)
	nameServers := slices.DeleteFunc(slices.Collect(maps.Keys(result.Delegation.Addresses)), func(name string) bool { return name == own })
	if len(addresses) > 0 {
		nameServers = append(nameServers, own)
	}
	slices.Sort(nameServers)
	object, err := w.findDelegation(ctx, "k8gb-ns-extdns-"+zone.Hyphenated())
	if err != nil {
		return err
	}
	exists := object.ResourceVersion != ""
	switch {
	case exists && (metav1.GetControllerOf(object) != nil || !source.HasDNSType(object, k8gbv1.DNSTypeExternal)):
		return fmt.Errorf("the DNSEndpoint %s: %w", client.ObjectKeyFromObject(object), kube.ErrNotOwned)
	case !exists && len(addresses) == 0:
		return nil
	case len(nameServers) == 0:
		return client.IgnoreNotFound(w.client.Delete(ctx, object, client.Preconditions{UID: &object.UID}))
	}
	_, err = controllerutil.CreateOrUpdate(ctx, w.client, object, func() error {
		objectmeta.MergeLabels(object, dnsTypeLabels(k8gbv1.DNSTypeExternal))
		object.Spec.Endpoints = append([]externaldnsv1.Endpoint{{DNSName: zone.Name, RecordType: "NS", RecordTTL: int64(ttl), Targets: nameServers}},
			addressEndpoints(own, ttl, addresses)...)
		return nil
	})
	if err != nil {
		return fmt.Errorf("write the DNSEndpoint %s, in the namespace that POD_NAMESPACE or --external-dns-namespace names: %w", object.Name, err)
	}
	return nil
}

// findDelegation goes on with the one that k8gb has left, if berth has none: a second would contradict it. One that does not exist has only its name.
func (w *writer) findDelegation(ctx context.Context, name string) (*externaldnsv1.DNSEndpoint, error) {
	namespaces := []string{w.options.Namespace, k8gbNamespace}
	if w.options.externalNamespace != "" {
		namespaces = []string{w.options.externalNamespace}
	}
	for _, namespace := range namespaces {
		if object, err := kube.Find[externaldnsv1.DNSEndpoint](ctx, w.client, namespace, name); object != nil || err != nil {
			return object, err
		}
	}
	return &externaldnsv1.DNSEndpoint{ObjectMeta: metav1.ObjectMeta{Namespace: namespaces[0], Name: name}}, nil
}
