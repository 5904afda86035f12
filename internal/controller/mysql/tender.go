package mysql

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"berth.dev/berth/internal/controller/mysql/failover"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/events"
	"berth.dev/berth/internal/runtime/kube"
)

const (
	// The members are asked this often, and more so while there is no primary.
	watchPeriod, hurryPeriod = time.Second, 200 * time.Millisecond
	// askTimeout only marks a member as unseen. Nothing is done to one for that alone.
	askTimeout     = time.Second
	commandTimeout = 4 * time.Second
	// maxSteps is more than a failover takes.
	maxSteps = 12
)

// tender watches a cluster's members, carries out what is decided for them, and says how the cluster stands.
type tender struct {
	// cached is for the reads of every second. Nothing is done on its word alone.
	cached, live client.Client
	applier      *kube.Applier
	secrets      *kube.Secrets
	lines        *lines
	recorder     *events.Recorder
	// missed has since when each member of a standby has not been heard.
	missed *lru.Cache
}

// tending is one reconcile of one cluster.
type tending struct {
	*tender
	*survey

	line *member.Client
	// confirmed says that the record is known to be the latest.
	confirmed bool
}

// Reconcile implements reconcile.Reconciler.
func (t *tender) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	c, err := findCluster(ctx, t.cached, request.NamespacedName)
	if c.PerconaServerMySQL == nil || (c.DeletionTimestamp != nil && !stopsInOrder(c)) {
		return kube.Result(0, err)
	}
	p := &tending{tender: t, survey: &survey{}}
	p.workload, err = readWorkload(ctx, t.cached, c)
	if err != nil {
		return kube.Result(0, err)
	}
	var plan *failover.Plan
	p.record, err = findRecord(ctx, t.cached, c)
	if p.record.isOf(c) {
		plan, err = p.tend(ctx)
	}
	// The keeper reports a record that is another's, and makes a key that is missing.
	isLeftToKeeper := func(err error) bool { return errors.Is(err, kube.ErrNotOwned) || apierrors.IsNotFound(err) }
	if err != nil && !kube.IsOnly(err, isLeftToKeeper) {
		return kube.Result(watchPeriod, err)
	}
	again := watchPeriod
	if len(p.answers) == 0 {
		again = idlePeriod
	} else if plan != nil && plan.Primary == failover.Nobody && !plan.Decision && !p.record.term.Standby {
		again = hurryPeriod
	}
	if err != nil {
		again = busyPeriod
	}
	return kube.Result(again, p.report(ctx, plan))
}

// tend takes step after step, so that a failover does not wait for the queue between them.
func (p *tending) tend(ctx context.Context) (_ *failover.Plan, err error) {
	p.line, err = p.lines.to(ctx, p.Cluster)
	if err != nil {
		return nil, err
	}
	if err := p.readFollowing(ctx); err != nil {
		return nil, err
	}
	p.send(ctx, nil)
	p.noteSilences()
	var plan failover.Plan
	sent := map[string]bool{}
	for range maxSteps {
		plan = failover.Decide(p.snapshot())
		if plan.Record != nil {
			if err := p.store(ctx, plan); err != nil {
				return nil, err
			}
			continue
		}
		// One that has failed is tried again in the next pass.
		for ordinal, command := range plan.Commands {
			if step := fmt.Sprint(ordinal, command.Verb, command.Epoch); sent[step] {
				delete(plan.Commands, ordinal)
			} else {
				sent[step] = true
			}
		}
		if len(plan.Commands) == 0 {
			break
		}
		if err := p.confirm(ctx); err != nil {
			return nil, err
		}
		log.FromContext(ctx).Info("Commanding members", "steps", plan.Next)
		p.send(ctx, plan.Commands)
	}
	return &plan, errors.Join(p.route(ctx, plan), p.touchPods(ctx, plan), p.dropPromotion(ctx, plan))
}

// send asks the members that get no command how they stand.
func (p *tending) send(ctx context.Context, commands map[int]member.Command) {
	p.ask(func(ordinal int, pod *corev1.Pod) (*member.State, error) {
		if command, has := commands[ordinal]; has {
			ctx, cancel := context.WithTimeout(ctx, commandTimeout)
			defer cancel()
			return p.line.Send(ctx, pod.Status.PodIP, command)
		}
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		return p.line.State(ctx, pod.Status.PodIP)
	})
}

func (p *tending) store(ctx context.Context, plan failover.Plan) error {
	was, now := p.record.term, *plan.Record
	isPromotion := was.Standby && len(now.Promoting) > 0
	if isPromotion {
		if err := p.confirmPromotion(ctx); err != nil {
			return err
		}
	}
	if err := p.record.store(ctx, p.live, p.Cluster, now); err != nil {
		return err
	}
	p.confirmed = true
	log.FromContext(ctx).Info("Recorded", "steps", plan.Next, "epoch", now.Epoch)
	switch {
	case isPromotion:
		p.event(corev1.EventTypeNormal, "Promoted", "The standby leaves its source, with at least %.800s.", now.RequiredGTIDs)
	case was.Electing && !now.Electing && now.Group && was.Founded && !was.Stopped:
		p.event(corev1.EventTypeNormal, "FullClusterCrashRecovered", "The group starts again on %s.", p.PodName(now.Primary))
	case was.Primary != now.Primary && was.Primary != failover.Nobody && now.Primary != failover.Nobody:
		p.event(corev1.EventTypeNormal, "PrimaryChanged", "%s takes over from %s.", p.PodName(now.Primary), p.PodName(was.Primary))
	}
	return nil
}

func (p *tending) event(kind, reason, format string, args ...any) {
	p.recorder.Record(events.Event{Regarding: p.PerconaServerMySQL, Type: kind, Reason: reason, Action: "Tend", Note: fmt.Sprintf(format, args...)})
}

func (p *tending) confirm(ctx context.Context) error {
	if p.confirmed {
		return nil
	}
	latest, err := findRecord(ctx, p.live, p.Cluster)
	p.confirmed = latest != nil && latest.ResourceVersion == p.record.ResourceVersion
	if err == nil && !p.confirmed {
		return kube.ErrStale
	}
	return err
}

// route moves the primary's label and the Router's ports. A primary that is only silent keeps them until there is another.
func (p *tending) route(ctx context.Context, plan failover.Plan) (err error) {
	target := max(plan.Primary, plan.Front)
	for _, m := range p.snapshot().Members {
		pod := p.pod(m.Ordinal)
		if pod == nil || (target == failover.Nobody && !m.Gone && !m.Down && (!m.Running || m.Writable)) {
			continue
		}
		err = errors.Join(err, client.IgnoreNotFound(kube.Patch(ctx, p.live, pod, func() {
			delete(pod.Labels, specs.PrimaryLabel)
			if m.Ordinal == target {
				pod.Labels[specs.PrimaryLabel] = "true"
			}
		})))
	}
	if p.Proxy() == specs.Router && p.isApplied(p.set) {
		for _, slice := range p.RouterSlices(p.pods) {
			_, applyErr := p.applier.Apply(ctx, p.PerconaServerMySQL, slice)
			err = errors.Join(err, applyErr)
		}
	}
	return err
}

// touchPods removes the requests that are dealt with, and the pods that are to be replaced.
func (p *tending) touchPods(ctx context.Context, plan failover.Plan) error {
	for _, ordinal := range plan.Answered {
		pod := p.pod(ordinal)
		request := failover.Request(pod.Annotations[failover.RequestAnnotation])
		if err := kube.Patch(ctx, p.live, pod, func() { delete(pod.Annotations, failover.RequestAnnotation) }); err != nil {
			return kube.StaleIfGone(err)
		}
		if isPrimary := ordinal == p.record.term.Primary; isPrimary != (request == failover.Promote || request == failover.ForcePromote) || !request.IsKnown() {
			p.event(corev1.EventTypeWarning, "RequestDropped", "%s=%s on %s was not carried out: %s.", failover.RequestAnnotation, request, pod.Name, request.Needs())
		}
	}
	for _, ordinal := range plan.Replace {
		if err := p.confirm(ctx); err != nil {
			return err
		}
		pod := p.pod(ordinal)
		if err := p.live.Delete(ctx, pod, client.Preconditions{UID: &pod.UID}); err != nil {
			return kube.StaleIfGone(err)
		}
	}
	return nil
}
