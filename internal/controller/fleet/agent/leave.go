package agent

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
)

const (
	// leavingSecret has the credentials where no agent looks, so that an interrupted berth leave can go on.
	leavingSecret = "hub-leaving"
	// StopsWithin is how soon an agent stops acting once its credentials are gone.
	StopsWithin = credentialsPoll + time.Second
)

// LoadLeaving is Load, but also finds the credentials of a member whose berth leave was interrupted.
func LoadLeaving(ctx context.Context, member client.Reader) (Credentials, error) {
	c, err := Load(ctx, member)
	if errors.Is(err, ErrNotJoined) {
		return loadFrom(ctx, member, leavingSecret)
	}
	return c, err
}

// BeginLeave moves the credentials out of the agent's reach, and returns their last state.
func BeginLeave(ctx context.Context, member client.Client) (Credentials, error) {
	c, err := Load(ctx, member)
	if errors.Is(err, ErrNotJoined) {
		return loadFrom(ctx, member, leavingSecret)
	}
	if err != nil {
		return c, err
	}
	if err := FinishLeave(ctx, member); err != nil {
		return c, err
	}
	c.resourceVersion = ""
	if err := c.saveTo(ctx, member, leavingSecret); err != nil {
		return c, err
	}
	return c, client.IgnoreNotFound(member.Delete(ctx, secretNamed(SecretName)))
}

// FinishLeave deletes what BeginLeave has kept.
func FinishLeave(ctx context.Context, member client.Client) error {
	return client.IgnoreNotFound(member.Delete(ctx, secretNamed(leavingSecret)))
}

// ReportLeft tells the hub that the cluster has left, with the one right that a member has for that: to write its status.
func (c *Credentials) ReportLeft(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	hub, err := newHubClient(c.Config(), nil)
	if err != nil {
		return err
	}
	return kube.Retry(func() error {
		cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, hub, "", c.Cluster)
		if err != nil {
			return err
		}
		if cluster == nil {
			return nil
		}
		return kube.UpdateStatus(ctx, hub, cluster, func() {
			const reason = "ManagedClusterLeft"
			conditions := status.ConditionsOf(cluster, &cluster.Status.Conditions)
			conditions.Set(api.ConditionLeft, true, reason, "its agent "+c.Agent+" has ended, and it keeps what it ran")
			conditions.Set(clusterv1.ManagedClusterConditionJoined, false, reason, "it has left")
			conditions.SetStatus(clusterv1.ManagedClusterConditionAvailable, metav1.ConditionUnknown, reason, "it has left")
			conditions.Remove(api.ConditionDataLeft)
		})
	})
}
