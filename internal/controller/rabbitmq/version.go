package rabbitmq

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/rabbitmq/specs"
	"berth.dev/berth/internal/controller/rabbitmq/upgrade"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

// recheckPeriod is how long the failure of a version check stands.
const recheckPeriod = time.Minute

// changeVersion returns an obstacle until the nodes can go to the template's image. It then has set p.Version to the image's.
func (p *pass) changeVersion(ctx context.Context, template corev1.PodTemplateSpec, isSameImage bool) (none status.Outcome, _ error) {
	hasRun := p.Version != "" || p.Status.Applied.Nodes > 0 || len(p.readyPods()) > 0 || p.isInherited()
	if len(p.pods)+len(p.claims) == 0 || !hasRun {
		// There is no data, or no sign that a node has ever run.
		p.Version, p.annotations[specs.VersionAnnotation] = "", ""
		return none, nil
	}
	target, obstacle, err := p.versionIn(ctx, template)
	if obstacle.Reason != "" || err != nil {
		return obstacle, err
	}
	if !isSameImage && p.Annotations[specs.AllowVersionAnnotation] != target {
		present, err := p.presentVersions(ctx)
		if err != nil {
			return none, err
		}
		if obstacle, err := p.prepareSteps(ctx, present, target); obstacle.Reason != "" || err != nil {
			return obstacle, err
		}
	}
	p.Version = target
	return none, nil
}

// versionIn asks the image itself, since a tag may say anything or nothing. That also shows that it can be pulled.
func (p *pass) versionIn(ctx context.Context, template corev1.PodTemplateSpec) (_ string, obstacle status.Outcome, _ error) {
	wanted := p.VersionCheck(template)
	image := specs.ImageOf(wanted.Spec)
	checking := status.Waiting(reasonCheckingVersion, "no node changes until pod %s has told the version of RabbitMQ in %s", wanted.Name, image)
	p.again = busyPeriod
	pod, obstacle, err := kube.RunCheck(ctx, p.client, p.RabbitmqCluster, wanted)
	if pod == nil {
		return "", cmp.Or(obstacle, checking), err
	}
	return p.answerOf(ctx, pod, checking)
}

func (p *pass) answerOf(ctx context.Context, pod *corev1.Pod, checking status.Outcome) (_ string, obstacle status.Outcome, err error) {
	i := slices.IndexFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.Name == specs.Container && c.State.Terminated != nil })
	if i < 0 && pod.Status.Phase != corev1.PodFailed {
		if fault := kube.PodOutcome(pod); fault.Reason != "" && fault.Reason != kube.ReasonStarting {
			p.again = blockedPeriod / 3
			return "", status.Waiting(fault.Reason, "%s: %s", checking.Message, fault.Message), nil
		}
		obstacle, err = kube.CheckNodes(ctx, p.client)
		return "", cmp.Or(obstacle, checking), err
	}
	p.again = blockedPeriod
	lastLine := pod.Status.Message
	if i >= 0 {
		ended := pod.Status.ContainerStatuses[i].State.Terminated
		// Erlang may print warnings first.
		lines := strings.Split(strings.TrimSpace(ended.Message), "\n")
		lastLine = cmp.Or(lines[len(lines)-1], ended.Reason)
		if _, err := version.ParseGeneric(lastLine); err == nil && ended.ExitCode == 0 {
			return lastLine, obstacle, nil
		}
	}
	if time.Since(pod.CreationTimestamp.Time) > recheckPeriod {
		err = client.IgnoreNotFound(p.client.Delete(ctx, pod))
	}
	return "", status.Waiting(reasonVersionUnknown, "no node is changed, since rabbitmqctl version fails in the image %s: %.200s", specs.ImageOf(pod.Spec), lastLine), err
}

// presentVersions lists those that may have written the nodes' data.
func (p *pass) presentVersions(ctx context.Context) (versions []string, _ error) {
	ready := p.readyPods()
	if len(ready) > 0 {
		cluster, err := p.node(ready[0]).Cluster(ctx)
		if err != nil {
			return nil, err
		}
		for _, running := range cluster.Versions {
			versions = append(versions, running.RabbitMQ)
		}
	}
	if len(ready) == 0 || p.set == nil || p.wait(*p.set.Spec.Replicas).Reason != "" {
		versions = append(versions, p.Version, p.Annotations[specs.VersionAnnotation])
	}
	slices.Sort(versions)
	return slices.DeleteFunc(slices.Compact(versions), func(v string) bool { return v == "" }), nil
}

func refuse(why, fix, target string) status.Outcome {
	return status.Stalled(reasonVersionRefused, "%s. No edit reaches the nodes until you %s. To go on at the risk of their data, set the annotation %s=%s",
		why, fix, specs.AllowVersionAnnotation, target)
}

// prepareSteps enables feature flags, which cannot be undone, only once every step is known to be possible.
func (p *pass) prepareSteps(ctx context.Context, present []string, target string) (none status.Outcome, _ error) {
	const undo = "set the image back"
	if len(present) == 0 {
		return refuse("the nodes' present version is not known, and none is ready to tell it", undo+" and get the nodes running", target), nil
	}
	var needsFlags, breaksKhepri bool
	for _, from := range present {
		step, err := upgrade.NewStep(from, target)
		if err != nil {
			return refuse("berth cannot read the nodes' version "+from, undo, target), nil
		} else if why := step.Refusal(); why != "" {
			return refuse(why, undo, target), nil
		}
		needsFlags, breaksKhepri = needsFlags || step.NeedsFeatureFlags(), breaksKhepri || step.BreaksKhepri()
	}
	ready := p.readyPods()
	switch {
	case !needsFlags:
		return none, nil
	case len(ready) == 0:
		return refuse("RabbitMQ "+target+" needs the feature flags of the present version, and no node is ready to enable them", undo+" and get the nodes running", target), nil
	}
	first := p.node(ready[0])
	flags, err := first.FeatureFlags(ctx)
	switch {
	case err != nil:
		return none, err
	case breaksKhepri && flags.IsEnabled("khepri_db"):
		return refuse("RabbitMQ 4 cannot read the Khepri store of 3.13", undo, target), nil
	case !flags.LacksStable():
		return none, nil
	}
	return none, first.EnableFeatureFlags(ctx)
}
