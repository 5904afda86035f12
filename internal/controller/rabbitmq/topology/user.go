package topology

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/management"
	"berth.dev/berth/internal/controller/rabbitmq/specs"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/status"
)

const (
	hashKey           = "passwordHash"
	credentialsSuffix = "-user-credentials"
)

// account is a User with its credentials.
type account struct {
	object *rabbitmqv1.User
	// secret is the one that the password is read from.
	secret, username, password string
	// binding is set once that Secret is up to date.
	binding string
}

func notOwned(name string) status.Outcome {
	return status.Waiting("SecretNotOwned", "Secret %s belongs to something else: delete it, or rename the User", name)
}

func (p *pass) wantUser(ctx context.Context, it *item, user *rabbitmqv1.User) error {
	secret, err := p.credentialsOf(ctx, it, user)
	if secret == nil {
		return err
	}
	a := &account{object: user, secret: secret.Name, username: string(secret.Data[specs.UsernameKey]), password: string(secret.Data[specs.PasswordKey])}
	wanted := management.User{
		Name: a.username, Tags: user.Spec.Tags, Password: a.password,
		Limits: limitsOf(map[string]*int32{"max-connections": user.Spec.Limits.Connections, "max-channels": user.Spec.Limits.Channels}),
	}
	if hash, isGiven := secret.Data[hashKey]; isGiven {
		wanted.Password, wanted.PasswordHash = "", strings.TrimSpace(string(hash))
		if !management.IsHashOf(wanted.PasswordHash, a.password) {
			a.password = ""
		}
	}
	switch {
	case !management.Addressable(a.username) || strings.ContainsAny(a.username, "\r\n"):
		it.obstacle = status.Waiting("SecretUnusable", "the username in Secret %s must be one line, and neither . nor ..", secret.Name)
	case wanted.PasswordHash != "" && !management.IsHash(wanted.PasswordHash):
		it.obstacle = status.Waiting("SecretUnusable", "%s in Secret %s must be a salted SHA-512 hash, in base64", hashKey, secret.Name)
	case a.username == p.api.Username:
		it.obstacle = status.Waiting("OwnUser", "Secret %s names the user that berth logs in with, which a User could lock out: choose another username", secret.Name)
	default:
		it.wanted, it.user = wanted, a
	}
	return nil
}

// credentialsOf makes up what is not imported, and stores it before the broker sees it.
func (p *pass) credentialsOf(ctx context.Context, it *item, user *rabbitmqv1.User) (*corev1.Secret, error) {
	var username string
	if from := user.Spec.ImportCredentialsSecret; from != nil {
		secret, err := p.secret(ctx, user.Namespace, from.Name)
		if secret == nil || len(secret.Data[specs.UsernameKey]) == 0 {
			it.obstacle = status.Waiting("SecretMissing", "Secret %s must exist, with the key username", from.Name)
			return nil, err
		}
		if _, hasHash := secret.Data[hashKey]; hasHash || len(secret.Data[specs.PasswordKey]) > 0 {
			return p.unlessSuperseded(ctx, it, user, secret)
		}
		username = string(secret.Data[specs.UsernameKey])
	}
	name := user.Name + credentialsSuffix
	if it.isDeleting() {
		return p.secret(ctx, user.Namespace, name)
	}
	secret, err := p.keepSecret(ctx, user, name, corev1.SecretTypeOpaque, func(data map[string][]byte) {
		data[specs.UsernameKey] = []byte(cmp.Or(username, string(data[specs.UsernameKey]), user.Status.Username, "user_"+strings.ToLower(rand.Text())))
		data[specs.PasswordKey] = []byte(cmp.Or(string(data[specs.PasswordKey]), rand.Text()))
	})
	if errors.Is(err, kube.ErrNotOwned) {
		it.obstacle = notOwned(name)
		return nil, nil
	}
	return secret, err
}

// unlessSuperseded guards a User that berth takes over. Older versions of RabbitMQ's own operator copied the imported Secret
// once, and from then on read the copy, so it is the copy that applications may be using.
func (p *pass) unlessSuperseded(ctx context.Context, it *item, user *rabbitmqv1.User, imported *corev1.Secret) (*corev1.Secret, error) {
	used := user.Status.Credentials
	if user.Status.Declared.Path != "" || used == nil || used.Name != user.Name+credentialsSuffix {
		return imported, nil
	}
	copied, err := p.secret(ctx, user.Namespace, used.Name)
	if err != nil {
		return nil, err
	}
	differs := func(key string) bool {
		value, found := copied.Data[key]
		return found && !bytes.Equal(value, imported.Data[key])
	}
	switch {
	case copied == nil || !slices.ContainsFunc([]string{specs.UsernameKey, specs.PasswordKey, hashKey}, differs):
		return imported, nil
	case it.isDeleting():
		return copied, nil
	}
	it.obstacle = status.Waiting("CredentialsDiffer", "the former operator used Secret %s, and berth would use %s, which differs: copy the credentials there, or delete %[1]s to change them", used.Name, imported.Name)
	return nil, nil
}

func (p *pass) keepSecret(ctx context.Context, user *rabbitmqv1.User, name string, kind corev1.SecretType, fill func(map[string][]byte)) (*corev1.Secret, error) {
	stored, err := p.secret(ctx, user.Namespace, name)
	switch {
	case err != nil:
		return nil, err
	case stored == nil:
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: user.Namespace, Name: name}, Type: kind, Data: map[string][]byte{}}
		fill(secret.Data)
		if err := controllerutil.SetControllerReference(user, secret, kube.Scheme, controllerutil.WithBlockOwnerDeletion(false)); err != nil {
			return nil, err
		} else if err := p.client.Create(ctx, secret); err != nil {
			return nil, err
		}
		return secret, nil
	case !metav1.IsControlledBy(stored, user):
		return nil, kube.ErrNotOwned
	}
	secret := stored.DeepCopy()
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	fill(secret.Data)
	if !equality.Semantic.DeepEqual(secret.Data, stored.Data) {
		if err := p.client.Update(ctx, secret); err != nil {
			return nil, kube.StaleIfGone(err)
		}
	}
	return secret, nil
}

// publish writes the binding, which must never have a password that the broker has not accepted.
func (p *pass) publish(ctx context.Context, a *account, vhost string) (status.Outcome, error) {
	login := management.Escape(a.username)
	if a.password != "" {
		login += ":" + management.Escape(a.password)
	}
	uri := p.target.scheme + "://" + login + "@" + net.JoinHostPort(p.target.service["host"], p.target.service["port"])
	if vhost != "" {
		uri = management.Path(uri, vhost)
	}
	name := a.object.Name + "-user-binding"
	_, err := p.keepSecret(ctx, a.object, name, "servicebinding.io/rabbitmq", func(data map[string][]byte) {
		clear(data)
		for key, value := range objectmeta.Merged(p.target.service, map[string]string{
			"type": "rabbitmq", "provider": "rabbitmq", specs.UsernameKey: a.username, specs.PasswordKey: a.password, "virtual-host": vhost, "uri": uri,
		}) {
			if value != "" {
				data[key] = []byte(value)
			}
		}
	})
	if errors.Is(err, kube.ErrNotOwned) {
		return notOwned(name), nil
	} else if err == nil {
		a.binding = name
	}
	return declared, err
}

// homes has the virtual host of each username's oldest Permission.
func (p *pass) homes() map[string]string {
	homes := map[string]string{}
	for _, it := range p.items[kindNamed("Permission")] {
		if permission, known := it.wanted.(management.Permission); known && !it.isDeleting() {
			homes[permission.User] = cmp.Or(homes[permission.User], permission.Vhost)
		}
	}
	return homes
}

func (p *pass) wantGrant(ctx context.Context, it *item, grantee rabbitmqv1.Grantee, grant func(username string) management.Entity) error {
	if grantee.User != "" {
		it.wanted = grant(string(grantee.User))
		return nil
	}
	name := grantee.UserReference.Name
	for _, user := range p.items[kindNamed("User")] {
		if user.user != nil && user.GetNamespace() == it.GetNamespace() && user.GetName() == name {
			it.wanted, it.user = grant(user.user.username), user.user
			return nil
		}
	}
	user, err := kube.Find[rabbitmqv1.User](ctx, p.client, it.GetNamespace(), name)
	switch {
	case user == nil:
		it.obstacle = status.Waiting("UserMissing", "there is no User %s", name)
	case user.Status.Username == "":
		it.obstacle = status.Waiting("UserMissing", "User %s is not declared: %s", name, outcomeOf(user).Message)
	default:
		it.wanted, it.user = grant(user.Status.Username), &account{object: user}
	}
	return err
}
