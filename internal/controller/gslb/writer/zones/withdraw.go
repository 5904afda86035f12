package zones

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"berth.dev/berth/api"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/engine"
	"berth.dev/berth/internal/controller/gslb/siteconfig"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
)

const reasonWithdrawalFailed = "WithdrawalFailed"

// syncWithdrawal keeps this site out of the parent, and says in the status when resolvers will have forgotten it.
func (w *Writer) syncWithdrawal(ctx context.Context, pass *reconcile.Pass, zone *k8gbv1.ZoneDelegation, result *engine.ZoneResult) error {
	err := w.retryLater(reasonWithdrawalFailed, w.withdraw(ctx, result))
	if kube.IsStale(err) {
		return err
	}
	if err != nil {
		statusErr := kube.UpdateStatus(ctx, w.Client, zone, func() { setNotWithdrawn(zone, reconcile.OutcomeOf(err)) })
		return errors.Join(err, statusErr)
	}

	now := pass.Now()
	var expiry time.Time
	err = kube.UpdateStatus(ctx, w.Client, zone, func() {
		setWithdrawn(zone, w.Config, result, now)
		// The server's answer lacks the condition if the CRD is another installer's, and prunes it.
		expiry = cacheExpiry(zone, w.Config)
	})
	if err != nil {
		return err
	}
	if expiry.After(now) {
		pass.RequeueAfter(expiry.Sub(now))
	} else {
		pass.RequeueAfter(resyncPeriod)
	}
	return nil
}

// withdraw returns nil once the parent does not list this site.
func (w *Writer) withdraw(ctx context.Context, result *engine.ZoneResult) error {
	wasWithdrawn := meta.IsStatusConditionTrue(result.Object.Status.Conditions, k8gbv1.ConditionWithdrawn)
	if wasWithdrawn && !isListed(w.Config, result) {
		return nil
	}
	unregisterErr := w.unregister(ctx, result)
	return checkWithdrawal(w.Config, result, unregisterErr)
}

// checkWithdrawal takes the error of unregister, and returns nil if this site is known to be out of the parent.
func checkWithdrawal(config *siteconfig.Config, result *engine.ZoneResult, unregisterErr error) error {
	parent := result.Zone.Parent
	own := result.Zone.NameServer(config.GeoTag)
	listed := isListed(config, result)
	switch {
	case config.Updater != nil && !config.ExternalDNS && !listed && result.ParentError == "":
		// The update may have failed, but a key that the parent refuses has never added this site either.
		return nil
	case unregisterErr != nil:
		return unregisterErr
	case config.Updater != nil:
		return nil
	case len(config.Edge) == 0:
		return reconcile.Waiting(k8gbv1.ReasonParentUnknown, "berth has no --dns-edge to ask: see yourself that %s does not list %s", parent, own)
	case result.ParentError != "":
		return errors.New(result.ParentError)
	case listed && config.ExternalDNS:
		return reconcile.Waiting("StillDelegated", "external-dns has yet to remove the name server %s from %s", own, parent)
	case listed:
		return reconcile.Waiting("StillDelegated",
			"%s lists the name server %s, and berth may not edit it: remove that NS record and its addresses there", parent, own)
	default:
		return nil
	}
}

// unregister removes this site from the parent, by each way that is configured.
func (w *Writer) unregister(ctx context.Context, result *engine.ZoneResult) error {
	wasNeverRegistered := result.DuplicateOf != "" || result.Zone.Check(w.Config.GeoTag) != nil
	if wasNeverRegistered || isStillWanted(result.Zone.Name, w.Zones()) {
		return nil
	}
	if err := w.checkRestoreHold(ctx); err != nil {
		return err
	}
	if w.Config.ExternalDNS {
		if result.ParentError != "" {
			// The other sites are unknown. Taking this one for the last would remove their delegation too.
			return errors.New(result.ParentError)
		}
		if err := w.writeExternalDNS(ctx, result, nil); err != nil {
			return err
		}
	}
	if w.Config.Updater != nil {
		return w.Config.Updater.Withdraw(ctx, result.Zone, w.Config.GeoTag)
	}
	return nil
}

// isStillWanted reports whether some ZoneDelegation of a zone goes on serving it.
func isStillWanted(zoneName string, all map[string]*engine.ZoneResult) bool {
	for _, other := range all {
		if other.Zone.Name == zoneName && other.Object.DeletionTimestamp == nil && !source.IsWithdrawing(other.Object) {
			return true
		}
	}
	return false
}

func setNotWithdrawn(zone *k8gbv1.ZoneDelegation, outcome status.Outcome) {
	conditions := source.ZoneConditions(zone)
	conditions.Set(k8gbv1.ConditionWithdrawn, false, outcome.Reason, outcome.Message)
	conditions.Record(outcome)
}

func setWithdrawn(zone *k8gbv1.ZoneDelegation, config *siteconfig.Config, result *engine.ZoneResult, now time.Time) {
	parent := result.Zone.Parent
	own := result.Zone.NameServer(config.GeoTag)
	conditions := source.ZoneConditions(zone)
	conditions.Set(k8gbv1.ConditionWithdrawn, true, "NotListed", parent+" does not list "+own)
	if expiry := cacheExpiry(zone, config); expiry.After(now) {
		until := expiry.UTC().Format(time.RFC3339)
		conditions.Record(status.Waiting("Withdrawing", "%s no longer lists %s, which resolvers may remember until %s", parent, own, until))
	} else {
		conditions.Record(status.Waiting(k8gbv1.ReasonWithdrawn, "%s does not list %s; berth withdraw --undo brings it back", parent, own))
	}
}

// cacheExpiry returns when resolvers will have forgotten the NS record of a site whose zone has the condition Withdrawn.
func cacheExpiry(zone *k8gbv1.ZoneDelegation, config *siteconfig.Config) time.Time {
	since := meta.FindStatusCondition(zone.Status.Conditions, k8gbv1.ConditionWithdrawn).LastTransitionTime
	// The stored time is cut to whole seconds, so one is added.
	return since.Add(time.Duration(config.NameServerTTL+1) * time.Second)
}

func clearWithdrawal(zone *k8gbv1.ZoneDelegation) {
	if meta.RemoveStatusCondition(&zone.Status.Conditions, k8gbv1.ConditionWithdrawn) {
		source.ZoneConditions(zone).Remove(api.ConditionReady)
	}
}
