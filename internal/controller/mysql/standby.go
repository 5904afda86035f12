package mysql

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/failover"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/kube"
)

const (
	reasonStandby = "Standby"
	// maxSourcePassword is the longest that a replica sends whole.
	maxSourcePassword = 32
)

// followingOf takes spec.follow's Secret, which may be nil.
func followingOf(c specs.Cluster, secret *corev1.Secret) failover.Following {
	follow := c.Spec.Follow
	f := failover.Following{Asked: follow != nil, Promotion: perconav1.Promotion(c.Annotations[perconav1.PromoteAnnotation])}
	lack := func(isMistake bool, reason, format string, args ...any) failover.Following {
		f.Outside.ID, f.Lack = "none", failover.Finding{Reason: reason, Message: fmt.Sprintf(format, args...), Decision: isMistake}
		return f
	}
	switch {
	case f.Promotion == perconav1.PromoteByForce:
		return lack(false, "Promoting", "the members receive no more from the source")
	case follow == nil:
		return lack(true, reasonInvalid, "spec.follow was removed from a standby, which stays read-only: put it back, or run berth promote --force")
	case secret == nil:
		return lack(false, "SecretNotFound", "follow.secretName: there is no Secret %s", follow.SecretName)
	}
	o := member.ExternalSource{Host: follow.Host, Port: int(follow.Port), User: string(secret.Data["username"]), Password: string(secret.Data[specs.PasswordKey])}
	if follow.SSLMode != "REQUIRED" {
		o.CA, o.VerifyName = secret.Data[specs.CAKey], follow.SSLMode != "VERIFY_CA"
	}
	switch {
	case o.User == "" || o.Password == "":
		return lack(true, reasonInvalid, "Secret %s needs the keys username and password", secret.Name)
	case len(o.Password) > maxSourcePassword:
		return lack(true, reasonInvalid, "the password in Secret %s has over %d bytes, which MySQL cannot replicate with: give the account a shorter one", secret.Name, maxSourcePassword)
	case follow.SSLMode != "REQUIRED" && !x509.NewCertPool().AppendCertsFromPEM(o.CA):
		return lack(true, reasonInvalid, "Secret %s needs the source's authority as ca.crt, in PEM; or set follow.sslMode to REQUIRED, which checks no certificate", secret.Name)
	}
	// Anyone who reaches a member can read the ID, so it is not made from the password.
	o.ID = fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendln(nil, *follow, secret.UID, secret.ResourceVersion, f.Promotion)))
	o.Promoting = f.Promotion != ""
	f.Outside = o
	return f
}

func (p *tending) readFollowing(ctx context.Context) (err error) {
	var secret *corev1.Secret
	if p.Spec.Follow != nil && p.record.term.Primary == failover.Nobody {
		secret, err = p.secrets.Find(ctx, client.ObjectKey{Namespace: p.Namespace, Name: p.Spec.Follow.SecretName})
	}
	p.following = followingOf(p.Cluster, secret)
	return err
}

// noteSilences counts from when this berth first missed each member of a standby.
func (p *tending) noteSilences() {
	if !p.record.term.Standby {
		return
	}
	p.silences = map[int]time.Duration{}
	for ordinal := range p.record.term.Members {
		key := fmt.Sprint(p.UID, "/", ordinal)
		if p.member(ordinal).Running {
			p.missed.Remove(key)
		} else if since, isKnown := p.missed.Get(key); isKnown {
			p.silences[ordinal] = time.Since(since.(time.Time))
		} else {
			p.missed.Add(key, time.Now())
		}
	}
}

// guessFollowing takes the members' word for it, since whoever asks for an explanation may not read Secrets.
func (s *survey) guessFollowing() {
	s.following = followingOf(s.Cluster, nil)
	if s.Spec.Follow == nil || s.following.Promotion == perconav1.PromoteByForce {
		return
	}
	s.following.Outside.Host, s.following.Lack.Message = s.Spec.Follow.Host, conditions(s.Cluster).Outcome().Message
	for _, said := range s.answers {
		if said.err == nil && said.state.SourceStatus.ID != "" {
			s.following.Outside.ID, s.following.Outside.Host = said.state.SourceStatus.ID, said.state.Replica.Source
		}
	}
}

// confirmPromotion keeps a request that was withdrawn, and is still in the cache, from being carried out.
func (p *tending) confirmPromotion(ctx context.Context) error {
	latest, err := findCluster(ctx, p.live, client.ObjectKeyFromObject(p))
	if err == nil && (latest.PerconaServerMySQL == nil || latest.Annotations[perconav1.PromoteAnnotation] != string(p.following.Promotion)) {
		return kube.ErrStale
	}
	return err
}

// dropPromotion removes the request from a cluster that takes writes.
func (p *tending) dropPromotion(ctx context.Context, plan failover.Plan) error {
	if plan.Primary == failover.Nobody || p.following.Promotion == "" {
		return nil
	}
	return kube.StaleIfGone(kube.Patch(ctx, p.live, p.PerconaServerMySQL, func() { delete(p.Annotations, perconav1.PromoteAnnotation) }))
}

func (p *tending) reportFollowing() {
	switch c, term := conditions(p.Cluster), p.record.term; {
	case term.Standby:
		c.Set(perconav1.ConditionFollowing, true, reasonStandby, fmt.Sprintf("it is read-only until you run: berth promote -n %s %s", p.Namespace, p.Name))
	case !term.Forgone.IsZero():
		c.Set(perconav1.ConditionFollowing, false, perconav1.ReasonPromoted, "it was promoted by force, without these transactions that it had received and could not use: "+term.Forgone.String())
	case term.Followed != "":
		c.Set(perconav1.ConditionFollowing, false, perconav1.ReasonPromoted, "it has been promoted, and spec.follow has no more effect")
	default:
		c.Remove(perconav1.ConditionFollowing)
	}
}

func isStandby(ctx context.Context, reader client.Reader, c specs.Cluster) (bool, error) {
	r, err := findRecord(ctx, reader, c)
	return r.isOf(c) && r.term.Standby, err
}
