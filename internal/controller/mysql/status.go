package mysql

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/failover"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

const (
	conditionApplied   = "Applied"
	conditionUsers     = "UsersApplied"
	conditionBackups   = "BackupsApplied"
	conditionArchiving = "Archiving"
	conditionVersion   = "VersionChosen"
	conditionUpdate    = kube.ConditionUpdatePending
	conditionAvailable = "Available"
	conditionFailover  = "AutomaticFailover"

	reasonInvalid     = "InvalidConfiguration"
	reasonNotOwned    = kube.ReasonNotOwned
	reasonPredecessor = "PredecessorStopping"
	reasonManual      = "AwaitingExternalBootstrap"
)

func conditions(c specs.Cluster) status.Conditions {
	return status.ConditionsOf(c, &c.Status.Conditions)
}

// setObstacle writes a condition that is True if there is none.
func setObstacle(c specs.Cluster, condition string, obstacle status.Outcome) {
	conditions(c).Set(condition, obstacle.Reason == "", cmp.Or(obstacle.Reason, "Applied"), obstacle.Message)
}

// obstacleIn reads back what setObstacle wrote.
func obstacleIn(c specs.Cluster, condition string) (none status.Outcome) {
	switch found := conditions(c).Current(condition); {
	case found == nil:
		return status.Unseen
	case found.Reason == reasonInvalid || found.Reason == reasonVersionRefused:
		return status.Stalled(found.Reason, "%s", found.Message)
	case found.Reason != "Applied":
		return status.Waiting(found.Reason, "%s", found.Message)
	}
	return none
}

// report derives Ready and upstream's status. plan is nil for a cluster that has no members yet.
func (p *tending) report(ctx context.Context, plan *failover.Plan) error {
	applied, users := obstacleIn(p.Cluster, conditionApplied), obstacleIn(p.Cluster, conditionUsers)
	if p.DeletionTimestamp != nil {
		applied, users = status.Outcome{}, status.Waiting("Deleting", "it goes once its pods have stopped in order")
	}
	if applied == status.Unseen || (users == status.Unseen && applied.Reason != reasonNotOwned) || (plan == nil && applied.Reason == "") {
		return nil
	}
	isStandby := plan != nil && p.record.term.Standby
	if isStandby && users.State != status.StateFailed {
		users = status.Outcome{}
	}
	var failure error
	err := kube.UpdateStatus(ctx, p.live, p.PerconaServerMySQL, func() {
		members := p.reportMembers(plan)
		proxy, proxyErr := p.reportProxy(ctx, plan != nil && max(plan.Primary, plan.Front) != failover.Nobody)
		address, addressErr := p.reportHost(ctx)
		failure = errors.Join(proxyErr, addressErr)
		ready := status.Ready("Ready", "%s in step, and %s is the primary", humanize.Count(int(p.Spec.MySQL.Size), "member"), p.Status.Primary)
		if isStandby && p.Spec.Follow != nil {
			ready = status.Ready(reasonStandby, "%s in step with %s, and read-only", humanize.Count(int(p.Spec.MySQL.Size), "member"), p.Spec.Follow.Host)
		}
		// What a person must mend comes before what will pass.
		mistakes := slices.DeleteFunc([]status.Outcome{members, applied, users, obstacleIn(p.Cluster, conditionBackups)}, func(o status.Outcome) bool { return o.State != status.StateFailed })
		p.setState(cmp.Or(append(mistakes, applied, members, users, proxy, address, ready)...), members)
	})
	return errors.Join(err, failure)
}

func (p *tending) setState(outcome, members status.Outcome) {
	apiStatus, c := &p.Status, conditions(p.Cluster)
	stateOf := func(o status.Outcome) perconav1.State {
		switch {
		case o.State == status.StateFailed || o.Reason == reasonNotOwned:
			return perconav1.StateError
		case o.Reason == failover.ReasonStopped:
			return perconav1.StatePaused
		case o.Reason == failover.ReasonStopping || p.DeletionTimestamp != nil:
			return perconav1.StateStopping
		case o.Reason == "" || o.State == status.StateReady:
			return perconav1.StateReady
		}
		return perconav1.StateInitializing
	}
	apiStatus.State, apiStatus.MySQL.State, apiStatus.Orchestrator = stateOf(outcome), stateOf(members), perconav1.ComponentStatus{}
	if p.Spec.Orchestrator.Enabled && !p.IsGroup() {
		apiStatus.Orchestrator.State = perconav1.StateReady
	}
	c.Record(outcome)
	c.Set("Initializing", apiStatus.State == perconav1.StateInitializing, outcome.Reason, "")
	c.Remove(reasonManual)
	if outcome.Reason == reasonManual {
		c.Set(reasonManual, true, outcome.Reason, outcome.Message)
	}
	if apiStatus.State == perconav1.StateError {
		c.Set("Error", true, outcome.Reason, outcome.Message)
	} else {
		c.Remove("Error")
	}
}

func (p *tending) reportMembers(plan *failover.Plan) status.Outcome {
	apiStatus, c := &p.Status, conditions(p.Cluster)
	apiStatus.MySQL.Size, apiStatus.MySQL.Ready, apiStatus.Primary = p.Spec.MySQL.Size, 0, ""
	if p.Spec.Pause {
		apiStatus.MySQL.Size = 0
	}
	if plan == nil {
		return status.Waiting("Initializing", "it has no members")
	}
	var unready status.Outcome
	for _, pod := range p.pods {
		unready = cmp.Or(unready, kube.PodOutcome(pod))
		if kube.IsPodReady(pod) {
			apiStatus.MySQL.Ready++
		}
	}
	switch {
	case plan.Primary != failover.Nobody:
		apiStatus.Primary, apiStatus.MySQL.Version = p.PodName(plan.Primary), p.answers[plan.Primary].state.Version
		for _, container := range p.pod(plan.Primary).Status.ContainerStatuses {
			if container.Name == string(specs.MySQL) {
				apiStatus.MySQL.ImageID = container.ImageID
			}
		}
		c.Set(conditionAvailable, true, "PrimaryTakesWrites", "")
	case plan.Front != failover.Nobody:
		apiStatus.MySQL.Version = p.answers[plan.Front].state.Version
		c.Set(conditionAvailable, false, reasonStandby, "a standby serves only reads")
	default:
		c.Set(conditionAvailable, false, cmp.Or(plan.Reason, reasonNoPrimary), plan.Message)
	}
	if p.IsGroup() && p.record.term.Founded {
		apiStatus.InnoDBClusterName = strings.ReplaceAll(p.Name, "-", "")
		c.Set("InnoDBClusterBootstrapped", true, "InnoDBClusterBootstrapped", "")
	}
	p.reportFailover(plan)
	p.reportFollowing()
	switch {
	case plan.Decision:
		return status.Stalled(plan.Reason, "%s", plan.Message)
	case plan.Reason != "":
		return status.Waiting(plan.Reason, "%s", plan.Message)
	case max(plan.Primary, plan.Front) == failover.Nobody:
		return status.Waiting(reasonNoPrimary, "no member takes writes yet")
	case !p.isApplied(p.set) || specs.ImageOf(p.set.Spec.Template.Spec) != p.Spec.MySQL.Image || p.set.Status.ObservedGeneration < p.set.Generation || len(p.pods) != int(p.Spec.MySQL.Size):
		return status.Waiting("Updating", "Kubernetes has yet to act on the StatefulSet %s", p.NameOf(specs.MySQL))
	}
	return unready
}

func (p *tending) reportFailover(plan *failover.Plan) {
	c, term := conditions(p.Cluster), p.record.term
	const promote = "; a planned switchover still works"
	switch inStep := term.Members - len(plan.Notes); {
	case term.Standby:
		c.Set(conditionFailover, false, reasonStandby, "each member follows the source by itself, and promotion is never automatic")
	case term.Members == 1:
		c.Set(conditionFailover, false, "OneMember", "there is no other member to fail over to")
	case term.Members == 2:
		c.Set(conditionFailover, false, "TwoMembers", "two members cannot fail over without risk, so that takes a person's decision"+promote)
	case !term.Group && !p.Spec.Orchestrator.Enabled:
		c.Set(conditionFailover, false, "TurnedOff", "orchestrator.enabled is false"+promote)
	case plan.Primary == failover.Nobody || 2*(inStep-1) <= term.Members || (!term.Group && term.Acks == 0):
		c.Set(conditionFailover, false, "TooFewMembers", "too few members are in step to take over from the primary")
	default:
		c.Set(conditionFailover, true, "Armed", "")
	}
}

func (p *tending) reportProxy(ctx context.Context, hasTarget bool) (wait status.Outcome, _ error) {
	p.Status.HAProxy, p.Status.Router = perconav1.ComponentStatus{}, perconav1.ComponentStatus{}
	apiStatus := &p.Status.Router
	if p.Proxy() == "" {
		return wait, nil
	} else if p.Proxy() == specs.HAProxy {
		var pods corev1.PodList
		set, err := kube.Find[appsv1.StatefulSet](ctx, p.cached, p.Namespace, p.NameOf(specs.HAProxy))
		if err := errors.Join(err, p.cached.List(ctx, &pods, client.InNamespace(p.Namespace), client.MatchingLabels(p.Selector(specs.HAProxy)))); err != nil {
			return wait, err
		}
		apiStatus, wait = &p.Status.HAProxy, status.Waiting("ProxyUpdating", "HAProxy's pods are not yet as the spec asks")
		if p.isApplied(set) {
			apiStatus.Size, apiStatus.Ready = *set.Spec.Replicas, set.Status.ReadyReplicas
			if s := set.Status; s.ObservedGeneration == set.Generation && s.Replicas == apiStatus.Size && s.ReadyReplicas == apiStatus.Size && s.UpdatedReplicas == apiStatus.Size {
				wait = status.Outcome{}
			}
		}
		var first *corev1.Pod
		for _, pod := range kube.Pointers(pods.Items) {
			if !kube.IsPodReady(pod) && (first == nil || pod.Name > first.Name) {
				first, wait = pod, kube.PodOutcome(pod)
			}
		}
	}
	switch {
	case p.Spec.Pause:
		apiStatus.State = perconav1.StatePaused
	case wait.Reason == "" && hasTarget:
		apiStatus.State = perconav1.StateReady
	default:
		apiStatus.State = perconav1.StateInitializing
	}
	return wait, nil
}

// reportHost waits for every load balancer.
func (p *tending) reportHost(ctx context.Context) (wait status.Outcome, _ error) {
	entry := p.NameOf(cmp.Or(p.Proxy(), specs.MySQL))
	known := p.Status.Host
	p.Status.Host = entry + "." + p.Namespace
	for _, wanted := range p.Services(int(p.Spec.MySQL.Size)) {
		if wanted.Spec.Type != corev1.ServiceTypeLoadBalancer {
			continue
		}
		service, err := kube.Find[corev1.Service](ctx, p.cached, p.Namespace, wanted.Name)
		switch {
		case err != nil:
			p.Status.Host = known
			return wait, err
		case service == nil || len(service.Status.LoadBalancer.Ingress) == 0:
			wait = status.Waiting("LoadBalancerPending", "the Service %s has no address from a load balancer", wanted.Name)
		case wanted.Name == entry:
			p.Status.Host = cmp.Or(service.Status.LoadBalancer.Ingress[0].Hostname, service.Status.LoadBalancer.Ingress[0].IP)
		}
	}
	return wait, nil
}
