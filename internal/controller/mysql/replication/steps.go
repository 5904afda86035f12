package replication

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"berth.dev/berth/internal/controller/mysql/failover"
	"berth.dev/berth/internal/controller/mysql/instances"
	"berth.dev/berth/internal/controller/mysql/record"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/kube"
)

const (
	// stateTimeout only marks a member as not responding. Nothing is done to one for that alone.
	stateTimeout   = time.Second
	commandTimeout = 4 * time.Second
	// maxSteps is more than a failover takes.
	maxSteps = 12
)

// sentCommand identifies a command within a pass.
type sentCommand struct {
	ordinal int
	verb    member.Verb
	epoch   int64
}

// runSteps decides and acts until nothing is left to do, so that a failover does not wait for the queue between its steps.
func (s *syncer) runSteps(ctx context.Context) (failover.Plan, error) {
	var plan failover.Plan
	wasSent := map[sentCommand]bool{}
	for range maxSteps {
		plan = failover.Decide(s.observed.Snapshot())
		if plan.NewTerm != nil {
			if err := s.saveTerm(ctx, plan); err != nil {
				return failover.Plan{}, err
			}
			continue
		}
		// A command that has failed is tried again only in the next pass.
		for ordinal, command := range plan.Commands {
			key := sentCommand{ordinal: ordinal, verb: command.Verb, epoch: command.Epoch}
			if wasSent[key] {
				delete(plan.Commands, ordinal)
			}
			wasSent[key] = true
		}
		if len(plan.Commands) == 0 {
			break
		}
		if err := s.confirmRecord(ctx); err != nil {
			return failover.Plan{}, err
		}
		log.FromContext(ctx).Info("Commanding members", "steps", plan.Steps)
		s.callMembers(ctx, plan.Commands)
	}
	return plan, nil
}

// callMembers sends the commands, and asks the members that get none for their state.
func (s *syncer) callMembers(ctx context.Context, commands map[int]member.Command) {
	call := func(ordinal int, pod *corev1.Pod) (*member.State, error) {
		if command, hasCommand := commands[ordinal]; hasCommand {
			ctx, cancel := context.WithTimeout(ctx, commandTimeout)
			defer cancel()
			return s.members.Send(ctx, pod.Status.PodIP, command)
		}
		ctx, cancel := context.WithTimeout(ctx, stateTimeout)
		defer cancel()
		return s.members.State(ctx, pod.Status.PodIP)
	}
	s.observed.Responses = instances.CallAll(s.observed.Workload, s.observed.Responses, call)
}

func (s *syncer) saveTerm(ctx context.Context, plan failover.Plan) error {
	old := s.observed.Record.Term
	term := *plan.NewTerm
	isPromotion := old.Standby && len(term.PromotionCandidates) > 0
	if isPromotion {
		if err := s.confirmPromotionRequest(ctx); err != nil {
			return err
		}
	}
	if err := s.observed.Record.Save(ctx, s.live, s.cluster, term); err != nil {
		return err
	}
	s.isRecordConfirmed = true
	log.FromContext(ctx).Info("Recorded", "steps", plan.Steps, "epoch", term.Epoch)
	switch {
	case isPromotion:
		s.event(corev1.EventTypeNormal, "Promoted", "The standby leaves its source, with at least %.800s.", term.RequiredGTIDs)
	case old.Electing && !term.Electing && term.Group && old.Bootstrapped && !old.Stopped:
		s.event(corev1.EventTypeNormal, "FullClusterCrashRecovered", "The group starts again on %s.", s.cluster.PodName(term.Primary))
	case old.Primary != term.Primary && old.Primary != failover.NoMember && term.Primary != failover.NoMember:
		s.event(corev1.EventTypeNormal, "PrimaryChanged", "%s takes over from %s.",
			s.cluster.PodName(term.Primary), s.cluster.PodName(old.Primary))
	}
	return nil
}

// confirmRecord returns kube.ErrStale if the cached record, on which the plan rests, is not the latest.
func (s *syncer) confirmRecord(ctx context.Context) error {
	if s.isRecordConfirmed {
		return nil
	}
	latest, err := record.Find(ctx, s.live, s.cluster)
	if err != nil {
		return err
	}
	if latest == nil || latest.ConfigMap.ResourceVersion != s.observed.Record.ConfigMap.ResourceVersion {
		return kube.ErrStale
	}
	s.isRecordConfirmed = true
	return nil
}
