package rabbitmq

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/rabbitmq/specs"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// syncWorkload returns an obstacle until the StatefulSet is as the spec asks, and its pods are ready.
func (p *pass) syncWorkload(ctx context.Context) (status.Outcome, error) {
	if p.set != nil && p.set.DeletionTimestamp != nil {
		return status.Waiting(reasonRolling, "the StatefulSet is being replaced, while its pods keep running"), nil
	}
	userConfSecret := p.SecretName()
	if len(p.credentials[specs.UserConfKey]) == 0 {
		userConfSecret = p.CookieName()
	}
	service, err := p.ClientService()
	if err != nil {
		return status.Stalled(reasonInvalid, "override: %v", err), nil
	}
	wanted, obstacle, err := p.wantedSet(ctx, userConfSecret)
	if obstacle.Reason != "" || err != nil {
		return obstacle, err
	}
	size := p.size(wanted)
	if err := p.rememberSize(ctx, size); err != nil {
		return status.Outcome{}, err
	}
	if err := p.syncSupport(ctx, service, size); err != nil {
		return status.Outcome{}, err
	}
	volumeFault, err := p.growClaims(ctx, wanted)
	if err != nil {
		return status.Outcome{}, err
	}
	if volumeFault.Reason == "" && p.needsLargerTemplates(wanted, size) {
		return status.Waiting(reasonRolling, "the volumes are growing"), p.replaceSet(ctx)
	}
	if changed, err := p.applySet(ctx, wanted, size); changed || err != nil {
		return status.Waiting(reasonApplied, "the StatefulSet %s has just been written", p.ServerName()), err
	}
	wait, err := p.awaitPods(ctx, size)
	if err == nil && (size.leaving != nil || (wait.Reason == "" && size.replicas > p.Replicas())) {
		wait, err = p.scaleDown(ctx, size)
	}
	return cmp.Or(volumeFault, wait), err
}

// presentAnnotations lists those of the template, and of the pods from the last, which is replaced first.
func (p *pass) presentAnnotations() (all []map[string]string) {
	if p.set != nil {
		all = append(all, p.set.Spec.Template.Annotations)
	}
	for _, ordinal := range slices.Backward(p.ordinals()) {
		all = append(all, p.pods[ordinal].Annotations)
	}
	return all
}

// rememberSize notes how many nodes have data before their pods go, and forgets that once they are back.
func (p *pass) rememberSize(ctx context.Context, size size) error {
	switch {
	case p.set == nil:
		return nil
	case size.replicas == 0 && *p.set.Spec.Replicas > 0:
		p.annotations[specs.BeforeZeroAnnotation] = strconv.Itoa(int(*p.set.Spec.Replicas))
	case *p.set.Spec.Replicas > 0:
		p.annotations[specs.BeforeZeroAnnotation] = ""
	}
	return p.annotateBeforeStatus(ctx)
}

// annotateBeforeStatus keeps this pass's edits of the status, which the server's reply would undo.
func (p *pass) annotateBeforeStatus(ctx context.Context) error {
	status := p.Status.DeepCopy()
	err := p.annotate(ctx)
	p.Status = *status
	return err
}

func (p *pass) syncSupport(ctx context.Context, service *corev1.Service, size size) error {
	config, err := p.serverConfig(ctx, min(p.Replicas(), size.replicas))
	if err != nil {
		return err
	}
	children := []client.Object{p.NodesService(), service, p.PluginsConfig(), config, p.ServiceAccount()}
	var unwanted []client.Object
	role, binding := p.PeerDiscovery()
	if running, err := version.ParseGeneric(p.Annotations[specs.VersionAnnotation]); err == nil && running.AtLeast(version.MajorMinor(4, 1)) {
		unwanted = append(unwanted, binding, role)
	} else {
		children = append(children, role, binding)
	}
	podLabels := p.Meta("").Labels
	if p.set != nil {
		podLabels = p.set.Spec.Template.Labels
	}
	if covered, err := kube.HasAnotherBudget(ctx, p.client, p, podLabels); err != nil {
		return err
	} else if covered {
		unwanted = append(unwanted, p.Budget())
	} else {
		children = append(children, p.Budget())
	}
	for _, child := range children {
		if _, err := p.applier.Apply(ctx, p.RabbitmqCluster, child); err != nil {
			return err
		}
	}
	for _, child := range unwanted {
		if err := p.applier.Remove(ctx, p.RabbitmqCluster, child); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) applySet(ctx context.Context, wanted *appsv1.StatefulSet, size size) (changed bool, _ error) {
	if size.leaving != nil {
		// A rollout now could take a second node away.
		return false, nil
	}
	wanted.Spec.Replicas = &size.replicas
	if p.set != nil {
		wanted.ResourceVersion = p.set.ResourceVersion
		p.keepFixed(wanted)
	}
	return p.applier.Apply(ctx, p.RabbitmqCluster, wanted)
}

// awaitPods returns what the nodes that stay wait for.
func (p *pass) awaitPods(ctx context.Context, size size) (status.Outcome, error) {
	if p.set != nil && p.set.Status.ObservedGeneration == 0 {
		if obstacle, err := kube.CheckNodes(ctx, p.client); obstacle.Reason != "" || err != nil {
			return obstacle, err
		}
	}
	wait := p.wait(min(size.replicas, p.Replicas()))
	if size.replicas == 0 {
		return cmp.Or(wait, p.stopping()), nil
	}
	if held := p.heldByQuorum(ctx); held.Reason != "" {
		return held, nil
	}
	if wait.Reason != "" && p.Status.ObservedGeneration == p.Generation {
		p.survey(ctx)
	}
	return wait, nil
}

func (p *pass) stopping() status.Outcome {
	for _, ordinal := range p.ordinals() {
		p.again = busyPeriod
		return status.Waiting(kube.ReasonStopping, "pod %s is stopping", p.PodName(ordinal))
	}
	return status.Outcome{}
}
