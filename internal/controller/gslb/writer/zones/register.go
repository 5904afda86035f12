package zones

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/engine"
	"berth.dev/berth/internal/controller/gslb/siteconfig"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
)

func (w *Writer) syncRegistration(ctx context.Context, pass *reconcile.Pass, zone *k8gbv1.ZoneDelegation, result *engine.ZoneResult) error {
	// The condition Withdrawn goes first, so that it is never there while the parent lists this site.
	if err := kube.UpdateStatus(ctx, w.Client, zone, func() { clearWithdrawal(zone) }); err != nil {
		return err
	}
	if err := kube.Patch(ctx, w.Client, zone, func() { controllerutil.AddFinalizer(zone, source.ZoneFinalizer) }); err != nil {
		return kube.StaleIfGone(err)
	}

	err := checkRegistration(w.Config, result)
	if err == nil {
		err = w.retryLater("RegistrationFailed", w.register(ctx, result))
	}
	if reconcile.IsFailure(err) {
		return err
	}

	outcome := registrationOutcome(w.Config, result)
	if err != nil {
		outcome = reconcile.OutcomeOf(err)
	}
	pass.RequeueAfter(resyncPeriod)
	return errors.Join(err, w.saveStatus(ctx, zone, result, outcome))
}

// checkRegistration returns a wait or a stall if this site must not be added to the parent.
func checkRegistration(config *siteconfig.Config, result *engine.ZoneResult) error {
	if result.DuplicateOf != "" {
		return reconcile.Stalled("ZoneRepeated", "the ZoneDelegation %s already has this zone: delete one of the two", result.DuplicateOf)
	}
	if err := result.Zone.Check(config.GeoTag); err != nil {
		return reconcile.Stalled("NameTooLong", "%v", err)
	}
	if config.WritesParent() && !isReachable(config, result.Addresses) {
		return reconcile.Waiting("NoAddress", "this site's DNS server has no address that others can reach: give it with --dns-address")
	}
	return nil
}

// isReachable keeps the default listening address, which is on loopback, out of a parent zone that is not.
func isReachable(config *siteconfig.Config, addresses []netip.Addr) bool {
	if len(addresses) == 0 {
		return false
	}
	wereConfigured := len(config.NameServerAddresses) > 0
	if wereConfigured || !slices.ContainsFunc(addresses, netip.Addr.IsLoopback) {
		return true
	}
	return slices.ContainsFunc(config.Edge, func(server string) bool {
		host, _, _ := net.SplitHostPort(server)
		address, _ := netip.ParseAddr(host)
		return address.IsLoopback()
	})
}

// register adds this site to the parent, by each way that is configured.
func (w *Writer) register(ctx context.Context, result *engine.ZoneResult) error {
	if err := w.checkRestoreHold(ctx); err != nil {
		return err
	}
	if w.Config.ExternalDNS {
		if err := w.writeExternalDNS(ctx, result, result.Addresses); err != nil {
			return err
		}
	}
	if w.Config.Updater != nil {
		return w.Config.Updater.Register(ctx, result.Zone, w.Config.GeoTag, result.Addresses)
	}
	return nil
}

// registrationOutcome says where a zone stands after register has succeeded.
func registrationOutcome(config *siteconfig.Config, result *engine.ZoneResult) status.Outcome {
	parent := result.Zone.Parent
	own := result.Zone.NameServer(config.GeoTag)
	switch {
	case result.ParentError != "":
		return status.Waiting("ParentUnreachable", "%s; the last known peers stay in use", result.ParentError)
	case config.Updater != nil || isListed(config, result):
		return status.Ready("Delegated", "%s delegates it to %s", parent, own)
	case len(config.Edge) == 0:
		return status.Ready("Served", "this site answers for it, as %s", own)
	case config.ExternalDNS:
		return status.Waiting("NotDelegated", "external-dns has yet to add the name server %s to %s", own, parent)
	default:
		return status.Waiting("NotDelegated",
			"%s does not list the name server %s: add it there, or let berth do so with --rfc2136-server", parent, own)
	}
}

// isListed reports whether the parent had this site's name server when it was last read.
func isListed(config *siteconfig.Config, result *engine.ZoneResult) bool {
	return slices.Contains(result.Delegation.NameServers, result.Zone.NameServer(config.GeoTag))
}
