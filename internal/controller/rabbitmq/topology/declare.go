package topology

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/management"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// declaring is the part of a pass that declares the objects of one kind.
type declaring struct {
	*pass

	inventory func() (management.Inventory, error)
	twins     twins
	homes     map[string]string
	// compare is set if the broker's list is at hand anyway.
	compare bool
}

func (p *pass) declareAll(ctx context.Context, k *kind) {
	d := &declaring{pass: p, twins: p.twinsAmong(k), compare: p.survey || k.fromSecret}
	if k.name == "User" {
		d.homes = p.homes()
	}
	// Of the objects that name one thing, the oldest goes first, and the others see what it did.
	var first, later []*item
	named := map[string]bool{}
	for _, it := range p.items[k] {
		switch path := it.path(); {
		case it.isDeleting() || !d.isDue(it):
		case named[path]:
			later = append(later, it)
		default:
			first, named[path] = append(first, it), true
		}
	}
	if k.name == "Queue" {
		p.each(first, func(it *item) error { return d.giveHeadStart(ctx, it) })
	}
	for _, items := range [][]*item{first, later} {
		d.inventory = p.inventory(ctx, k)
		p.each(items, func(it *item) error { return d.keep(ctx, it) })
	}
}

func (d *declaring) isDue(it *item) bool {
	state := outcomeOf(it.Object).State
	return d.compare || state == status.StatePending || (state != status.StateReady && d.progress.Load()) ||
		(it.wanted != nil && state == status.StateReady && it.path() != statusOf(it.Object).Declared.Path)
}

func (d *declaring) keep(ctx context.Context, it *item) error {
	switch {
	case d.lost.Load() || it.obstacle == status.Unseen:
		return nil
	case it.wanted == nil:
		return d.record(ctx, it, it.obstacle)
	}
	if err := d.hold(ctx, it); apierrors.IsNotFound(err) {
		return d.takeBack(ctx, it)
	} else if err != nil {
		return err
	}
	outcome, err := d.declare(ctx, it)
	if err == nil && outcome.State == status.StateReady {
		err = d.dropFormer(ctx, it)
	}
	if err == nil && outcome.State == status.StateReady && it.kind.name == "User" {
		outcome, err = d.publish(ctx, it.user, d.homes[it.user.username])
	}
	if err != nil {
		outcome, err = d.classify(ctx, it, err)
		if outcome.Reason == "" {
			return err
		}
	}
	return errors.Join(err, d.record(ctx, it, outcome))
}

// hold comes before anything is made on the broker, but for a head start.
func (p *pass) hold(ctx context.Context, it *item) error {
	owner := it.user
	if it.kind.name == "User" || (owner != nil && owner.object.DeletionTimestamp != nil) {
		owner = nil
	}
	if owner == nil && it.isHeld() {
		return nil
	}
	return p.patch(ctx, it, func(object Object) {
		controllerutil.AddFinalizer(object, it.kind.finalizer())
		if owner != nil {
			// This fails only for an owner of another namespace or an unknown kind.
			_ = controllerutil.SetOwnerReference(owner.object, object, kube.Scheme)
		}
	})
}

func (d *declaring) declare(ctx context.Context, it *item) (status.Outcome, error) {
	if it.made {
		return declared, nil
	}
	elder, err := d.twins.elderOf(ctx, it)
	if err != nil {
		return status.Outcome{}, err
	}
	if d.compare || elder != nil {
		inventory, err := d.inventory()
		// Declaring these again does no harm, and must not depend on a list that one odd binding can break.
		if err != nil && (!it.kind.fixed || !management.HasStatus(err, http.StatusInternalServerError)) {
			return status.Outcome{}, err
		}
		switch found := inventory[it.path()]; {
		case found == nil && d.hasEnded(it):
			return status.Ready("Ended", "it has moved its messages and ended"), nil
		case found == nil:
		case it.wanted.Differs(found) == "":
			return declared, nil
		case elder != nil:
			return status.Waiting("Conflict", "%s %s already declares it otherwise (%s): make the two agree, or delete one",
				it.kind.name, humanize.Name(elder.GetNamespace(), elder.GetName()), it.wanted.Differs(found)), nil
		}
	}
	if err := it.wanted.Declare(ctx, d.api); err != nil {
		return status.Outcome{}, err
	}
	d.progress.Store(true)
	return declared, nil
}

// hasEnded knows a shovel that deletes itself. Repairing that would move messages that were meant to stay.
func (p *pass) hasEnded(it *item) bool {
	shovel, isShovel := it.Object.(*rabbitmqv1.Shovel)
	last := lastDeclared(it.Object)
	return isShovel && endOf(shovel.Spec) != "" && (last == p.declaration(it) || last == rabbitmqv1.Declared{Generation: it.GetGeneration()})
}

// dropFormer removes what the object stood for before its username changed.
func (d *declaring) dropFormer(ctx context.Context, it *item) error {
	former := statusOf(it.Object).Declared
	if former.Broker != d.id || former.Path == it.path() || it.kind.fixed || d.isOwn(former.Path) {
		return nil
	}
	if twins, err := d.twins.of(ctx, it, former.Path); err != nil || len(twins) > 0 {
		return err
	}
	return d.api.Delete(ctx, former.Path)
}

// classify turns an error into an outcome, or into none if the pass is just to be repeated.
func (p *pass) classify(ctx context.Context, it *item, err error) (status.Outcome, error) {
	refusal, isRefusal := errors.AsType[*management.Refusal](err)
	mismatch, isMismatch := errors.AsType[management.Mismatch](err)
	switch {
	case kube.IsStale(err) || ctx.Err() != nil:
		return status.Outcome{}, err
	case errors.Is(err, management.ErrUnreachable):
		p.lost.Store(true)
		return status.Waiting(reasonUnreachable, "%v", err), nil
	case isMismatch:
		return status.Waiting("Mismatch", "it exists with other settings, which the broker cannot change, and is left alone: %s. Declare it as it is, or delete it on the broker", mismatch), nil
	case !isRefusal:
		return status.Retrying(err), err
	}
	if it.wanted != nil && !it.isDeleting() {
		for _, need := range it.wanted.Needs() {
			if p.api.Lacks(ctx, need.Path) {
				return status.Waiting(need.Kind+"Missing", "the broker has no %s %q: declare it", strings.ToLower(need.Kind), need.Name), nil
			}
		}
	}
	switch {
	case refusal.Status == http.StatusUnauthorized || refusal.Status == http.StatusForbidden:
		return status.Waiting("AccessRefused", "the user of %s may not do this (%s): it needs the tag administrator, and permissions in the virtual host", p.reference, refusal.Reason), nil
	case it.kind.fromSecret && strings.Contains(refusal.Reason, "component") && strings.Contains(refusal.Reason, "not found"):
		return status.Waiting("PluginMissing", "the broker lacks the plugin rabbitmq_%s: add it to additionalPlugins", strings.ToLower(it.kind.name)), nil
	case refusal.Status == http.StatusBadRequest:
		return status.Stalled("Refused", "the broker refuses it: %s", refusal.Reason), nil
	}
	return status.Retrying(err), fmt.Errorf("%s %s: %w", it.kind.name, humanize.Name(it.GetNamespace(), it.GetName()), err)
}
