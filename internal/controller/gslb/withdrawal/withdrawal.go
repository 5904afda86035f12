// Package withdrawal is what berth withdraw and berth uninstall call to take a site out of its parent zones.
// It sets an annotation on each ZoneDelegation and reads the conditions. The running writer does the
// work, because only that has the key for the parent zone.
package withdrawal

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/kube"
)

// The values of the annotation say who has asked. A person's request outranks that of an uninstall.
const (
	ByPerson    = "true"
	ByUninstall = "uninstall"
)

// Request asks for this site to be taken out of every parent zone.
func Request(ctx context.Context, c client.Client, by string) error {
	zones, err := listZones(ctx, c)
	if err != nil {
		return err
	}
	for _, zone := range zones {
		if source.IsWithdrawing(zone) && by != ByPerson {
			continue
		}
		if err := kube.Annotate(ctx, c, zone, k8gbv1.WithdrawAnnotation, by); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// Cancel undoes Request, and returns for how many zones. An uninstall cancels only its own requests.
func Cancel(ctx context.Context, c client.Client, by string) (int, error) {
	zones, err := listZones(ctx, c)
	if err != nil {
		return 0, err
	}
	count := 0
	for _, zone := range zones {
		mayCancel := by == ByPerson || zone.Annotations[k8gbv1.WithdrawAnnotation] == by
		if !source.IsWithdrawing(zone) || !mayCancel {
			continue
		}
		if err := kube.Annotate(ctx, c, zone, k8gbv1.WithdrawAnnotation, ""); client.IgnoreNotFound(err) != nil {
			return count, err
		}
		count++
	}
	return count, nil
}

// Progress is how far the withdrawal from one zone has come.
type Progress struct {
	Zone string
	// Done says that nothing is left to wait for.
	Done bool
	// Unchecked says that berth cannot read the parent, so a person has to.
	Unchecked bool
	Message   string
}

// List returns the progress of each zone, but for those that no controller has ever taken up.
func List(ctx context.Context, reader client.Reader) ([]Progress, error) {
	zones, err := listZones(ctx, reader)
	if err != nil {
		return nil, err
	}
	var all []Progress
	for _, zone := range zones {
		if controllerutil.ContainsFinalizer(zone, source.ZoneFinalizer) {
			all = append(all, progressOf(zone))
		}
	}
	return all, nil
}

func progressOf(zone *k8gbv1.ZoneDelegation) Progress {
	conditions := source.ZoneConditions(zone)
	outcome := conditions.Outcome()
	parent := zone.Spec.ParentZone
	progress := Progress{Zone: string(zone.Spec.LoadBalancedZone), Message: outcome.Message}
	switch {
	case outcome.Reason == k8gbv1.ReasonParentUnknown:
		progress.Done = true
		progress.Unchecked = true
		progress.Message = fmt.Sprintf("berth knows no server of %s: if that lists this site, remove its NS record and addresses there", parent)
	case outcome.Reason == k8gbv1.ReasonWithdrawn:
		progress.Done = true
	case conditions.Current(k8gbv1.ConditionWithdrawn) == nil && zone.DeletionTimestamp == nil:
		progress.Message = fmt.Sprintf("no gslb controller has taken this site out of %s", parent)
	}
	return progress
}

// listZones finds none in a cluster that lacks the CRD.
func listZones(ctx context.Context, reader client.Reader) ([]*k8gbv1.ZoneDelegation, error) {
	var zones k8gbv1.ZoneDelegationList
	if err := reader.List(ctx, &zones); err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	return kube.Pointers(zones.Items), nil
}
