package rabbitmq

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"berth.dev/berth/internal/controller/rabbitmq/specs"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/status"
)

// settle does what is left once the pods are rolled out.
func (p *pass) settle(ctx context.Context) (status.Outcome, error) {
	if obstacle, err := p.syncCredentials(ctx, false); obstacle.Reason != "" || err != nil {
		return obstacle, err
	}
	if p.Replicas() == 0 {
		p.Status.ObservedGeneration, p.Status.QuorumStatus = p.Generation, quorumUnavailable
		return status.Waiting(reasonZero, "replicas is 0; the volumes are kept"), nil
	}
	pods, applied, revision := p.readyPods(), &p.Status.Applied, p.set.Status.UpdateRevision
	applied.Nodes = p.Replicas()
	first, flagsRevision := p.node(pods[0]), revision
	if !p.Spec.AutoEnableAllFeatureFlags {
		if p.Annotations[specs.VersionAnnotation] != "" {
			// It has run before, perhaps in another Kubernetes cluster.
			applied.FeatureFlags = cmp.Or(applied.FeatureFlags, adopted)
		}
		flagsRevision = cmp.Or(applied.FeatureFlags, revision)
	}
	for _, task := range []struct {
		done   *string
		wanted string
		do     func() error
	}{
		{&applied.DefaultUser, specs.CredentialsDigest(p.cookie, p.credentials, p.storeID()), func() error {
			return first.SetPassword(ctx, string(p.credentials[specs.UsernameKey]), p.credentials[specs.PasswordKey], p.DefaultVhost())
		}},
		{&applied.Plugins, strings.Join(p.Plugins(), ","), func() error { return p.setPlugins(ctx, pods) }},
		{&applied.FeatureFlags, flagsRevision, func() error { return first.EnableFeatureFlags(ctx) }},
		{&applied.Rebalanced, revision, func() error {
			if applied.Rebalanced == "" || len(pods) == 1 || p.Spec.SkipPostDeploySteps {
				return nil
			}
			return first.Rebalance(ctx)
		}},
	} {
		if *task.done == task.wanted {
			continue
		}
		if err := task.do(); err != nil {
			return status.Outcome{}, err
		}
		*task.done = task.wanted
	}
	p.survey(ctx)
	p.Status.ObservedGeneration = p.Generation
	running := status.Ready("Running", "%s running", humanize.Count(len(pods), "node"))
	if p.held {
		running.Message += "; an update waits until you ask for it"
	}
	return cmp.Or(p.growing(), running), nil
}

// storeID changes when the first node starts blank, and so may have lost its users.
func (p *pass) storeID() types.UID {
	if claims := p.claimsOf(0, p.set.Spec.VolumeClaimTemplates); len(claims) > 0 {
		return claims[0].UID
	}
	if pod := p.pods[0]; pod != nil {
		return pod.UID
	}
	return ""
}

func (p *pass) setPlugins(ctx context.Context, pods []string) error {
	// If this stops halfway and the edit is undone, the nodes still have to be told.
	p.Status.Applied.Plugins = ""
	for _, pod := range pods {
		if err := p.node(pod).SetPlugins(ctx, p.Plugins()); err != nil {
			return err
		}
	}
	return nil
}

const quorumUnavailable = "unavailable"

// quorumStatus is in upstream's words.
func quorumStatus(critical []string, unavailable int) string {
	status := "ok"
	if len(critical) > 0 {
		status = "quorum-critical: " + strings.Join(critical, ", ")
	}
	if unavailable > 0 {
		status += fmt.Sprintf(" (%d unavailable)", unavailable)
	}
	return status
}

type survey struct {
	pods string
	at   time.Time
}

// survey asks the nodes how they stand, when the pods have changed and otherwise now and then. Nothing depends on it, so it fails quietly.
func (p *pass) survey(ctx context.Context) {
	pods := p.readyPods()
	now := survey{fmt.Sprint(pods, p.set.Status.UpdateRevision), time.Now()}
	period := idlePeriod
	if p.Status.QuorumStatus != "ok" {
		period /= 4
	}
	p.again = min(p.again, period)
	if last, found := p.surveys.Get(p.UID); found && last.(survey).pods == now.pods && time.Since(last.(survey).at) < period && p.Status.QuorumStatus != "" {
		return
	}
	defer p.surveys.Add(p.UID, now)
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var critical, answered []string
	for _, pod := range pods {
		queues, err := p.node(pod).Critical(ctx)
		if err == nil {
			answered = append(answered, pod)
		}
		if len(queues) > 0 {
			critical = append(critical, pod)
		}
	}
	if len(answered) == 0 {
		p.Status.QuorumStatus = quorumUnavailable
		return
	}
	p.Status.QuorumStatus = quorumStatus(critical, int(*p.set.Spec.Replicas)-len(answered))
	first := p.node(answered[0])
	if features, err := first.DeprecatedFeatures(ctx); err == nil {
		p.Status.DeprecatedFeaturesUsed = features
	}
	if cluster, err := first.Cluster(ctx); err == nil {
		for member, running := range cluster.Versions {
			if strings.Contains(member, "@"+first.Pod) {
				p.annotations[specs.VersionAnnotation], p.annotations[specs.ErlangVersionAnnotation] = running.RabbitMQ, running.Erlang
			}
		}
	}
}
