package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/rabbitmq/specs"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/pdb"
)

// ensureChildren applies the objects that the StatefulSet's pods need, and deletes those that they no longer do.
func (s *syncer) ensureChildren(ctx context.Context, service *corev1.Service, scale scale) error {
	config, err := s.serverConfig(ctx, min(s.broker.Replicas(), scale.replicas))
	if err != nil {
		return err
	}
	wanted := []client.Object{s.broker.NodesService(), service, s.broker.PluginsConfig(), config, s.broker.ServiceAccount()}
	var unwanted []client.Object

	role, binding := s.broker.PeerDiscovery()
	if needsPeerDiscoveryRole(s.cluster.Annotations[specs.VersionAnnotation]) {
		wanted = append(wanted, role, binding)
	} else {
		unwanted = append(unwanted, binding, role)
	}

	podLabels := s.broker.ChildMeta("").Labels
	if s.snapshot.Set != nil {
		podLabels = s.snapshot.Set.Spec.Template.Labels
	}
	hasOwnBudget, err := pdb.HasAnother(ctx, s.client, s.cluster, podLabels)
	if err != nil {
		return err
	}
	if hasOwnBudget {
		unwanted = append(unwanted, s.broker.DisruptionBudget())
	} else {
		wanted = append(wanted, s.broker.DisruptionBudget())
	}

	for _, child := range wanted {
		if _, err := s.applier.Apply(ctx, s.cluster, child); err != nil {
			return err
		}
	}
	for _, child := range unwanted {
		if err := s.applier.Remove(ctx, s.cluster, child); err != nil {
			return err
		}
	}
	return nil
}

// needsPeerDiscoveryRole is true unless the nodes are known to run 4.1 or later.
func needsPeerDiscoveryRole(runningVersion string) bool {
	running, err := version.ParseGeneric(runningVersion)
	return err != nil || running.LessThan(version.MajorMinor(4, 1))
}

// serverConfig retains the stored files while an update is pending, since a pod that is replaced reads them again.
func (s *syncer) serverConfig(ctx context.Context, nodes int32) (*corev1.ConfigMap, error) {
	config := s.broker.ServerConfig(nodes)
	if !s.updatePending {
		return config, nil
	}
	stored, err := kube.Find[corev1.ConfigMap](ctx, s.client, config.Namespace, config.Name)
	if err != nil {
		return nil, err
	}
	if stored != nil {
		config.Data = specs.WithSizeHint(stored.Data, nodes)
	}
	return config, nil
}
