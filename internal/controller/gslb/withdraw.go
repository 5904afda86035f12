package gslb

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"berth.dev/berth/api"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/engine"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

const reasonWithdrawalFailed = "WithdrawalFailed"

func isWithdrawing(zone *k8gbv1.ZoneDelegation) bool {
	return zone.Annotations[k8gbv1.WithdrawAnnotation] != ""
}

func endWithdrawal(zone *k8gbv1.ZoneDelegation) {
	if meta.RemoveStatusCondition(&zone.Status.Conditions, k8gbv1.ConditionWithdrawn) {
		zoneConditions(zone).Remove(api.ConditionReady)
	}
}

// stayOut keeps this site out of the parent, and says when resolvers will have forgotten it.
func (w *writer) stayOut(ctx context.Context, zone *k8gbv1.ZoneDelegation, result *engine.ZoneResult) (again time.Duration, _ error) {
	own, conditions := result.Zone.NameServer(w.options.GeoTag), zoneConditions(zone)
	obstacle, err := w.getOut(ctx, result)
	if kube.IsStale(err) {
		return 0, err
	} else if err != nil {
		obstacle = parentNotWritten(reasonWithdrawalFailed, err)
	}
	err = kube.UpdateStatus(ctx, w.client, zone, func() {
		again = zoneRecheck
		if obstacle.Reason != "" {
			again = w.options.zoneRetry
			conditions.Set(k8gbv1.ConditionWithdrawn, false, obstacle.Reason, obstacle.Message)
			conditions.Record(obstacle)
			return
		}
		conditions.Set(k8gbv1.ConditionWithdrawn, true, "NotListed", result.Zone.Parent+" does not list "+own)
		// The stored time is cut to whole seconds.
		forgotten := conditions.Current(k8gbv1.ConditionWithdrawn).LastTransitionTime.Add(time.Duration(w.options.NameServerTTL+1) * time.Second)
		if left := time.Until(forgotten); left > 0 {
			again = left
			conditions.Record(status.Waiting("Withdrawing", "%s no longer lists %s, which resolvers may remember until %s", result.Zone.Parent, own, forgotten.UTC().Format(time.RFC3339)))
		} else {
			conditions.Record(status.Waiting(k8gbv1.ReasonWithdrawn, "%s does not list %s; berth withdraw --undo brings it back", result.Zone.Parent, own))
		}
	})
	return again, err
}

// getOut returns what is in the way, if anything.
func (w *writer) getOut(ctx context.Context, result *engine.ZoneResult) (none status.Outcome, _ error) {
	o, own := w.options, result.Zone.NameServer(w.options.GeoTag)
	isListed := slices.Contains(result.Delegation.NameServers, own)
	if meta.IsStatusConditionTrue(result.Object.Status.Conditions, k8gbv1.ConditionWithdrawn) && !isListed {
		return none, nil
	}
	switch err := w.withdraw(ctx, result); {
	case o.updater != nil && !isListed && result.ParentError == "" && !o.externalDNS:
		// A key that the parent refuses has never got this site in.
		return none, nil
	case err != nil || o.updater != nil:
		return none, err
	case len(o.Edge) == 0:
		return status.Waiting(k8gbv1.ReasonParentUnknown, "berth has no --dns-edge to ask: see yourself that %s does not list %s", result.Zone.Parent, own), nil
	case result.ParentError != "":
		return none, errors.New(result.ParentError)
	case isListed && o.externalDNS:
		return status.Waiting("StillDelegated", "external-dns has yet to remove the name server %s from %s", own, result.Zone.Parent), nil
	case isListed:
		return status.Waiting("StillDelegated", "%s lists the name server %s, and berth may not edit it: remove that NS record and its addresses there", result.Zone.Parent, own), nil
	}
	return none, nil
}

func (w *writer) withdraw(ctx context.Context, result *engine.ZoneResult) error {
	o := w.options
	// A second ZoneDelegation of the zone goes on serving it.
	isRepeated := slices.ContainsFunc(slices.Collect(maps.Values(w.engine.Zones())), func(other *engine.ZoneResult) bool {
		return other.Zone.Name == result.Zone.Name && other.Object.DeletionTimestamp == nil && !isWithdrawing(other.Object)
	})
	if isRepeated || result.DuplicateOf != "" || result.Zone.Check(o.GeoTag) != nil {
		return nil
	}
	if err := w.checkMayWriteParent(ctx); err != nil {
		return err
	}
	if o.externalDNS {
		if result.ParentError != "" {
			// Taking this site for the last would remove the others' delegation.
			return errors.New(result.ParentError)
		}
		if err := w.writeDelegation(ctx, result, nil); err != nil {
			return err
		}
	}
	if o.updater != nil {
		return o.updater.Withdraw(ctx, result.Zone, o.GeoTag)
	}
	return nil
}
