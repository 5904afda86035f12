package topology

import (
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/rabbitmq/management"
)

func TestQueueOf(t *testing.T) {
	it := newItem(t, queueKind, queueSpec+", type: quorum, arguments: {x-max-length: 9007199254740993}")
	got, err := json.Marshal(it.desired)
	const want = `{"vhost":"v","name":"q","durable":true,"auto_delete":false,` +
		`"arguments":{"x-max-length":9007199254740993,"x-queue-type":"quorum"}}`
	if err != nil || string(got) != want {
		t.Errorf("got %s and %v, want %s", got, err, want)
	}
	it = newItem(t, queueKind, queueSpec+", type: quorum, arguments: {x-queue-type: stream}")
	if it.desired != nil || reasonOf(it.desiredErr) != "TypesDiffer" {
		t.Errorf("two types gave %v and %v", it.desired, it.desiredErr)
	}
}

func TestShovelSettings(t *testing.T) {
	spec := rabbitmqv1.ShovelSpec{SrcQueue: "a", DeleteAfter: "0"}
	for name, c := range map[string]struct {
		secret *corev1.Secret
		want   string
	}{
		"no Secret":   {nil, reasonSecretMissing},
		"one key":     {newSecret(map[string]string{"srcUri": "amqp://"}), reasonSecretMissing},
		"another URI": {newSecret(map[string]string{"srcUri": "amqp://,http://b", "destUri": "amqp://"}), reasonSecretUnusable},
		"both keys": {
			newSecret(map[string]string{"srcUri": "amqp://a, amqps://b\n", "destUri": "amqp://"}),
			`{"dest-uri":["amqp://"],"src-delete-after":0,"src-queue":"a","src-uri":["amqp://a","amqps://b"]}`,
		},
	} {
		entity, err := withURIs(shovelOf(spec), "login", c.secret, shovelURIs)
		got := reasonOf(err)
		if err == nil {
			got = string(must(json.Marshal(entity.(management.Parameter).Value)))
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestUserOf(t *testing.T) {
	sum := sha512.Sum512([]byte("saltsecret"))
	hash := base64.StdEncoding.EncodeToString(append([]byte("salt"), sum[:]...))
	for name, c := range map[string]struct {
		entries                 map[string]string
		reason, sent, inBinding string
	}{
		"a password":          {entries: map[string]string{"username": "app", "password": "secret"}, sent: "secret", inBinding: "secret"},
		"with its hash":       {entries: map[string]string{"username": "app", "password": "secret", hashKey: hash + "\n"}, inBinding: "secret"},
		"with another's hash": {entries: map[string]string{"username": "app", "password": "other", hashKey: hash}},
		"with an empty hash":  {entries: map[string]string{"username": "app", "password": "secret", hashKey: ""}},
		"a bad hash":          {entries: map[string]string{"username": "app", hashKey: "x"}, reason: reasonSecretUnusable},
		"two lines":           {entries: map[string]string{"username": "app\n"}, reason: reasonSecretUnusable},
		"berth's own user":    {entries: map[string]string{"username": "berth"}, reason: "OwnUser"},
	} {
		secret := newSecret(c.entries)
		user, err := userOf(rabbitmqv1.UserSpec{}, secret, "berth")
		if reasonOf(err) != c.reason || user.Password != c.sent || knownPassword(user, secret) != c.inBinding {
			t.Errorf("%s: got %+v and %v, and %q in the binding", name, user, err, knownPassword(user, secret))
		}
	}
}

func TestBindingFromConnectionSecret(t *testing.T) {
	for _, c := range []struct{ uri, port, want string }{
		{"mq:15672", "", "amqp://a%40b:p%2F@mq:5672/%2F"},
		{"https://u:p@mq", "", "amqps://a%40b:p%2F@mq:5671/%2F"},
		{"https://mq", "5672", "amqp://a%40b:p%2F@mq:5672/%2F"},
		{"https://mq", "1", "amqps://a%40b:p%2F@mq:1/%2F"},
		{"http://mq", "5671", "amqps://a%40b:p%2F@mq:5671/%2F"},
	} {
		broker := must(targetOfSecret(reference{}, newSecret(map[string]string{"uri": c.uri, "port": c.port})))
		if got := bindingEntries(broker, &credentials{username: "a@b", password: "p/"}, "/")["uri"]; got != c.want {
			t.Errorf("%s with the port %q: got %s, want %s", c.uri, c.port, got, c.want)
		}
	}
}

func TestDeletionsWaitOnlyForABrokerThatMayAnswer(t *testing.T) {
	if broker, err := targetOfSecret(reference{}, nil); !broker.gone || reasonOf(err) != reasonSecretMissing {
		t.Errorf("no Secret gave %+v and %v", broker, err)
	}
	misspelt := newSecret(map[string]string{"uri": "amqp://mq"})
	if broker, err := targetOfSecret(reference{}, misspelt); broker.gone || reasonOf(err) != reasonSecretUnusable {
		t.Errorf("a bad address gave %+v and %v", broker, err)
	}
}

func TestDefaultVhosts(t *testing.T) {
	permission := func(vhost string, options ...option) *item {
		return &item{object: newObject(t, permissionKind, vhost, "", options...), desired: management.Permission{User: "app", Vhost: vhost}}
	}
	got := defaultVhosts([]*item{permission("a", deleted), permission("b"), permission("c")})
	if want := map[string]string{"app": "b"}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
