package cluster

import (
	"context"
	"fmt"
	"strings"
	"time"

	"berth.dev/berth/internal/controller/rabbitmq/rabbitmqctl"
	"berth.dev/berth/internal/controller/rabbitmq/specs"
)

const (
	// These values of status.quorumStatus are upstream's.
	quorumOK          = "ok"
	quorumUnavailable = "unavailable"

	unhealthyInterval  = 30 * time.Second
	healthCheckTimeout = time.Minute
)

// healthCheck records when a cluster's nodes were last checked.
type healthCheck struct {
	// pods has the names and the revision of those that were ready.
	pods string
	at   time.Time
}

// checkHealth asks the nodes for their quorum status, versions and deprecated features, when the pods have changed and otherwise
// now and then. No step depends on the answers, so a failure shows only in the quorum status.
func (s *syncer) checkHealth(ctx context.Context) {
	interval := idleInterval
	if s.cluster.Status.QuorumStatus != quorumOK {
		interval = unhealthyInterval
	}
	s.pass.RequeueAfter(interval)
	pods := s.snapshot.readyPodNames()
	check := healthCheck{pods: fmt.Sprint(pods, s.snapshot.Set.Status.UpdateRevision), at: s.pass.Now()}
	if !s.isHealthCheckDue(check, interval) {
		return
	}
	s.healthChecks.Add(s.cluster.UID, check)

	ctx, cancel := context.WithTimeout(ctx, healthCheckTimeout)
	defer cancel()
	var critical, answered []string
	for _, pod := range pods {
		queues, err := s.node(pod).QuorumCriticalQueues(ctx)
		if err != nil {
			continue
		}
		answered = append(answered, pod)
		if len(queues) > 0 {
			critical = append(critical, pod)
		}
	}
	if len(answered) == 0 {
		s.cluster.Status.QuorumStatus = quorumUnavailable
		return
	}
	s.cluster.Status.QuorumStatus = quorumStatus(critical, int(*s.snapshot.Set.Spec.Replicas)-len(answered))
	node := s.node(answered[0])
	if features, err := node.DeprecatedFeatures(ctx); err == nil {
		s.cluster.Status.DeprecatedFeaturesUsed = features
	}
	s.recordVersions(ctx, node)
}

func (s *syncer) isHealthCheckDue(next healthCheck, interval time.Duration) bool {
	stored, found := s.healthChecks.Get(s.cluster.UID)
	if !found || s.cluster.Status.QuorumStatus == "" {
		return true
	}
	last := stored.(healthCheck)
	return last.pods != next.pods || next.at.Sub(last.at) >= interval
}

func (s *syncer) recordVersions(ctx context.Context, node rabbitmqctl.Node) {
	clusterStatus, err := node.ClusterStatus(ctx)
	if err != nil {
		return
	}
	for member, running := range clusterStatus.Versions {
		if isMemberOn(member, node.Pod) {
			s.annotations[specs.VersionAnnotation] = running.RabbitMQ
			s.annotations[specs.ErlangVersionAnnotation] = running.Erlang
		}
	}
}

// quorumStatus is in upstream's words.
func quorumStatus(critical []string, unavailable int) string {
	text := quorumOK
	if len(critical) > 0 {
		text = "quorum-critical: " + strings.Join(critical, ", ")
	}
	if unavailable > 0 {
		text += fmt.Sprintf(" (%d unavailable)", unavailable)
	}
	return text
}
