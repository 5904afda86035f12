package topology

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/management"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// countingTime is how old a broker's counts can be: two of its five-second periods, and a margin.
const countingTime = 12 * time.Second

var counting = status.Waiting("Counting", "the broker's counts of its messages and consumers are not yet newer than the deletion")

func isRetained(object Object) bool {
	switch o := object.(type) {
	case *rabbitmqv1.Vhost:
		return o.Spec.DeletionPolicy == rabbitmqv1.Retain
	case *rabbitmqv1.Queue:
		return o.Spec.DeletionPolicy == rabbitmqv1.Retain
	case *rabbitmqv1.Federation:
		return o.Spec.DeletionPolicy == rabbitmqv1.Retain
	case *rabbitmqv1.Shovel:
		return o.Spec.DeletionPolicy == rabbitmqv1.Retain
	}
	return false
}

func (it *item) isHeld() bool {
	return controllerutil.ContainsFinalizer(it.Object, it.kind.finalizer())
}

// isOwn knows what berth's own access to the broker rests on.
func (p *pass) isOwn(path string) bool {
	return path == management.Path("users", p.api.Username) ||
		(strings.HasPrefix(path, "permissions/") && strings.HasSuffix(path, "/"+management.Escape(p.api.Username)))
}

func (p *pass) removeAll(ctx context.Context, k *kind) {
	leaving := slices.DeleteFunc(slices.Clone(p.items[k]), func(it *item) bool { return !it.isDeleting() || !it.isHeld() })
	if len(leaving) == 0 {
		return
	}
	inventory, twins := p.inventory(ctx, k), p.twinsAmong(k)
	p.each(leaving, func(it *item) error {
		if isRetained(it.Object) {
			return p.release(ctx, it)
		}
		if p.lost.Load() || it.obstacle.State == status.StatePending {
			return nil
		}
		others, err := twins.of(ctx, it, it.path())
		if err != nil {
			return err
		}
		if unplaced, err := twins.anyUnplaced(ctx, it); unplaced || err != nil {
			p.soon.Store(true)
			return err
		}
		if i := slices.IndexFunc(others, func(o Object) bool { return o.GetDeletionTimestamp() == nil || isRetained(o) }); i >= 0 {
			return p.leave(ctx, it, fmt.Sprintf("%s %s names it too", k.name, humanize.Name(others[i].GetNamespace(), others[i].GetName())))
		}
		found, err := p.lookUp(ctx, it, inventory)
		var obstacle status.Outcome
		if err == nil {
			obstacle, err = p.remove(ctx, it, found, others)
		}
		if err != nil {
			obstacle, err = p.classify(ctx, it, err)
		}
		if obstacle.Reason == "" {
			return err
		}
		return p.await(ctx, it, obstacle)
	})
	// A deletion takes bindings and permissions with it, and may leave a twin in charge.
	p.survey = p.survey || slices.ContainsFunc(leaving, func(it *item) bool { return !it.isHeld() })
}

// lookUp asks only for a binding's neighbours, since one odd binding anywhere can break the broker's whole list.
func (p *pass) lookUp(ctx context.Context, it *item, inventory func() (management.Inventory, error)) (management.Inventory, error) {
	if binding, isBinding := it.wanted.(management.Binding); isBinding {
		return binding.Neighbours(ctx, p.api)
	}
	return inventory()
}

// remove deletes only what the object stood for, and then lets the object go.
func (p *pass) remove(ctx context.Context, it *item, inventory management.Inventory, twins []Object) (obstacle status.Outcome, err error) {
	path, last := it.path(), statusOf(it.Object).Declared
	found, wasOurs := inventory[path], last.Broker == p.id && last.Path == path
	if found == nil {
		return obstacle, p.release(ctx, it)
	}
	isAsDeclared := it.wanted != nil && it.wanted.Differs(found) == ""
	if exchange, isExchange := found.(management.Exchange); p.isOwn(path) || (isExchange && exchange.IsBuiltIn()) {
		return obstacle, p.leave(ctx, it, "the broker or berth needs it")
	}
	if !isAsDeclared && (!wasOurs || it.kind.name == "Queue") {
		return obstacle, p.leave(ctx, it, "it is not as this object declared it")
	}
	switch found := found.(type) {
	case management.Queue:
		path, obstacle, err = p.checkQueue(ctx, it, found, twins)
	case management.Vhost:
		var others []string
		others, obstacle, err = p.checkVhost(ctx, found)
		if len(others) > 0 {
			return obstacle, p.leave(ctx, it, "it would take these queues with it: "+humanize.List(others))
		}
	case management.Binding:
		path = found.Location()
	}
	if err != nil || obstacle.Reason != "" {
		return obstacle, err
	}
	if err := p.api.Delete(ctx, path); err != nil {
		return obstacle, err
	}
	return obstacle, p.release(ctx, it)
}

// checkQueue heeds the conditions of every object that is being deleted with this one.
func (p *pass) checkQueue(ctx context.Context, it *item, queue management.Queue, twins []Object) (path string, obstacle status.Outcome, _ error) {
	var ifEmpty, ifUnused bool
	for _, object := range append(twins, it.Object) {
		spec := object.(*rabbitmqv1.Queue).Spec
		ifEmpty, ifUnused = ifEmpty || spec.DeleteIfEmpty, ifUnused || spec.DeleteIfUnused
	}
	path = queue.Path()
	if !ifEmpty && !ifUnused {
		return path, obstacle, nil
	}
	usage, err := queue.Usage(ctx, p.api)
	switch {
	case err != nil:
	case time.Since(it.GetDeletionTimestamp().Time) < countingTime:
		obstacle = counting
	case usage.Messages == nil || usage.Consumers == nil:
		obstacle = status.Waiting("NotCounted", "the broker has no counts of its messages and consumers")
	case ifEmpty && *usage.Messages > 0:
		obstacle = status.Waiting("NotEmpty", "it has messages, and deleteIfEmpty is set")
	case ifUnused && *usage.Consumers > 0:
		obstacle = status.Waiting("InUse", "it has consumers, and deleteIfUnused is set")
	case queue.Type == "classic":
		// Only these can check as they are deleted.
		path += "?" + url.Values{"if-empty": {strconv.FormatBool(ifEmpty)}, "if-unused": {strconv.FormatBool(ifUnused)}}.Encode()
	}
	return path, obstacle, err
}

// checkVhost waits for the Queue objects in a virtual host, and then returns the queues that it still has: retained, protected or never declared.
func (p *pass) checkVhost(ctx context.Context, vhost management.Vhost) (others []string, obstacle status.Outcome, _ error) {
	queues, err := kindNamed("Queue").list(ctx, p.client, client.UnsafeDisableDeepCopy)
	queues = slices.DeleteFunc(queues, func(o Object) bool { return referenceOf(o) == p.reference || statusOf(o).Declared.Broker != p.id })
	for _, it := range p.items[kindNamed("Queue")] {
		if it.isHeld() {
			queues = append(queues, it.Object)
		}
	}
	var names []string
	for _, queue := range queues {
		if string(queue.(*rabbitmqv1.Queue).Spec.Vhost) == vhost.Name {
			names = append(names, humanize.Name(queue.GetNamespace(), queue.GetName()))
		}
	}
	slices.Sort(names)
	if len(names) > 0 {
		return nil, status.Waiting("HasQueues", "deleting it would delete the queues of %s: delete those objects first", humanize.List(names)), err
	} else if err == nil {
		others, err = vhost.QueueNames(ctx, p.api)
	}
	return others, obstacle, err
}

// await reports what a deletion waits for. A namespace that is being deleted waits for nothing that might last.
func (p *pass) await(ctx context.Context, it *item, obstacle status.Outcome) error {
	if !it.isHeld() {
		return nil
	}
	p.soon.Store(true)
	namespace, err := kube.Find[corev1.Namespace](ctx, p.live, "", it.GetNamespace())
	if err != nil {
		return err
	}
	mayPass := obstacle == counting || (obstacle.Reason == "HasQueues" && time.Since(it.GetDeletionTimestamp().Time) < 2*countingTime)
	if (namespace == nil || namespace.DeletionTimestamp != nil) && !mayPass {
		return p.leave(ctx, it, "its namespace is being deleted, and "+obstacle.Message)
	}
	return p.record(ctx, it, status.Waiting(obstacle.Reason, "deletion waits: %s. To leave it on the broker, remove the finalizer", obstacle.Message))
}

// leave lets the object go, and says why the broker was not changed.
func (p *pass) leave(ctx context.Context, it *item, why string) error {
	if !it.isHeld() {
		return nil
	}
	if err := p.release(ctx, it); err != nil || isRetained(it.Object) {
		return err
	}
	if !p.target.gone {
		// Only errors are logged by default, and a namespace that is being deleted takes no events.
		log.FromContext(ctx).Error(errors.New(why), "Deleted nothing on the broker", "kind", it.kind.name, "object", client.ObjectKeyFromObject(it))
	}
	p.recorder.Record(events.Event{Regarding: it.Object, Type: corev1.EventTypeNormal, Reason: "LeftOnBroker", Action: "Delete", Note: "Nothing was deleted on the broker: " + why})
	return nil
}

func (p *pass) release(ctx context.Context, it *item) error {
	return kube.StaleIfGone(p.patch(ctx, it, func(object Object) { controllerutil.RemoveFinalizer(object, it.kind.finalizer()) }))
}
