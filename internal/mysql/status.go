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
	"berth.dev/berth/internal/kube"
	"berth.dev/berth/internal/mysql/decide"
	"berth.dev/berth/internal/mysql/objects"
	"berth.dev/berth/internal/report"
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

func conditions(c objects.Cluster) kube.Conditions { return kube.ConditionsOf(c, &c.Status.Conditions) }

// setObstacle writes a condition that is True if there is none.
func setObstacle(c objects.Cluster, condition string, obstacle kube.Outcome) {
	conditions(c).Set(condition, obstacle.Reason == "", cmp.Or(obstacle.Reason, "Applied"), obstacle.Message)
}

// obstacleIn reads back what setObstacle wrote.
func obstacleIn(c objects.Cluster, condition string) (none kube.Outcome) {
	switch found := conditions(c).Current(condition); {
	case found == nil:
		return kube.Unseen
	case found.Reason == reasonInvalid || found.Reason == reasonVersionRefused:
		return kube.Invalid(found.Reason, "%s", found.Message)
	case found.Reason != "Applied":
		return kube.Waiting(found.Reason, "%s", found.Message)
	}
	return none
}

// report derives Ready and upstream's status. plan is nil for a cluster that has no members yet.
func (p *tending) report(ctx context.Context, plan *decide.Plan) error {
	applied, users := obstacleIn(p.Cluster, conditionApplied), obstacleIn(p.Cluster, conditionUsers)
	if p.DeletionTimestamp != nil {
		applied, users = kube.Outcome{}, kube.Waiting("Deleting", "it goes once its pods have stopped in order")
	}
	if applied == kube.Unseen || (users == kube.Unseen && applied.Reason != reasonNotOwned) || (plan == nil && applied.Reason == "") {
		return nil
	}
	isStandby := plan != nil && p.record.term.Standby
	if isStandby && users.State != kube.StateFailed {
		users = kube.Outcome{}
	}
	var failure error
	err := kube.UpdateStatus(ctx, p.live, p.PerconaServerMySQL, func() {
		members := p.reportMembers(plan)
		proxy, proxyErr := p.reportProxy(ctx, plan != nil && max(plan.Primary, plan.Front) != decide.Nobody)
		address, addressErr := p.reportHost(ctx)
		failure = errors.Join(proxyErr, addressErr)
		ready := kube.Ready("Ready", "%s in step, and %s is the primary", report.Count(int(p.Spec.MySQL.Size), "member"), p.Status.Primary)
		if isStandby && p.Spec.Follow != nil {
			ready = kube.Ready(reasonStandby, "%s in step with %s, and read-only", report.Count(int(p.Spec.MySQL.Size), "member"), p.Spec.Follow.Host)
		}
		// What a person must mend comes before what will pass.
		mistakes := slices.DeleteFunc([]kube.Outcome{members, applied, users, obstacleIn(p.Cluster, conditionBackups)}, func(o kube.Outcome) bool { return o.State != kube.StateFailed })
		p.setState(cmp.Or(append(mistakes, applied, members, users, proxy, address, ready)...), members)
	})
	return errors.Join(err, failure)
}

func (p *tending) setState(outcome, members kube.Outcome) {
	status, c := &p.Status, conditions(p.Cluster)
	stateOf := func(o kube.Outcome) perconav1.State {
		switch {
		case o.State == kube.StateFailed || o.Reason == reasonNotOwned:
			return perconav1.StateError
		case o.Reason == decide.ReasonStopped:
			return perconav1.StatePaused
		case o.Reason == decide.ReasonStopping || p.DeletionTimestamp != nil:
			return perconav1.StateStopping
		case o.Reason == "" || o.State == kube.StateReady:
			return perconav1.StateReady
		}
		return perconav1.StateInitializing
	}
	status.State, status.MySQL.State, status.Orchestrator = stateOf(outcome), stateOf(members), perconav1.ComponentStatus{}
	if p.Spec.Orchestrator.Enabled && !p.IsGroup() {
		status.Orchestrator.State = perconav1.StateReady
	}
	c.Record(outcome)
	c.Set("Initializing", status.State == perconav1.StateInitializing, outcome.Reason, "")
	if c.Remove(reasonManual); outcome.Reason == reasonManual {
		c.Set(reasonManual, true, outcome.Reason, outcome.Message)
	}
	if status.State == perconav1.StateError {
		c.Set("Error", true, outcome.Reason, outcome.Message)
	} else {
		c.Remove("Error")
	}
}

func (p *tending) reportMembers(plan *decide.Plan) kube.Outcome {
	status, c := &p.Status, conditions(p.Cluster)
	status.MySQL.Size, status.MySQL.Ready, status.Primary = p.Spec.MySQL.Size, 0, ""
	if p.Spec.Pause {
		status.MySQL.Size = 0
	}
	if plan == nil {
		return kube.Waiting("Initializing", "it has no members")
	}
	var unready kube.Outcome
	for _, pod := range p.pods {
		if unready = cmp.Or(unready, kube.FaultOf(pod)); kube.IsReady(pod) {
			status.MySQL.Ready++
		}
	}
	switch {
	case plan.Primary != decide.Nobody:
		status.Primary, status.MySQL.Version = p.PodName(plan.Primary), p.answers[plan.Primary].state.Version
		for _, container := range p.pod(plan.Primary).Status.ContainerStatuses {
			if container.Name == string(objects.MySQL) {
				status.MySQL.ImageID = container.ImageID
			}
		}
		c.Set(conditionAvailable, true, "PrimaryTakesWrites", "")
	case plan.Front != decide.Nobody:
		status.MySQL.Version = p.answers[plan.Front].state.Version
		c.Set(conditionAvailable, false, reasonStandby, "a standby serves only reads")
	default:
		c.Set(conditionAvailable, false, cmp.Or(plan.Reason, reasonNoPrimary), plan.Message)
	}
	if p.IsGroup() && p.record.term.Founded {
		status.InnoDBClusterName = strings.ReplaceAll(p.Name, "-", "")
		c.Set("InnoDBClusterBootstrapped", true, "InnoDBClusterBootstrapped", "")
	}
	p.reportFailover(plan)
	p.reportFollowing()
	switch {
	case plan.Decision:
		return kube.Invalid(plan.Reason, "%s", plan.Message)
	case plan.Reason != "":
		return kube.Waiting(plan.Reason, "%s", plan.Message)
	case max(plan.Primary, plan.Front) == decide.Nobody:
		return kube.Waiting(reasonNoPrimary, "no member takes writes yet")
	case !p.isApplied(p.set) || objects.ImageOf(p.set.Spec.Template.Spec) != p.Spec.MySQL.Image || p.set.Status.ObservedGeneration < p.set.Generation || len(p.pods) != int(p.Spec.MySQL.Size):
		return kube.Waiting("Updating", "Kubernetes has yet to act on the StatefulSet %s", p.NameOf(objects.MySQL))
	}
	return unready
}

func (p *tending) reportFailover(plan *decide.Plan) {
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
	case plan.Primary == decide.Nobody || 2*(inStep-1) <= term.Members || (!term.Group && term.Acks == 0):
		c.Set(conditionFailover, false, "TooFewMembers", "too few members are in step to take over from the primary")
	default:
		c.Set(conditionFailover, true, "Armed", "")
	}
}

func (p *tending) reportProxy(ctx context.Context, hasTarget bool) (wait kube.Outcome, _ error) {
	p.Status.HAProxy, p.Status.Router = perconav1.ComponentStatus{}, perconav1.ComponentStatus{}
	status := &p.Status.Router
	if p.Proxy() == "" {
		return wait, nil
	} else if p.Proxy() == objects.HAProxy {
		var pods corev1.PodList
		set, err := kube.Find[appsv1.StatefulSet](ctx, p.cached, p.Namespace, p.NameOf(objects.HAProxy))
		if err := errors.Join(err, p.cached.List(ctx, &pods, client.InNamespace(p.Namespace), client.MatchingLabels(p.Selector(objects.HAProxy)))); err != nil {
			return wait, err
		}
		status, wait = &p.Status.HAProxy, kube.Waiting("ProxyUpdating", "HAProxy's pods are not yet as the spec asks")
		if p.isApplied(set) {
			status.Size, status.Ready = *set.Spec.Replicas, set.Status.ReadyReplicas
			if s := set.Status; s.ObservedGeneration == set.Generation && s.Replicas == status.Size && s.ReadyReplicas == status.Size && s.UpdatedReplicas == status.Size {
				wait = kube.Outcome{}
			}
		}
		var first *corev1.Pod
		for _, pod := range kube.Pointers(pods.Items) {
			if !kube.IsReady(pod) && (first == nil || pod.Name > first.Name) {
				first, wait = pod, kube.FaultOf(pod)
			}
		}
	}
	switch {
	case p.Spec.Pause:
		status.State = perconav1.StatePaused
	case wait.Reason == "" && hasTarget:
		status.State = perconav1.StateReady
	default:
		status.State = perconav1.StateInitializing
	}
	return wait, nil
}

// reportHost waits for every load balancer.
func (p *tending) reportHost(ctx context.Context) (wait kube.Outcome, _ error) {
	entry := p.NameOf(cmp.Or(p.Proxy(), objects.MySQL))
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
			wait = kube.Waiting("LoadBalancerPending", "the Service %s has no address from a load balancer", wanted.Name)
		case wanted.Name == entry:
			p.Status.Host = cmp.Or(service.Status.LoadBalancer.Ingress[0].Hostname, service.Status.LoadBalancer.Ingress[0].IP)
		}
	}
	return wait, nil
}
