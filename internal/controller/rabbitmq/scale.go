package rabbitmq

import (
	"context"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/rabbitmq/rabbitmqctl"
	"berth.dev/berth/internal/controller/rabbitmq/shrink"
	"berth.dev/berth/internal/controller/rabbitmq/specs"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

const (
	// leavingAnnotation on the StatefulSet has the ordinal of a node from before it is stopped until its claims are gone.
	leavingAnnotation = "berth.dev/leaving"
	// movesPerPass keeps a long scale-down reporting, and listening to edits.
	movesPerPass = 20
	delayPlugin  = "rabbitmq_delayed_message_exchange"
)

// size is how many pods the StatefulSet is to have now. Only scaleDown lowers that, but to zero, which keeps every node's data.
type size struct {
	replicas int32
	leaving  *int32
}

func (f *facts) size(wanted *appsv1.StatefulSet) size {
	var members int32
	if f.set != nil {
		members = *f.set.Spec.Replicas
		if ordinal, err := strconv.ParseUint(f.set.Annotations[leavingAnnotation], 10, 31); err == nil {
			return size{members, new(int32(ordinal))}
		}
	}
	if members == 0 {
		remembered, _ := strconv.ParseUint(f.Annotations[specs.BeforeZeroAnnotation], 10, 31)
		members = int32(remembered)
	}
	if members == 0 {
		members = f.nodesWithData(wanted)
	}
	if f.Replicas() == 0 {
		return size{}
	}
	return size{replicas: max(members, f.Replicas())}
}

// nodesWithData counts by pods, and by the status or else the claims, for a cluster whose StatefulSet is gone.
func (f *facts) nodesWithData(wanted *appsv1.StatefulSet) (count int32) {
	for ordinal := range f.pods {
		count = max(count, ordinal+1)
	}
	if known := f.Status.Applied.Nodes; known > 0 {
		return max(count, known)
	}
	for _, template := range wanted.Spec.VolumeClaimTemplates {
		for _, claim := range f.claims {
			if ordinal, ok := f.Ordinal(template.Name+"-", claim.Name); ok && claim.DeletionTimestamp == nil {
				count = max(count, ordinal+1)
			}
		}
	}
	return count
}

// resize writes the count and the mark together. A nil ordinal removes the mark.
func (p *pass) resize(ctx context.Context, replicas int32, leaving *int32) error {
	return kube.Patch(ctx, p.client, p.set, func() {
		p.set.Spec.Replicas = &replicas
		if leaving == nil {
			delete(p.set.Annotations, leavingAnnotation)
		} else {
			metav1.SetMetaDataAnnotation(&p.set.ObjectMeta, leavingAnnotation, strconv.Itoa(int(*leaving)))
		}
	})
}

// removal is one step in taking out the last node. Each can be taken again after a crash:
// move its queues' members; mark it; stop it; check once more; forget it; remove its pod; delete its claims; unmark.
type removal struct {
	*pass

	size
	ordinal int32
	// guide is a node that stays, and cluster its view.
	guide   rabbitmqctl.Node
	cluster rabbitmqctl.Cluster
}

func (p *pass) scaleDown(ctx context.Context, size size) (_ status.Outcome, err error) {
	r := &removal{pass: p, size: size, ordinal: size.replicas - 1, guide: p.node(p.PodName(0))}
	p.again = busyPeriod
	if size.leaving != nil {
		r.ordinal = *size.leaving
	}
	r.cluster, err = r.guide.Cluster(ctx)
	if err != nil {
		return status.Outcome{}, err
	}
	member := r.memberOf(r.ordinal)
	switch {
	case r.ordinal >= r.replicas:
		return r.cleanUp(ctx, member)
	case member == "" && r.leaving == nil && r.mayHaveData():
		r.again = blockedPeriod
		return status.Waiting(shrink.ReasonRefused, "pod %s is not in the cluster of pod %s, and either may hold the messages: get them running together, or raise replicas again",
			r.PodName(r.ordinal), r.guide.Pod), nil
	case member == "" && r.leaving == nil:
		// With no mark its claims stay. Only those of a node that was emptied are deleted.
		return r.progress("removing its pod, which never ran"), r.resize(ctx, r.ordinal, nil)
	case member == "":
		return r.progress("removing its pod"), r.resize(ctx, r.ordinal, &r.ordinal)
	case r.leaving != nil && r.Replicas() > r.ordinal:
		return r.progress("it is wanted again"), r.abort(ctx)
	case r.leaving == nil && slices.Contains(r.Plugins(), delayPlugin):
		r.again = blockedPeriod
		return status.Waiting(shrink.ReasonRefused, "the plugin %s keeps messages on single nodes: let them be delivered and remove it, or raise replicas again", delayPlugin), nil
	}
	return r.empty(ctx, member)
}

// mayHaveData is false for a node that has never run, such as one for which there was no room.
func (r *removal) mayHaveData() bool {
	pod := r.pods[r.ordinal]
	return r.ordinal < r.Status.Applied.Nodes ||
		(pod != nil && slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.Name == specs.Container && c.ContainerID != "" }))
}

// memberOf returns the Erlang name of a pod's node, if that is in the cluster.
func (r *removal) memberOf(ordinal int32) string {
	for _, member := range r.cluster.Members {
		if _, host, _ := strings.Cut(member, "@"); strings.HasPrefix(host+".", r.PodName(ordinal)+".") {
			return member
		}
	}
	return ""
}

func (r *removal) isRunning(ordinal int32) bool {
	return r.cluster.IsRunning(r.memberOf(ordinal))
}

func (r *removal) progress(what string) status.Outcome {
	return status.Waiting("ScalingDown", "taking %s out of the cluster: %s", r.PodName(r.ordinal), what)
}

func (r *removal) inspect(ctx context.Context, member string) (step shrink.Step, err error) {
	f := shrink.Facts{Leaving: member}
	f.Queues, err = r.guide.Queues(ctx, false)
	if err != nil {
		return step, err
	}
	// Older versions do not say which node has a classic queue.
	unplaced := slices.ContainsFunc(f.Queues, func(q rabbitmqctl.Queue) bool { return len(q.Members.Value) == 0 })
	for ordinal := range r.replicas {
		switch stays := ordinal < min(max(r.Replicas(), 1), r.ordinal); {
		case stays && !r.isRunning(ordinal):
			return shrink.Step{Obstacle: r.progress("waiting for " + r.PodName(ordinal) + " to be running in it")}, nil
		case stays:
			f.Staying = append(f.Staying, r.memberOf(ordinal))
		case unplaced && r.isRunning(ordinal):
			led, err := r.node(r.PodName(ordinal)).Queues(ctx, true)
			if err != nil {
				return step, err
			}
			f.Led = append(f.Led, led...)
		}
	}
	return shrink.Next(f), nil
}

func (r *removal) empty(ctx context.Context, member string) (status.Outcome, error) {
	step, err := r.inspect(ctx, member)
	switch {
	case err != nil:
		return status.Outcome{}, err
	case !step.IsEmpty() && r.leaving != nil:
		// Something came to the node at the last moment.
		return r.progress("starting it again"), r.abort(ctx)
	case step.Obstacle.Reason != "":
		r.again = blockedPeriod
		return step.Obstacle, nil
	case len(step.Add) > 0:
		return r.addCopies(ctx, step.Add)
	case len(step.Drop) > 0:
		return r.dropCopies(ctx, member, step.Drop)
	}
	if err := r.resize(ctx, r.replicas, &r.ordinal); err != nil {
		return status.Outcome{}, err
	}
	if r.isRunning(r.ordinal) {
		return r.progress("stopping it"), r.node(r.PodName(r.ordinal)).Stop(ctx)
	}
	if err := r.guide.Forget(ctx, member); err != nil {
		return status.Outcome{}, err
	}
	return r.progress("removing its pod"), r.resize(ctx, r.ordinal, &r.ordinal)
}

func (r *removal) addCopies(ctx context.Context, copies []shrink.Copy) (status.Outcome, error) {
	for _, added := range copies[:min(len(copies), movesPerPass)] {
		if err := r.guide.AddMember(ctx, added.Queue, added.Node); err != nil {
			return status.Outcome{}, err
		}
	}
	return r.progress("copying " + humanize.Count(len(copies), "queue") + " to other nodes"), nil
}

func (r *removal) dropCopies(ctx context.Context, member string, queues []rabbitmqctl.Queue) (status.Outcome, error) {
	if slices.ContainsFunc(queues, rabbitmqctl.Queue.IsQuorum) {
		for ordinal := range min(max(r.Replicas(), 1), r.ordinal) {
			if done, err := r.node(r.PodName(ordinal)).HasCaughtUp(ctx); !done {
				return r.progress("waiting for the new members on " + r.PodName(ordinal) + " to catch up"), err
			}
		}
		if err := r.guide.Shrink(ctx, member); err != nil {
			return status.Outcome{}, err
		}
	}
	streams := slices.DeleteFunc(slices.Clone(queues), rabbitmqctl.Queue.IsQuorum)
	for _, stream := range streams[:min(len(streams), movesPerPass)] {
		if dropped, err := r.guide.DropReplica(ctx, stream, member); !dropped || err != nil {
			return r.progress("waiting for the copies of the stream " + stream.String() + " to catch up"), err
		}
	}
	return r.progress("dropping its members of " + humanize.Count(len(queues), "queue")), nil
}

// abort puts back a node that is still a member. One whose pod is not running starts by itself.
func (r *removal) abort(ctx context.Context) error {
	if pod := r.pods[r.ordinal]; pod != nil && isRunning(pod) {
		if err := r.node(pod.Name).Start(ctx); err != nil {
			return err
		}
	}
	return r.resize(ctx, r.ordinal+1, nil)
}

// cleanUp deletes a forgotten node's claims, with which a later node of its name would take itself for a member.
func (r *removal) cleanUp(ctx context.Context, member string) (status.Outcome, error) {
	if pod := r.pods[r.ordinal]; pod != nil {
		if member == "" && isRunning(pod) {
			// This only saves time, and fails for a pod that has stopped meanwhile.
			_ = r.node(pod.Name).SkipChecks(ctx)
		}
		return r.progress("waiting for its pod to stop"), nil
	}
	if member != "" {
		// Its container restarted and joined again, just before the pod went.
		return r.progress("starting over"), r.abort(ctx)
	}
	r.Status.Applied.Nodes = min(r.Status.Applied.Nodes, r.ordinal)
	claims := r.claimsOf(r.ordinal, r.set.Spec.VolumeClaimTemplates)
	for _, claim := range claims {
		if err := r.client.Delete(ctx, claim, client.Preconditions{UID: &claim.UID}); client.IgnoreNotFound(err) != nil {
			return status.Outcome{}, err
		}
	}
	if len(claims) > 0 {
		return r.progress("deleting its claim"), nil
	}
	return r.progress("done"), r.resize(ctx, r.replicas, nil)
}
