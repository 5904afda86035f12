package cluster

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"berth.dev/berth/internal/controller/rabbitmq/migrate"
	"berth.dev/berth/internal/controller/rabbitmq/specs"
	"berth.dev/berth/internal/controller/rabbitmq/upgrade"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/statefulset"
)

const (
	fixRevert       = "set the image back"
	fixRevertAndRun = fixRevert + " and get the nodes running"
)

func (s *syncer) needsVersionCheck(last, next statefulset.Record) bool {
	// berth's startup probe depends on the version, which older operators did not record.
	isUnknown := s.broker.Version == "" && migrate.HasFormerTemplate(s.snapshot.Set)
	return last.Image != next.Image || isUnknown
}

// prepareVersion waits until the nodes can go to the template's image, and returns the version in it.
// That is empty for a cluster with no data, whose image is not checked.
func (s *syncer) prepareVersion(ctx context.Context, template corev1.PodTemplateSpec, isNewImage bool) (string, error) {
	if !s.snapshot.mayHaveData(s.broker.Version) {
		s.annotations[specs.VersionAnnotation] = ""
		return "", nil
	}
	target, err := s.imageVersion(ctx, template)
	if err != nil {
		return "", err
	}
	if isNewImage && s.cluster.Annotations[specs.AllowVersionAnnotation] != target {
		if err := s.prepareUpgrade(ctx, target); err != nil {
			return "", err
		}
	}
	return target, nil
}

// mayHaveData is false if there are neither pods nor claims, or if there is no sign that a node has ever run.
func (s *Snapshot) mayHaveData(knownVersion string) bool {
	hasRun := knownVersion != "" || s.broker.Status.Applied.Nodes > 0 || len(s.readyPodNames()) > 0 || migrate.HasFormerTemplate(s.Set)
	return hasRun && len(s.Pods)+len(s.Claims) > 0
}

// prepareUpgrade enables feature flags, which cannot be undone, only once every node is known to be able to go to the target.
func (s *syncer) prepareUpgrade(ctx context.Context, target string) error {
	current, err := s.currentVersions(ctx)
	if err != nil {
		return err
	}
	steps, err := upgradeSteps(current, target)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(steps, upgrade.Step.NeedsFeatureFlags) {
		return nil
	}
	ready := s.snapshot.readyPodNames()
	if len(ready) == 0 {
		why := "RabbitMQ " + target + " needs the feature flags of the present version, and no node is ready to enable them"
		return versionRefused(why, fixRevertAndRun, target)
	}
	node := s.node(ready[0])
	flags, err := node.FeatureFlags(ctx)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(steps, upgrade.Step.BreaksKhepri) && flags.IsEnabled("khepri_db") {
		return versionRefused("RabbitMQ 4 cannot read the Khepri store of 3.13", fixRevert, target)
	}
	if !flags.LacksStable() {
		return nil
	}
	return node.EnableFeatureFlags(ctx)
}

// currentVersions lists the versions that may have written the nodes' data.
func (s *syncer) currentVersions(ctx context.Context) ([]string, error) {
	var versions []string
	ready := s.snapshot.readyPodNames()
	if len(ready) > 0 {
		clusterStatus, err := s.node(ready[0]).ClusterStatus(ctx)
		if err != nil {
			return nil, err
		}
		for _, running := range clusterStatus.Versions {
			versions = append(versions, running.RabbitMQ)
		}
	}
	if len(ready) == 0 || s.snapshot.Set == nil || !s.snapshot.isRolledOut(*s.snapshot.Set.Spec.Replicas) {
		// A node that does not answer may have run either of the recorded versions.
		versions = append(versions, s.broker.Version, s.cluster.Annotations[specs.VersionAnnotation])
	}
	slices.Sort(versions)
	return slices.DeleteFunc(slices.Compact(versions), func(version string) bool { return version == "" }), nil
}

// upgradeSteps returns the step from each current version to the target, or a StalledError if one of them is not supported.
func upgradeSteps(current []string, target string) ([]upgrade.Step, error) {
	if len(current) == 0 {
		return nil, versionRefused("the nodes' present version is not known, and none is ready to tell it", fixRevertAndRun, target)
	}
	var steps []upgrade.Step
	for _, from := range current {
		step, err := upgrade.NewStep(from, target)
		if err != nil {
			return nil, versionRefused("berth cannot read the nodes' version "+from, fixRevert, target)
		}
		if why := step.Refusal(); why != "" {
			return nil, versionRefused(why, fixRevert, target)
		}
		steps = append(steps, step)
	}
	return steps, nil
}

func versionRefused(why, fix, target string) error {
	return reconcile.Stalled(reasonVersionRefused,
		"%s. No edit reaches the nodes until you %s. To go on at the risk of their data, set the annotation %s=%s",
		why, fix, specs.AllowVersionAnnotation, target)
}

// cleanUpVersionChange removes what a change of version needed, once the stored record shows the change.
func (s *syncer) cleanUpVersionChange(ctx context.Context, last, next statefulset.Record) error {
	if last.Version != "" && last.Version == s.cluster.Annotations[specs.AllowVersionAnnotation] {
		// If the annotation stayed, it would let a later downgrade through.
		s.annotations[specs.AllowVersionAnnotation] = ""
	}
	if last.Image != next.Image {
		// Until the record has the version, only the check's pod does.
		return nil
	}
	return s.applier.Remove(ctx, s.cluster, &corev1.Pod{ObjectMeta: s.broker.ChildMeta(s.broker.VersionCheckName())})
}
