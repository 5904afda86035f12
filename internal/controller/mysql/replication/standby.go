package replication

import (
	"context"
	"crypto/x509"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/conditions"
	"berth.dev/berth/internal/controller/mysql/failover"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/digest"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
)

// maxSourcePassword is the longest password that a replica sends whole.
const maxSourcePassword = 32

func (s *syncer) readFollowing(ctx context.Context) error {
	var secret *corev1.Secret
	if follow := s.cluster.Spec.Follow; follow != nil && s.observed.Record.Term.Primary == failover.NoMember {
		var err error
		secret, err = s.secrets.Find(ctx, client.ObjectKey{Namespace: s.cluster.Namespace, Name: follow.SecretName})
		if err != nil {
			return err
		}
	}
	s.observed.following = followingOf(s.cluster, secret)
	return nil
}

// followingOf takes the Secret that spec.follow names, which may be nil.
func followingOf(cluster specs.Cluster, secret *corev1.Secret) failover.Following {
	following := failover.Following{
		Enabled:   cluster.Spec.Follow != nil,
		Promotion: perconav1.Promotion(cluster.Annotations[perconav1.PromoteAnnotation]),
	}
	source, err := externalSource(cluster.Spec.Follow, secret, following.Promotion)
	if err != nil {
		outcome := reconcile.OutcomeOf(err)
		following.SourceProblem = failover.Problem{
			Reason:    outcome.Reason,
			Message:   outcome.Message,
			NeedsUser: outcome.State == status.StateStalled,
		}
		source = &member.ExternalSource{ID: "none"}
	}
	following.Source = *source
	return following
}

// externalSource returns the server that the members are to follow, or a wait or a stall that says why there is none.
func externalSource(follow *perconav1.Follow, secret *corev1.Secret, promotion perconav1.Promotion) (*member.ExternalSource, error) {
	switch {
	case promotion == perconav1.PromoteByForce:
		return nil, reconcile.Waiting("Promoting", "the members receive no more from the source")
	case follow == nil:
		return nil, conditions.Invalid(
			"spec.follow was removed from a standby, which stays read-only: put it back, or run berth promote --force")
	case secret == nil:
		return nil, reconcile.Waiting("SecretNotFound", "follow.secretName: there is no Secret %s", follow.SecretName)
	}
	// Anyone who reaches a member can read the ID, so it is not made from the password.
	id := digest.Short(fmt.Sprintln(*follow, secret.UID, secret.ResourceVersion, promotion), 8)
	source := &member.ExternalSource{
		ID:        id,
		Host:      follow.Host,
		Port:      int(follow.Port),
		User:      string(secret.Data["username"]),
		Password:  string(secret.Data[specs.PasswordKey]),
		Promoting: promotion != "",
	}
	verifies := follow.SSLMode != "REQUIRED"
	if verifies {
		source.CA = secret.Data[specs.CAKey]
		source.VerifyName = follow.SSLMode != "VERIFY_CA"
	}
	switch {
	case source.User == "" || source.Password == "":
		return nil, conditions.Invalid("Secret %s needs the keys username and password", secret.Name)
	case len(source.Password) > maxSourcePassword:
		return nil, conditions.Invalid("the password in Secret %s has over %d bytes, which MySQL cannot replicate with: "+
			"give the account a shorter one", secret.Name, maxSourcePassword)
	case verifies && !x509.NewCertPool().AppendCertsFromPEM(source.CA):
		return nil, conditions.Invalid("Secret %s needs the source's authority as ca.crt, in PEM; "+
			"or set follow.sslMode to REQUIRED, which checks no certificate", secret.Name)
	}
	return source, nil
}

// InferFollowing takes a standby's source from the members' responses, for a caller that may not read Secrets.
func (o *Observation) InferFollowing() {
	cluster := o.Workload.Cluster
	o.following = followingOf(cluster, nil)
	if cluster.Spec.Follow == nil || o.following.Promotion == perconav1.PromoteByForce {
		return
	}
	o.following.Source.Host = cluster.Spec.Follow.Host
	o.following.SourceProblem.Message = conditions.Of(cluster).Outcome().Message
	for _, state := range o.Responses.States() {
		if state.SourceStatus.ID != "" {
			o.following.Source.ID = state.SourceStatus.ID
			o.following.Source.Host = state.Replica.Source
		}
	}
}

type memberKey struct {
	cluster types.UID
	ordinal int
}

// measureUnresponsiveness counts from when this process first missed each member of a standby.
func (s *syncer) measureUnresponsiveness() {
	term := s.observed.Record.Term
	if !term.Standby {
		return
	}
	s.observed.unresponsiveFor = map[int]time.Duration{}
	for ordinal := range term.Members {
		key := memberKey{cluster: s.cluster.UID, ordinal: ordinal}
		if s.observed.member(ordinal).Running {
			s.unresponsiveSince.Remove(key)
		} else if since, isKnown := s.unresponsiveSince.Get(key); isKnown {
			s.observed.unresponsiveFor[ordinal] = s.pass.Now().Sub(since.(time.Time))
		} else {
			s.unresponsiveSince.Add(key, s.pass.Now())
		}
	}
}

// confirmPromotionRequest prevents a request that was withdrawn, and is still in the cache, from being carried out.
func (s *syncer) confirmPromotionRequest(ctx context.Context) error {
	latest, err := kube.Find[perconav1.PerconaServerMySQL](ctx, s.live, s.cluster.Namespace, s.cluster.Name)
	if err != nil {
		return err
	}
	if latest == nil || latest.Annotations[perconav1.PromoteAnnotation] != string(s.observed.following.Promotion) {
		return kube.ErrStale
	}
	return nil
}

// removePromotionRequest does so once the cluster takes writes.
func (s *syncer) removePromotionRequest(ctx context.Context, plan failover.Plan) error {
	if plan.Primary == failover.NoMember || s.observed.following.Promotion == "" {
		return nil
	}
	cluster := s.cluster.PerconaServerMySQL
	return kube.StaleIfGone(kube.Patch(ctx, s.live, cluster, func() { delete(cluster.Annotations, perconav1.PromoteAnnotation) }))
}
