package specs

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"berth.dev/berth/internal/controller/rabbitmq/management"
	"berth.dev/berth/internal/runtime/objectmeta"
)

// The keys of Secrets.
const (
	UsernameKey = "username"
	PasswordKey = "password"
	// UserConfKey has the lines of rabbitmq.conf with which a new broker makes its first user.
	UserConfKey = "default_user.conf"
	CookieKey   = ".erlang.cookie"
)

func userConf(username, password string) (string, error) {
	userLine, userErr := confLine("default_user", username)
	passwordLine, passwordErr := confLine("default_pass", password)
	return userLine + passwordLine, cmp.Or(userErr, passwordErr)
}

const standInNote = "# berth replaces this password once the broker runs.\n"

// standInConf has a password that nobody uses. With no first user at all, the broker would let guest in.
func standInConf(username string) []byte {
	lines, err := userConf(username, rand.Text())
	if err != nil {
		lines, _ = userConf("first_user", rand.Text())
	}
	return []byte(standInNote + lines)
}

// BindingData returns the default-user Secret's entries. Credentials and entries of other people are kept from
// the stored ones. With keepScheme, so is the choice of TLS, since the running nodes may not have the spec's yet.
func (b Broker) BindingData(stored map[string][]byte, keepScheme bool) map[string][]byte {
	conf := b.Spec.Rabbitmq.AdditionalConfig
	username := cmp.Or(string(stored[UsernameKey]), confValue(conf, "default_user"), "default_user_"+strings.ToLower(rand.Text()))
	password := cmp.Or(string(stored[PasswordKey]), confValue(conf, "default_pass"), rand.Text())
	var former map[string][]byte
	if keepScheme {
		former = stored
	}
	entries, scheme := b.ServiceEntries(former)
	// With no path, a URI means the default virtual host; "/" is read as an empty one by strict clients.
	uri := fmt.Sprintf("%s://%s:%s@%s:%s", scheme, management.Escape(username), management.Escape(password), entries["host"], entries["port"])

	data := map[string][]byte{}
	maps.Copy(data, stored)
	for _, p := range pluginProtocols {
		delete(data, p.plain.name+"-port")
	}
	for key, value := range objectmeta.Merged(entries, map[string]string{
		UsernameKey: username, PasswordKey: password, "type": "rabbitmq", "provider": "rabbitmq", "uri": uri, "connection_string": uri + "/",
	}) {
		data[key] = []byte(value)
	}
	if lines, err := userConf(username, password); err == nil {
		data[UserConfKey] = []byte(lines)
	} else if !strings.HasPrefix(string(stored[UserConfKey]), standInNote) {
		data[UserConfKey] = standInConf(username)
	}
	return data
}

// Host is the name of the Service that clients connect to.
func (b Broker) Host() string { return b.Name + "." + b.Namespace + ".svc" }

// ServiceEntries returns a binding's host and ports. They use TLS if the uri of the given binding does, or without one if the spec does.
func (b Broker) ServiceEntries(binding map[string][]byte) (entries map[string]string, scheme string) {
	secure := b.hasTLS()
	if len(binding["uri"]) > 0 {
		secure = strings.HasPrefix(string(binding["uri"]), amqp.secure.name)
	}
	portOf := func(p protocol) port {
		if secure {
			return p.secure
		}
		return p.plain
	}
	entries = map[string]string{"host": b.Host(), "port": strconv.Itoa(int(portOf(amqp).number))}
	for _, p := range pluginProtocols {
		if b.speaks(p) {
			entries[p.plain.name+"-port"] = strconv.Itoa(int(portOf(p).number))
		}
	}
	return entries, portOf(amqp).name
}

// CookieData returns the cookie Secret's entries. If the credentials' own Secret has no lines for rabbitmq.conf, this one gets some.
func CookieData(stored, credentials map[string][]byte, runningCookie []byte) map[string][]byte {
	data := map[string][]byte{}
	maps.Copy(data, stored)
	if len(data[CookieKey]) == 0 {
		data[CookieKey] = []byte(cmp.Or(string(runningCookie), rand.Text()))
	}
	if len(credentials[UserConfKey]) == 0 && len(data[UserConfKey]) == 0 {
		data[UserConfKey] = standInConf(string(credentials[UsernameKey]))
	}
	return data
}

// CredentialsDigest changes with the credentials and the store. The cookie is its key, so that it gives away nothing to guess them by.
func CredentialsDigest(cookie, credentials map[string][]byte, store types.UID) string {
	digest := hmac.New(sha256.New, cookie[CookieKey])
	fmt.Fprintf(digest, "%q%q%s", credentials[UsernameKey], credentials[PasswordKey], store)
	return hex.EncodeToString(digest.Sum(nil)[:12])
}

// DefaultVhost is the one that the default user has all permissions in.
func (b Broker) DefaultVhost() string {
	return cmp.Or(confValue(b.Spec.Rabbitmq.AdditionalConfig, "default_vhost"), "/")
}

// ManagementPrefix is the path that the management API is under.
func (b Broker) ManagementPrefix() string {
	return confValue(b.Spec.Rabbitmq.AdditionalConfig, "management.path_prefix")
}
