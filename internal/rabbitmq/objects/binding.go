package objects

import (
	"cmp"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"net/url"
	"strconv"
	"strings"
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

// BindingData returns the default-user Secret's entries. Credentials and entries of other people are kept from
// the stored ones. With keepScheme, so is the choice of TLS, since the running nodes may not have the spec's yet.
func (b Broker) BindingData(stored map[string][]byte, keepScheme bool) map[string][]byte {
	conf := b.Spec.Rabbitmq.AdditionalConfig
	username := cmp.Or(string(stored[UsernameKey]), confValue(conf, "default_user"), "default_user_"+strings.ToLower(rand.Text()))
	password := cmp.Or(string(stored[PasswordKey]), confValue(conf, "default_pass"), rand.Text())
	secure := b.hasTLS()
	if keepScheme && len(stored["uri"]) > 0 {
		secure = strings.HasPrefix(string(stored["uri"]), amqp.secure.name)
	}
	portOf := func(p protocol) port {
		if secure {
			return p.secure
		}
		return p.plain
	}
	host := b.Name + "." + b.Namespace + ".svc"
	// With no path, a URI means the default virtual host; "/" is read as an empty one by strict clients.
	uri := fmt.Sprintf("%s://%s:%s@%s:%d", portOf(amqp).name, escape(username), escape(password), host, portOf(amqp).number)

	data := map[string][]byte{}
	maps.Copy(data, stored)
	for key, value := range map[string]string{
		UsernameKey: username, PasswordKey: password, "type": "rabbitmq", "provider": "rabbitmq",
		"host": host, "port": strconv.Itoa(int(portOf(amqp).number)), "uri": uri, "connection_string": uri + "/",
	} {
		data[key] = []byte(value)
	}
	delete(data, UserConfKey)
	if lines, err := userConf(username, password); err == nil {
		data[UserConfKey] = []byte(lines)
	}
	for _, p := range pluginProtocols {
		if delete(data, p.plain.name+"-port"); b.speaks(p) {
			data[p.plain.name+"-port"] = []byte(strconv.Itoa(int(portOf(p).number)))
		}
	}
	return data
}

// CookieData returns the cookie Secret's entries. If the credentials' own Secret has no lines for rabbitmq.conf, this
// one gets some, with a password that nobody uses and berth replaces. Without them the broker would let guest in.
func CookieData(stored, credentials map[string][]byte) map[string][]byte {
	data := map[string][]byte{}
	if maps.Copy(data, stored); len(data[CookieKey]) == 0 {
		data[CookieKey] = []byte(rand.Text())
	}
	if len(credentials[UserConfKey]) == 0 && len(data[UserConfKey]) == 0 {
		lines, err := userConf(string(credentials[UsernameKey]), rand.Text())
		if err != nil {
			lines, _ = userConf("first_user", rand.Text())
		}
		data[UserConfKey] = []byte(lines)
	}
	return data
}

// CredentialsDigest changes with the credentials. The cookie is its key, so that it gives away nothing to guess them by.
func CredentialsDigest(cookie, credentials map[string][]byte) string {
	digest := hmac.New(sha256.New, cookie[CookieKey])
	fmt.Fprintf(digest, "%q%q", credentials[UsernameKey], credentials[PasswordKey])
	return hex.EncodeToString(digest.Sum(nil)[:12])
}

// DefaultVhost is the one that the default user has all permissions in.
func (b Broker) DefaultVhost() string {
	return cmp.Or(confValue(b.Spec.Rabbitmq.AdditionalConfig, "default_vhost"), "/")
}

// escape encodes every reserved character, since URL parsers differ on which may stand in a password.
func escape(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
