package agent

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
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

func secretNamed(name string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: name}}
}

// LoadLeaving is Load, but also finds the credentials of a member that is half-way out.
func LoadLeaving(ctx context.Context, member client.Reader) (Credentials, error) {
	c, err := Load(ctx, member)
	if errors.Is(err, ErrNotJoined) {
		return load(ctx, member, leavingSecret)
	}
	return c, err
}

// TakeAway moves the credentials out of the agent's reach, and returns their last state.
func TakeAway(ctx context.Context, member client.Client) (Credentials, error) {
	c, err := Load(ctx, member)
	if errors.Is(err, ErrNotJoined) {
		return load(ctx, member, leavingSecret)
	} else if err != nil {
		return c, err
	}
	if err := Forget(ctx, member); err != nil {
		return c, err
	}
	c.version = ""
	if err := c.save(ctx, member, leavingSecret); err != nil {
		return c, err
	}
	return c, client.IgnoreNotFound(member.Delete(ctx, secretNamed(SecretName)))
}

// Forget deletes what TakeAway has kept.
func Forget(ctx context.Context, member client.Client) error {
	return client.IgnoreNotFound(member.Delete(ctx, secretNamed(leavingSecret)))
}

// SayGoodbye tells the hub that the cluster has left, with the one right that a member has for that: to write its status.
func (c *Credentials) SayGoodbye(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	hub, err := client.New(c.Config(), client.Options{Scheme: kube.Scheme, Mapper: hubKinds, FieldOwner: "berth-agent"})
	if err != nil {
		return err
	}
	return kube.Retry(func() error {
		cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, hub, "", c.Cluster)
		if cluster == nil {
			return err
		}
		return kube.UpdateStatus(ctx, hub, cluster, func() {
			const reason = "ManagedClusterLeft"
			conditions := status.ConditionsOf(cluster, &cluster.Status.Conditions)
			conditions.Set(api.ConditionLeft, true, reason, "its agent "+c.Agent+" has ended, and it keeps what it ran")
			conditions.Set(clusterv1.ManagedClusterConditionJoined, false, reason, "it has left")
			conditions.SetStatus(clusterv1.ManagedClusterConditionAvailable, metav1.ConditionUnknown, reason, "it has left")
			meta.RemoveStatusCondition(&cluster.Status.Conditions, api.ConditionDataLeft)
		})
	})
}
