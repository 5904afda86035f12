package topology

import (
	"context"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/management"
	"berth.dev/berth/internal/controller/rabbitmq/topologystatus"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

// setDesired works out what the object asks the broker to have, or why that is not known. It returns only failures.
func (s *syncer) setDesired(ctx context.Context, it *item) error {
	entity, err := s.desiredEntity(ctx, it)
	if err == nil {
		err = s.checkLimit(it, entity)
	}
	if err == nil {
		it.desired = entity
		return nil
	}
	it.desiredErr = err
	if reconcile.IsFailure(err) {
		return err
	}
	return nil
}

func (s *syncer) desiredEntity(ctx context.Context, it *item) (management.Entity, error) {
	switch object := it.object.(type) {
	case *rabbitmqv1.User:
		return s.desiredUser(ctx, it, object)
	case *rabbitmqv1.Permission:
		username, err := s.resolveGrantee(ctx, it, object.Spec.Grantee)
		if err != nil {
			return nil, err
		}
		return permissionOf(object.Spec, username), nil
	case *rabbitmqv1.TopicPermission:
		username, err := s.resolveGrantee(ctx, it, object.Spec.Grantee)
		if err != nil {
			return nil, err
		}
		return topicPermissionOf(object.Spec, username), nil
	case *rabbitmqv1.Federation:
		secretName := object.Spec.URISecret.Name
		secret, err := s.findSecret(ctx, object.Namespace, secretName)
		if err != nil {
			return nil, err
		}
		return withURIs(upstreamOf(object.Spec), secretName, secret, upstreamURIs)
	case *rabbitmqv1.Shovel:
		secretName := object.Spec.URISecret.Name
		secret, err := s.findSecret(ctx, object.Namespace, secretName)
		if err != nil {
			return nil, err
		}
		return withURIs(shovelOf(object.Spec), secretName, secret, shovelURIs)
	}
	return entityFromSpec(it.object)
}

// resolveGrantee returns the username that a permission is for, and sets the item's grantee if that is a User.
func (s *syncer) resolveGrantee(ctx context.Context, it *item, grantee rabbitmqv1.Grantee) (string, error) {
	if grantee.User != "" {
		return string(grantee.User), nil
	}
	namespace, name := it.object.GetNamespace(), grantee.UserReference.Name
	// A User of this pass may have a username that its status does not show yet.
	for _, other := range s.items[userKind] {
		if other.credentials != nil && other.object.GetNamespace() == namespace && other.object.GetName() == name {
			it.grantee = other.credentials.user
			return other.credentials.username, nil
		}
	}
	user, err := kube.Find[rabbitmqv1.User](ctx, s.client, namespace, name)
	switch {
	case err != nil:
		return "", err
	case user == nil:
		return "", reconcile.Waiting(reasonUserMissing, "there is no User %s", name)
	case user.Status.Username == "":
		return "", reconcile.Waiting(reasonUserMissing, "User %s is not declared: %s", name, topologystatus.OutcomeOf(user).Message)
	}
	it.grantee = user
	return user.Status.Username, nil
}
