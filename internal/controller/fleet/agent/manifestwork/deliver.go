package manifestwork

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/internal/controller/fleet/agent/health"
	"berth.dev/berth/internal/runtime/kube"
)

// replacementPoll is how soon a work looks again at an object that it has deleted to make again.
const replacementPoll = time.Second

// memory is what is known of one work between passes. Only the worker that has the work uses it, but for report.
type memory struct {
	uid        types.UID
	generation int64
	record     *workv1.AppliedManifestWork
	results    map[int]*result
	repairs    map[identity]*repairs
	report     atomic.Pointer[workv1.ManifestWorkStatus]
}

// result is how one manifest stands.
type result struct {
	*item

	// version is empty if the object does not exist.
	version string
	// unread is set if it is not known whether it does.
	unread bool
	// cleared is set for an object that has done what its manifest asks, and has since been cleared away.
	cleared bool
	// ran is the digest of the spec with which a Job or Pod has finished.
	ran string
	// unrecorded is set while the hub does not have that digest.
	unrecorded bool
	// awaitsRival is set if it cannot be ready until another object has gone.
	awaitsRival bool
	err         error
	conditions  []metav1.Condition
	feedback    []workv1.FeedbackValue
}

func (d *delivery) memoryOf(work *workv1.ManifestWork) *memory {
	if known, found := d.memories.Load(work.Name); found && known.(*memory).uid == work.UID {
		return known.(*memory)
	}
	m := &memory{uid: work.UID, repairs: map[identity]*repairs{}}
	m.report.Store(work.Status.DeepCopy())
	d.memories.Store(work.Name, m)
	return m
}

func (d *delivery) deliver(ctx context.Context, work *workv1.ManifestWork) (again time.Duration, _ error) {
	m, items := d.memoryOf(work), d.itemsOf(work)
	if m.generation != work.Generation {
		m.generation, m.results = work.Generation, map[int]*result{}
		m.forgetDropped(items)
	}
	var followed, written []entry
	for _, it := range items {
		if it.fault == nil {
			followed = append(followed, it.entry)
			if it.strategy() != workv1.UpdateStrategyTypeReadOnly {
				written = append(written, it.entry)
			}
		}
	}
	objects, err := d.as(executorOf(work))
	if err != nil {
		return 0, err
	}
	ownRecord := entry{ResourceIdentifier: identity{Group: workv1.GroupName, Resource: "appliedmanifestworks", Name: d.recordName(work.Name)}, Version: "v1"}
	if m.record != nil && !d.watches.isCurrent(ownRecord, m.record.ResourceVersion) {
		m.record = nil
	}
	// The record comes first, so that a kill leaves no object which it does not list.
	m.record, err = d.note(ctx, m.record, ownRecord.Name, work.Name, written)
	if err != nil {
		m.record = nil
		return 0, err
	}
	d.watches.follow(work.Name, append(followed, ownRecord))
	dropped := slices.DeleteFunc(slices.Clone(m.record.Status.AppliedResources), func(e entry) bool { return contains(written, e) })
	previous := m.report.Load()
	for _, it := range items {
		r := m.results[it.ordinal]
		if r == nil || r.err != nil || r.unrecorded || !d.watches.isCurrent(it.entry, r.version) {
			m.results[it.ordinal] = d.process(ctx, objects, work, m, it, dropped)
		}
	}
	if ctx.Err() != nil {
		return 0, ctx.Err()
	}
	again, mayPrune, failure := m.outcome(items)
	var pruneErr error
	if mayPrune {
		// What an update drops stays until what replaces it is there.
		var pruneAgain time.Duration
		pruneAgain, pruneErr = d.prune(ctx, work, m, written, dropped)
		again = sooner(again, pruneAgain)
	}
	m.report.Store(statusOf(work, previous, m.results, pruneErr))
	d.reports.Add(work.Name)
	if errors.Is(pruneErr, errNotReplaced) {
		// The watch of the new object brings the work back.
		pruneErr = nil
	}
	return again, cmp.Or(failure, pruneErr)
}

func (m *memory) forgetDropped(items []*item) {
	kept := map[identity]bool{}
	for _, it := range items {
		kept[it.ResourceIdentifier] = true
	}
	maps.DeleteFunc(m.repairs, func(id identity, _ *repairs) bool { return !kept[id] })
}

// outcome says how soon the work needs another pass, whether dropped objects may be pruned, and what has failed first.
func (m *memory) outcome(items []*item) (again time.Duration, mayPrune bool, failure error) {
	mayPrune = true
	for _, it := range items {
		err := m.results[it.ordinal].err
		fight, isFight := errors.AsType[fightError](err)
		switch {
		case isFight:
			again = sooner(again, fight.NextCheck(time.Now()))
		case errors.Is(err, errNotStopped):
			again = sooner(again, replacementPoll)
		case errors.Is(err, errReplacing):
			again, mayPrune = sooner(again, replacementPoll), false
		case err != nil:
			failure, mayPrune = cmp.Or(failure, err), false
		}
	}
	return again, mayPrune, failure
}

// sooner takes zero for never.
func sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

func get(ctx context.Context, objects dynamic.ResourceInterface, name string) (*unstructured.Unstructured, error) {
	object, err := objects.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return object, err
}

func (d *delivery) process(ctx context.Context, as dynamic.Interface, work *workv1.ManifestWork, m *memory, it *item, dropped []entry,
) *result {
	previous := m.report.Load()
	r := &result{item: it, err: it.fault, ran: finishedSpec(previous, it.ResourceIdentifier)}
	if r.err != nil {
		return r
	}
	var live *unstructured.Unstructured
	objects, isCurrent := clientFor(as, it.entry), false
	r.err = retry.OnError(retry.DefaultRetry, kube.IsStale, func() (err error) {
		live, err = get(ctx, objects, it.Name)
		r.unread, r.cleared = err != nil, err == nil && live == nil && isDone(previous, it)
		if r.unread || r.cleared {
			return err
		}
		a, err := d.newApplication(objects, work, it, live)
		if err != nil {
			return err
		}
		if err := d.checkStopped(ctx, a, dropped); err != nil {
			return err
		}
		live, err = d.applyOrWait(ctx, m, a)
		isCurrent = err == nil || a.isUnchanged()
		return err
	})
	if live != nil {
		r.awaitsRival = health.HasConflict(live)
		var synced metav1.Condition
		r.feedback, synced = health.Feedback(live, it.config.FeedbackRules)
		r.version, r.conditions = live.GetResourceVersion(), append(health.Conditions(ctx, live, it.config.ConditionRules), synced)
	}
	r.ran = r.specThatRan(previous, live, isCurrent)
	r.unrecorded = r.ran != "" && r.ran != finishedSpec(&work.Status, it.ResourceIdentifier)
	if !isCurrent && r.specDigest() != "" {
		// How an earlier spec has ended says nothing of this one.
		r.conditions = nil
	}
	return r
}
