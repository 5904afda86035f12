package gslb

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/runtime/kube"
)

// Who has asked for a withdrawal. An uninstall lifts only its own.
const (
	WithdrawalByPerson    = "true"
	WithdrawalByUninstall = "uninstall"
)

func zonesOf(ctx context.Context, reader client.Reader) ([]*k8gbv1.ZoneDelegation, error) {
	var zones k8gbv1.ZoneDelegationList
	if err := reader.List(ctx, &zones); err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	return kube.Pointers(zones.Items), nil
}

func markWithdrawal(ctx context.Context, c client.Client, zone *k8gbv1.ZoneDelegation, value string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}}}`, k8gbv1.WithdrawAnnotation, value)
	return client.IgnoreNotFound(c.Patch(ctx, zone, client.RawPatch(types.MergePatchType, patch)))
}

// AskToWithdraw has the running controller take this site out of every parent zone. Only that has the key for it.
func AskToWithdraw(ctx context.Context, c client.Client, by string) error {
	zones, err := zonesOf(ctx, c)
	for _, zone := range zones {
		if err == nil && (!isWithdrawing(zone) || by == WithdrawalByPerson) {
			err = markWithdrawal(ctx, c, zone, fmt.Sprintf("%q", by))
		}
	}
	return err
}

// LiftWithdrawals undoes that, and returns for how many zones.
func LiftWithdrawals(ctx context.Context, c client.Client, by string) (count int, _ error) {
	zones, err := zonesOf(ctx, c)
	for _, zone := range zones {
		if err == nil && isWithdrawing(zone) && (by == WithdrawalByPerson || zone.Annotations[k8gbv1.WithdrawAnnotation] == by) {
			count, err = count+1, markWithdrawal(ctx, c, zone, "null")
		}
	}
	return count, err
}

// Withdrawal is how far one zone is.
type Withdrawal struct {
	Zone string
	// Done says that nothing is left to wait for, and Unchecked that a person has to look at the parent even so.
	Done, Unchecked bool
	Message         string
}

// Withdrawals leaves out a zone that no controller has ever taken up.
func Withdrawals(ctx context.Context, reader client.Reader) (all []Withdrawal, _ error) {
	zones, err := zonesOf(ctx, reader)
	for _, zone := range zones {
		outcome := zoneConditions(zone).Outcome()
		w := Withdrawal{Zone: string(zone.Spec.LoadBalancedZone), Message: outcome.Message}
		switch {
		case !controllerutil.ContainsFinalizer(zone, zoneFinalizer):
			continue
		case outcome.Reason == k8gbv1.ReasonParentUnknown:
			w.Done, w.Unchecked, w.Message = true, true, fmt.Sprintf("berth knows no server of %s: if that lists this site, remove its NS record and addresses there", zone.Spec.ParentZone)
		case outcome.Reason == k8gbv1.ReasonWithdrawn:
			w.Done = true
		case zoneConditions(zone).Current(k8gbv1.ConditionWithdrawn) == nil && zone.DeletionTimestamp == nil:
			w.Message = fmt.Sprintf("no gslb controller has taken this site out of %s", zone.Spec.ParentZone)
		}
		all = append(all, w)
	}
	return all, err
}
