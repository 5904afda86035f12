package topology

import (
	"net/url"
	"slices"
	"strings"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/management"
	"berth.dev/berth/internal/runtime/reconcile"
)

// vhostsAnnotation, beside allowedAnnotation, keeps every other namespace to the virtual hosts that it lists for that one.
// It has entries of the form NAMESPACE=VHOST, with commas or on lines of their own.
const vhostsAnnotation = "berth.dev/topology-allowed-vhosts"

const reasonVhostNotAllowed = "VhostNotAllowed"

// vhostTags are the tags of a user that reach no further than the virtual hosts in which it has permissions.
var vhostTags = []string{"management", "policymaker"}

// vhostLimit has the names of the virtual hosts that a namespace may use. One that ends in * stands for all that begin so.
type vhostLimit []string

// limitOf reports whether the namespace has a limit, given the annotations of the cluster or the Secret that the reference names.
// An entry that cannot be read allows nothing.
func limitOf(ref reference, annotations map[string]string, namespace string) (_ vhostLimit, isLimited bool) {
	list, hasList := annotations[vhostsAnnotation]
	if !hasList || namespace == ref.Namespace {
		return nil, false
	}
	var limit vhostLimit
	for entry := range strings.SplitSeq(strings.ReplaceAll(list, "\n", ","), ",") {
		name, vhost, _ := strings.Cut(entry, "=")
		name = strings.TrimSpace(name)
		if name == namespace || name == "*" {
			limit = append(limit, strings.ReplaceAll(strings.TrimSpace(vhost), "{namespace}", namespace))
		}
	}
	return limit, true
}

func (l vhostLimit) allows(vhost string) bool {
	return vhost != "" && slices.ContainsFunc(l, func(allowed string) bool {
		prefix, isPrefix := strings.CutSuffix(allowed, "*")
		return vhost == allowed || (isPrefix && strings.HasPrefix(vhost, prefix))
	})
}

// check returns a WaitingError if the spec alone shows that the object reaches past the limit.
func (l vhostLimit) check(ref reference, object Object) error {
	if user, isUser := object.(*rabbitmqv1.User); isUser {
		for _, tag := range user.Spec.Tags {
			if !slices.Contains(vhostTags, tag) {
				return reconcile.Waiting("TagNotAllowed",
					"the tag %s reaches every virtual host, and %s keeps this namespace to its own: remove the tag", tag, ref)
			}
		}
		return nil
	}
	if vhost := vhostNameOf(object); !l.allows(vhost) {
		return reconcile.Waiting(reasonVhostNotAllowed,
			"this namespace may not use the virtual host %q: choose one of its own, or have %s=%s added to the annotation %s of %s",
			vhost, object.GetNamespace(), vhost, vhostsAnnotation, ref)
	}
	return nil
}

// vhostNameOf is empty for a User.
func vhostNameOf(object Object) string {
	switch o := object.(type) {
	case *rabbitmqv1.Vhost:
		return string(o.Spec.Name)
	case *rabbitmqv1.Permission:
		return string(o.Spec.Vhost)
	case *rabbitmqv1.TopicPermission:
		return string(o.Spec.Vhost)
	case *rabbitmqv1.Policy:
		return string(o.Spec.Vhost)
	case *rabbitmqv1.OperatorPolicy:
		return string(o.Spec.Vhost)
	case *rabbitmqv1.Exchange:
		return string(o.Spec.Vhost)
	case *rabbitmqv1.Queue:
		return string(o.Spec.Vhost)
	case *rabbitmqv1.Binding:
		return string(o.Spec.Vhost)
	case *rabbitmqv1.Federation:
		return string(o.Spec.Vhost)
	case *rabbitmqv1.Shovel:
		return string(o.Spec.Vhost)
	}
	return ""
}

// checkURIs looks at those of a shovel or an upstream. Through one with no host, the broker opens its own virtual hosts with no login.
func (l vhostLimit) checkURIs(parameter management.Parameter) error {
	for _, setting := range slices.Concat(upstreamURIs, shovelURIs) {
		uris, _ := parameter.Value[setting.name].([]string)
		for _, text := range uris {
			uri, err := url.Parse(text)
			hasLogin := err == nil && uri.Hostname() != "" && uri.User.Username() != ""
			isOwn := err == nil && uri.Host == "" && l.allows(strings.TrimPrefix(uri.Path, "/"))
			if !hasLogin && !isOwn {
				return reconcile.Waiting(reasonVhostNotAllowed,
					"each URI under the key %s of its Secret must have a host and a username, or be amqp:///VHOST with one of this namespace's own",
					setting.secretKey)
			}
		}
	}
	return nil
}

// checkLimit returns a WaitingError if what the object asks for reaches past its namespace's limit in a way that its spec does not show.
func (s *syncer) checkLimit(it *item, desired management.Entity) error {
	limit, isLimited := limitOf(s.reference, s.target.annotations, it.object.GetNamespace())
	if !isLimited {
		return nil
	}
	switch desired := desired.(type) {
	case management.Parameter:
		return limit.checkURIs(desired)
	case management.User:
		return s.checkUserIsOwn(it, desired)
	case management.Permission:
		return s.checkGranteeIsOwn(it, desired.User)
	case management.TopicPermission:
		return s.checkGranteeIsOwn(it, desired.User)
	}
	return nil
}

// checkUserIsOwn keeps a namespace from setting the password of someone else's user, since users belong to no virtual host.
func (s *syncer) checkUserIsOwn(it *item, desired management.User) error {
	if last := statusOf(it.object).Declared; last.Broker == s.broker.id && last.Path == desired.Path() {
		return nil
	}
	users, err := s.users()
	if err != nil {
		return err
	}
	found := users[desired.Path()]
	// To know the password is to have the user. That also covers a pass that was killed before it wrote the status.
	knowsPassword := found != nil && desired.Password+desired.PasswordHash != "" && desired.Diff(found) == ""
	if found == nil || knowsPassword {
		return nil
	}
	it.credentials = nil
	return reconcile.Waiting("UserTaken", "the broker has a user %q that this namespace did not make: choose another username", desired.Name)
}

// checkGranteeIsOwn keeps a namespace from choosing the virtual host in someone else's binding.
func (s *syncer) checkGranteeIsOwn(it *item, username string) error {
	namespace := it.object.GetNamespace()
	isOwn := func(user *item) bool {
		return user.object.GetNamespace() == namespace && user.credentials != nil && user.credentials.username == username
	}
	if slices.ContainsFunc(s.items[userKind], isOwn) {
		return nil
	}
	return reconcile.Waiting(reasonUserMissing,
		"no User of this namespace has the username %q, and it may give permissions to no other", username)
}
