// Package zones keeps the parent zone in step with each ZoneDelegation. It adds this site's name server there,
// by RFC 2136 or through external-dns, and removes it when the site withdraws or the ZoneDelegation is deleted.
package zones

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/engine"
	"berth.dev/berth/internal/controller/gslb/ownership"
	"berth.dev/berth/internal/controller/gslb/siteconfig"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/restorehold"
	"berth.dev/berth/internal/runtime/status"
)

// resyncPeriod is how often the parent is checked, so that records which something else has removed come back.
const resyncPeriod = time.Minute

// Writer writes ZoneDelegations and the parent zone.
type Writer struct {
	Client client.Client
	// APIReader reads past the cache.
	APIReader client.Reader
	Config    *siteconfig.Config
	Objects   source.Objects
	// Zones returns the engine's results for all ZoneDelegations, by their names.
	Zones func() map[string]*engine.ZoneResult
}

// Sync stores the engine's result for one ZoneDelegation.
func (w *Writer) Sync(ctx context.Context, pass *reconcile.Pass, name string) error {
	result := w.Zones()[name]
	if result == nil || result.Initializing {
		return nil
	}
	zone := result.Object.DeepCopy()
	switch {
	case zone.DeletionTimestamp != nil:
		return w.finalize(ctx, zone, result)
	case source.IsWithdrawing(zone):
		return w.syncWithdrawal(ctx, pass, zone, result)
	default:
		return w.syncRegistration(ctx, pass, zone, result)
	}
}

func (w *Writer) finalize(ctx context.Context, zone *k8gbv1.ZoneDelegation, result *engine.ZoneResult) error {
	if zone.Spec.DoFinalize || source.IsWithdrawing(zone) {
		err := w.retryLater(reasonWithdrawalFailed, w.unregister(ctx, result))
		if kube.IsStale(err) {
			return err
		}
		if err != nil {
			outcome := reconcile.OutcomeOf(err)
			outcome.Message += "; to delete it anyway, set doFinalize to false, and remove any annotation " + k8gbv1.WithdrawAnnotation
			return errors.Join(err, w.saveStatus(ctx, zone, result, outcome))
		}
	}
	err := kube.Patch(ctx, w.Client, zone, func() { controllerutil.RemoveFinalizer(zone, source.ZoneFinalizer) })
	return client.IgnoreNotFound(err)
}

// retryLater makes any error but a conflict a wait with the parent's retry period. A failure gets the given reason.
// The parent is outside berth, so its failures go into the status and not into the log.
func (w *Writer) retryLater(reason string, err error) error {
	if err == nil || kube.IsStale(err) {
		return err
	}
	waiting, isWaiting := errors.AsType[reconcile.WaitingError](err)
	if !isWaiting {
		waiting = reconcile.Waiting(reason, "%v", err)
	}
	return waiting.After(min(w.Config.ParentRetryPeriod, resyncPeriod))
}

// checkRestoreHold comes before every write that reaches the parent zone. A restored hub may be a drill at
// another address, or from before a withdrawal. It asks no cache, since that may not know of the restore yet.
func (w *Writer) checkRestoreHold(ctx context.Context) error {
	if !w.Config.WritesParent() {
		return nil
	}
	restore, err := restorehold.Find(ctx, w.APIReader)
	if err != nil {
		return fmt.Errorf("see whether the hub was restored from a snapshot: %w", err)
	}
	if restore.HoldsAll() {
		return reconcile.ErrorFor(status.Restored)
	}
	return nil
}

func (w *Writer) saveStatus(ctx context.Context, zone *k8gbv1.ZoneDelegation, result *engine.ZoneResult, outcome status.Outcome) error {
	return kube.UpdateStatus(ctx, w.Client, zone, func() {
		if ownership.AwaitsCheck(zone) {
			zone.Status.KeptRecords = ownership.RecordsToKeep(w.Objects, zone)
		}
		zone.Status.NamespacesChecked = true
		zone.Status.DNSServers = dnsServers(result, w.Config.GeoTag)
		zone.Status.Signing = result.Signing.DeepCopy()
		conditions := source.ZoneConditions(zone)
		conditions.Record(outcome)
		conditions.SetUnsupported(status.Ignored{
			Fields: w.Config.InfobloxVariables,
			Why:    "berth has no Infoblox client; use RFC 2136 or external-dns",
		})
	})
}

// dnsServers lists the name servers in the parent, and this site's with the addresses that it should have there.
func dnsServers(result *engine.ZoneResult, geoTag string) []k8gbv1.DNSServer {
	addresses := map[string][]netip.Addr{}
	maps.Copy(addresses, result.Delegation.Addresses)
	addresses[result.Zone.NameServer(geoTag)] = result.Addresses
	var servers []k8gbv1.DNSServer
	for _, name := range slices.Sorted(maps.Keys(addresses)) {
		for _, address := range addresses[name] {
			servers = append(servers, k8gbv1.DNSServer{Name: name, Address: address.String()})
		}
	}
	return servers
}
