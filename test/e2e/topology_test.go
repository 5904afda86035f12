//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	rabbitmqv1alpha1 "berth.dev/berth/api/rabbitmq/v1alpha1"
	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/test/harness"
)

const (
	oddVhost    = "/shop/süd ost"
	oddQueue    = "a/b c+ü%2F?#"
	oddExchange = "in/bound 受信"
	oddUser     = "team/ü ser@shop"
	oddPassword = `p#a:s/s?%+@ "wörd`
	linkPlugins = `rabbitmq: {additionalPlugins: [rabbitmq_shovel, rabbitmq_shovel_management, rabbitmq_federation,
  rabbitmq_federation_management], additionalConfig: "management.path_prefix = /admin"}`
)

// everything has each kind before those that it needs.
var everything = [][2]string{
	{"SuperStream/events", `name: events, vhost: $V, partitions: 2, routingKeys: [eu, "nord/süd"]`},
	{
		"Shovel/mover", `name: "move/on", vhost: $V, uriSecret: {name: links}, srcQueue: inbox, destQueue: $Q, ackMode: on-confirm,
  prefetchCount: 5, srcConsumerArgs: {x-priority: 10}, destPublishProperties: {delivery_mode: 2}`,
	},
	{"Federation/origin", `name: "ori gin", vhost: $V, uriSecret: {name: links}, prefetch-count: 7, messageTTL: 60000, queueType: quorum`},
	{"Binding/plain", `vhost: $V, source: $X, destination: $Q, destinationType: queue, routingKey: "orders.#"`},
	{
		"Binding/with-arguments",
		`vhost: $V, source: $X, destination: $Q, routingKey: "orders.#", arguments: {big: 9007199254740993, nested: {a: [1, "é"], none: {}}}`,
	},
	{"Binding/dots", `vhost: $V, source: $X, destination: $Q, routingKey: ".."`},
	{"Binding/exchanges", `vhost: $V, source: amq.fanout, destination: $X, destinationType: exchange`},
	{"Queue/odd", `name: $Q, vhost: $V, arguments: {x-max-length-bytes: 9007199254740993}`},
	{"Queue/inbox", `name: inbox, vhost: $V, type: classic`},
	{"Exchange/odd", `name: $X, vhost: $V, type: topic, durable: true, arguments: {alternate-exchange: amq.direct}`},
	{
		"Policy/federate", `name: "fede/rate", vhost: $V, pattern: "^amq.topic$", applyTo: exchanges, priority: 3,
  definition: {federation-upstream: "ori gin"}`,
	},
	{"OperatorPolicy/bound", `name: "bo und", vhost: $V, pattern: "^inbox", definition: {max-length: 1000}`},
	{"TopicPermission/app", `vhost: $V, userReference: {name: app}, permissions: {exchange: $X, write: "^orders", read: ".*"}`},
	{"Permission/app", `vhost: $V, userReference: {name: app}, permissions: {write: ".*", read: ".*"}`},
	{"User/app", `importCredentialsSecret: {name: app}, tags: [monitoring, management], limits: {connections: 20, channels: 50}`},
	{"Vhost/shop", `name: $V, defaultQueueType: quorum, tags: [b, a], limits: {queues: 50, connections: 100}`},
}

var oddNames = strings.NewReplacer("$V", fmt.Sprintf("%q", oddVhost), "$Q", fmt.Sprintf("%q", oddQueue), "$X",
	fmt.Sprintf("%q", oddExchange))

func (s fixture) declareEverything() (objects []string) {
	s.Helper()
	for _, object := range everything {
		s.declare(object[0], oddNames.Replace(object[1]))
		objects = append(objects, object[0])
	}
	here := "amqp:///" + url.PathEscape(oddVhost)
	s.secret("links", map[string]string{"srcUri": here, "destUri": here + ", " + here, "uri": "amqp://"})
	s.secret("app", map[string]string{"username": oddUser, "password": oddPassword})
	return objects
}

// checkEverything uses it all, as the declared user with nothing but its binding.
func (a administrator) checkEverything() {
	a.Helper()
	for path, parts := range map[string][]string{
		route("vhosts", oddVhost):                                       {`"default_queue_type":"quorum"`, `"a"`, `"b"`},
		route("vhost-limits", oddVhost):                                 {`"max-queues":50`, `"max-connections":100`},
		route("users", oddUser):                                         {`"management"`, `"monitoring"`, `"max-channels":50`},
		route("queues", oddVhost, oddQueue):                             {`"type":"quorum"`, `9007199254740993`},
		route("queues", oddVhost, "inbox"):                              {`"type":"classic"`, `"operator_policy":"bo und"`},
		route("queues", oddVhost, "events-nord/süd"):                    {`"type":"stream"`},
		route("exchanges", oddVhost, "events", "bindings", "source"):    {`"x-stream-partition-order":1`, `"routing_key":"nord/süd"`},
		route("exchanges", oddVhost, oddExchange, "bindings", "source"): {`"routing_key":".."`, `"big":9007199254740993`},
		route("federation-links", oddVhost):                             {`"status":"running"`, `"upstream":"ori gin"`},
		route("parameters", "shovel", oddVhost):                         {`"src-prefetch-count":5`, `"x-priority":10`},
		route("topic-permissions", oddVhost, oddUser):                   {`"write":"^orders"`},
	} {
		a.Eventually(func() error { return a.has(path, parts...) })
	}
	app := application{uri: a.secretData(harness.Find[rabbitmqv1.User](a.fixture, "app").Status.Binding.Name)["uri"]}
	send := func(exchange, key, body string) error {
		return app.use(func(channel *amqp.Channel) error {
			confirmation, err := channel.PublishWithDeferredConfirm(exchange, key, false, false, amqp.Publishing{Body: []byte(body)})
			if err != nil {
				return err
			}
			return harness.Equal("confirmed", confirmation.Wait(), true)
		})
	}
	a.Must(send(oddExchange, "orders.new", "1"), send("", "inbox", "2"), send("amq.fanout", "orders.old", "3"))
	a.expect(app, oddQueue, []int{1, 2, 3}, nil)
	a.Must(harness.Equal("a key outside the topic permission is taken", send(oddExchange, "other", "4") == nil, false),
		harness.Equal("a user with no configure permission may declare", app.declare("mine", "classic", 1) == nil, false))
}

func TestTopologyOfEveryKind(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	objects := s.declareEverything()
	s.awaitReason("Queue/odd", "ClusterMissing", "RabbitmqCluster")
	s.newBroker(`persistence: {storage: "0"}, ` + linkPlugins)
	s.awaitDeclared(objects...)
	admin := s.administrator("/admin")
	admin.checkEverything()
	binding, host := s.secretData("app-user-binding"), "mq."+s.Namespace+".svc"
	delete(binding, "uri")
	s.Must(harness.Equal("binding", binding, map[string]string{
		"type":         "rabbitmq",
		"provider":     "rabbitmq",
		"host":         host,
		"port":         "5672",
		"username":     oddUser,
		"password":     oddPassword,
		"virtual-host": oddVhost,
	}), harness.Equal("partitions", harness.Find[rabbitmqv1alpha1.SuperStream](s, "events").Status.Partitions,
		[]string{"events-eu", "events-nord/süd"}),
		harness.Contains(s.berth("status", "-n", s.Namespace), "RabbitMQ topic permissions", "the broker has it"))

	t.Run("NothingIsWrittenAgain", func(t *testing.T) {
		s := s.in(t)
		admin := s.administrator("/admin")
		// The broker logs each change but those to bindings, and a password gets a new salt.
		state := func() []string {
			changes := slices.DeleteFunc(strings.Split(s.kubectl("logs", "mq-server-0", "-c", "rabbitmq"), "\n"), func(line string) bool {
				return !strings.Contains(line, "süd") && !strings.Contains(line, "ser@shop") || strings.Contains(line, "connection")
			})
			return append(changes, admin.do(http.MethodGet, route("users", oddUser), ""),
				admin.do(http.MethodGet, route("shovels", oddVhost)+"?columns=timestamp", ""),
				s.kubectl("get", "queues,users,shovels,superstreams,secrets", "-o", "jsonpath={.items[*].metadata.resourceVersion}"))
		}
		admin.awaitResync()
		before := state()
		admin.awaitResync()
		s.Must(harness.Equal("state", state(), before))
	})
	t.Run("DeletionsOnTheBrokerAreRepaired", func(t *testing.T) {
		admin := s.in(t).administrator("/admin")
		// Links that run while their virtual host is deleted declare queues in it, which RabbitMQ 4.2 then cannot make again.
		admin.do(http.MethodDelete, route("parameters", "shovel", oddVhost, "move/on"), "")
		admin.do(http.MethodDelete, route("parameters", "federation-upstream", oddVhost, "ori gin"), "")
		admin.Eventually(func() error { return admin.lacks(route("federation-links", oddVhost)) })
		admin.do(http.MethodDelete, route("vhosts", oddVhost), "")
		admin.do(http.MethodPut, route("users", oddUser), `{"password": "other", "tags": "administrator"}`)
		admin.checkEverything()
	})
	t.Run("ANewBrokerIsFilled", func(t *testing.T) {
		s := s.in(t)
		before := harness.Find[rabbitmqv1.Queue](s, "odd").Status.Declared.Broker
		s.kubectl("delete", "pod", "mq-server-0")
		s.Eventually(func() error {
			return harness.Equal("the broker is new", harness.Find[rabbitmqv1.Queue](s, "odd").Status.Declared.Broker != before, true)
		})
		s.administrator("/admin").checkEverything()
	})
	t.Run("Edits", func(t *testing.T) {
		s := s.in(t)
		admin := s.administrator("/admin")
		edits := map[string]string{
			"Vhost/shop": `name: $V, limits: {queues: 60}`, "User/app": `importCredentialsSecret: {name: app}`,
			"SuperStream/events": `name: events, vhost: $V, partitions: 3, routingKeys: [eu, "nord/süd", us]`,
		}
		for object, spec := range edits {
			s.declare(object, oddNames.Replace(spec))
		}
		s.awaitDeclared(slices.Collect(maps.Keys(edits))...)
		s.Must(admin.has(route("vhost-limits", oddVhost), `"value":{"max-queues":60}`), admin.has(route("vhosts", oddVhost), `"tags":[]`),
			admin.has(route("users", oddUser), `"tags":[]`, `"limits":{}`), admin.has(route("queues", oddVhost, "events-us")))

		s.declare("OperatorPolicy/bound", oddNames.Replace(`name: "bo und", vhost: $V, pattern: "^inbox", definition: {max-size: 1}`))
		s.awaitReason("OperatorPolicy/bound", "Refused", "max-size")
		s.Must(admin.has(route("operator-policies", oddVhost, "bo und"), `"max-length":1000`))

		s.kubectl("patch", "secret/links", "-p", `{"stringData": {"srcUri": "amqp://me:hunter2@host/?heartbeat=hunter2"}}`)
		s.awaitReason("Shovel/mover", "Refused")
		s.Must(harness.Equal("the password is told", strings.Contains(s.kubectl("get", "shovel/mover", "-o", "yaml"), "hunter2"), false))
	})
	t.Run("Deletion", func(t *testing.T) {
		s := s.in(t)
		admin := s.administrator("/admin")
		// What these came from goes first.
		s.kubectl("delete", "secret", "links", "app")
		s.undeclare("Binding/with-arguments", "Binding/dots")
		bindingsPath := route("bindings", oddVhost, "e", oddExchange, "q", oddQueue) + "?columns=routing_key,arguments"
		s.Must(harness.Equal("bindings", admin.do(http.MethodGet, bindingsPath, ""), `[{"arguments":{},"routing_key":"orders.#"}]`))
		for _, step := range [][2]string{
			{"Shovel/mover", route("parameters", "shovel", oddVhost)}, {"Federation/origin", route("parameters", "federation-upstream", oddVhost)},
			{"Binding/exchanges", route("exchanges", oddVhost, "amq.fanout", "bindings", "source")},
			{"Policy/federate", route("policies", oddVhost)}, {"OperatorPolicy/bound", route("operator-policies", oddVhost)},
			{"TopicPermission/app", route("topic-permissions", oddVhost, oddUser)}, {"User/app", route("users", oddUser)},
			{"Exchange/odd", route("exchanges", oddVhost, oddExchange)}, {"Queue/odd", route("queues", oddVhost, oddQueue)},
		} {
			s.Must(harness.Equal("the broker lacks "+step[1], admin.lacks(step[1]) == nil, false))
			s.undeclare(step[0])
			s.Must(admin.lacks(step[1]))
		}
		s.awaitDeleted("Permission/app")
		s.awaitReason("Binding/plain", "ExchangeMissing", oddExchange)
		s.startDeleting("SuperStream/events", "Vhost/shop")
		s.awaitDeleted("Queue/events-partition-0", "Queue/events-partition-1", "Queue/events-partition-2")
		s.awaitReason("Vhost/shop", "HasQueues", "inbox")
		s.Must(admin.lacks(route("queues", oddVhost, "events-eu")))
		s.undeclare("Queue/inbox")
		s.awaitDeleted("Vhost/shop")
		s.Must(admin.lacks(route("vhosts", oddVhost)))
		s.awaitReason("Binding/plain", "VhostMissing")
	})
	s.checkPermissions()
}
