package users

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/runtime/kube"
)

const bindingType corev1.SecretType = "servicebinding.io/mysql"

// applyBindings applies a Secret for root and for each declared user, removes the others, and names them in the status.
func (s *syncer) applyBindings(ctx context.Context) error {
	certificate, err := s.readSecretData(ctx, s.cluster.TLSName())
	if err != nil {
		return err
	}
	stored, err := s.listBindings(ctx)
	if err != nil {
		return err
	}
	nameByUser := map[string]string{}
	for _, account := range s.accounts.wanted.Accounts {
		name := s.cluster.BindingName(account.Name)
		password, hasBinding := s.accounts.bindingPassword(account, stored[name])
		if !hasBinding {
			continue
		}
		account.Password = password
		binding := &corev1.Secret{
			ObjectMeta: s.cluster.Meta(name, specs.MySQL),
			Type:       bindingType,
			Data:       s.cluster.BindingData(account, certificate[specs.CAKey]),
		}
		if _, err := s.applier.Apply(ctx, s.cluster.PerconaServerMySQL, binding); err != nil {
			return err
		}
		nameByUser[account.Name] = name
	}
	// A user whose declaration was rejected retains the binding that it has.
	for _, user := range s.accounts.wanted.Unchanged {
		if name := s.cluster.BindingName(user); stored[name] != nil {
			nameByUser[user] = name
		}
	}
	for _, name := range nameByUser {
		delete(stored, name)
	}
	var errs []error
	for _, unwanted := range stored {
		errs = append(errs, s.applier.Remove(ctx, s.cluster.PerconaServerMySQL, unwanted))
	}
	if name := nameByUser[specs.Root]; name != "" {
		s.cluster.Status.Binding = &corev1.LocalObjectReference{Name: name}
	}
	delete(nameByUser, specs.Root)
	s.cluster.Status.UserBindings = nameByUser
	return errors.Join(errs...)
}

// listBindings returns the cluster's binding Secrets by name.
func (s *syncer) listBindings(ctx context.Context) (map[string]*corev1.Secret, error) {
	var list corev1.SecretList
	err := s.client.List(ctx, &list, client.InNamespace(s.cluster.Namespace), client.MatchingLabels(s.cluster.ClusterSelector()))
	if err != nil {
		return nil, err
	}
	bindings := map[string]*corev1.Secret{}
	for _, secret := range kube.Pointers(list.Items) {
		if secret.Type == bindingType {
			bindings[secret.Name] = secret
		}
	}
	return bindings, nil
}
