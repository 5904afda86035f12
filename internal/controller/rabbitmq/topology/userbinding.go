package topology

import (
	"context"
	"maps"
	"net"

	"berth.dev/berth/internal/controller/rabbitmq/management"
	"berth.dev/berth/internal/controller/rabbitmq/specs"
	"berth.dev/berth/internal/runtime/objectmeta"
)

const bindingSuffix = "-user-binding"

// ensureBinding writes the Secret that a ServiceBinding projects. It must never have a password that the broker has not accepted.
func (s *syncer) ensureBinding(ctx context.Context, login *credentials, vhost string) error {
	entries := bindingEntries(s.target, login, vhost)
	_, err := s.ensureSecret(ctx, login.user, login.user.Name+bindingSuffix, "servicebinding.io/rabbitmq", func(data map[string][]byte) {
		clear(data)
		for key, value := range entries {
			data[key] = []byte(value)
		}
	})
	return err
}

// bindingEntries leaves out those that are empty.
func bindingEntries(broker target, login *credentials, vhost string) map[string]string {
	userInfo := management.Escape(login.username)
	if login.password != "" {
		userInfo += ":" + management.Escape(login.password)
	}
	uri := broker.scheme + "://" + userInfo + "@" + net.JoinHostPort(broker.service["host"], broker.service["port"])
	if vhost != "" {
		uri = management.Path(uri, vhost)
	}
	entries := objectmeta.Merged(broker.service, map[string]string{
		"type":            "rabbitmq",
		"provider":        "rabbitmq",
		specs.UsernameKey: login.username,
		specs.PasswordKey: login.password,
		"virtual-host":    vhost,
		"uri":             uri,
	})
	maps.DeleteFunc(entries, func(_, value string) bool { return value == "" })
	return entries
}

// defaultVhosts gives each username the virtual host of its oldest Permission. The permissions come oldest first.
func defaultVhosts(permissions []*item) map[string]string {
	vhosts := map[string]string{}
	for _, it := range permissions {
		permission, isKnown := it.desired.(management.Permission)
		if isKnown && !it.isDeleting() && vhosts[permission.User] == "" {
			vhosts[permission.User] = permission.Vhost
		}
	}
	return vhosts
}
