package integration

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api/crds"
	rabbitmqv1alpha1 "berth.dev/berth/api/rabbitmq/v1alpha1"
	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/manifest"
	"berth.dev/berth/test/harness"
)

func topologyYAML(kind, name, spec string) string {
	version := "v1beta1"
	if kind == "SuperStream" {
		version = "v1alpha1"
	}
	return fmt.Sprintf(`{apiVersion: rabbitmq.com/%s, kind: %s, metadata: {name: %s}, spec: {rabbitmqClusterReference: {name: mq}, %s}}`,
		version, kind, name, spec)
}

func TestTopologyAdmission(t *testing.T) {
	t.Parallel()
	f := setUp(t, fullHub)
	const (
		fixed   = "cannot change"
		link    = "name: a, uriSecret: {name: s}"
		route   = "source: a, destination: b"
		granted = "vhost: v, permissions: {}"
	)
	for i, c := range []struct{ kind, before, after, refusal string }{
		{"Queue", "name: a", "name: b", fixed},
		{"Queue", "name: a", "name: a, vhost: v", fixed},
		{"Queue", "name: a", "name: a, type: quorum", fixed},
		{"Queue", "name: a", "name: a, durable: false", fixed},
		{"Queue", "name: a, autoDelete: true", "name: a", fixed},
		{"Queue", "name: a", "name: a, arguments: {x: 1}", fixed},
		{"Queue", "name: a, arguments: {x: 1}", "name: a, arguments: {x: 2}", fixed},
		{
			"Queue", "name: a, arguments: {x: 1}",
			"name: a, arguments: {x: 1}, autoDelete: false, durable: true, vhost: /, deleteIfEmpty: true, deletionPolicy: retain", "",
		},
		{"Queue", "", "name: a, type: quorum, durable: false", "leave out durable"},
		{"Queue", "", `name: ".."`, "cannot address"},
		{"Queue", "", `name: "a\nb"`, "control characters"},
		{"Queue", "", "name: amq.mine", "the broker's own"},
		{"Binding", "", route + ", routingKey: a~b, arguments: {x: z}", "cannot list any"},
		{"Exchange", "name: a", "name: a, type: topic", fixed},
		{"Exchange", "name: a", "name: a, durable: true", fixed},
		{"Exchange", "name: a", "name: a, type: direct, arguments: {x: 1}", ""},
		{"Binding", route, route + ", routingKey: k", fixed},
		{"Binding", route, route + ", destinationType: exchange", fixed},
		{"Binding", route + ", arguments: {x: {z: 1}}", route + ", arguments: {x: {z: 2}}", fixed},
		{"Binding", "", "source: a", "a source and a destination"},
		{"Permission", "", granted, "either user"},
		{"Permission", granted + ", user: a", granted + ", user: b", fixed},
		{"Permission", granted + ", user: a", granted + ", userReference: {name: a}", fixed},
		{"TopicPermission", "vhost: v, user: a, permissions: {exchange: a}", "vhost: v, user: a, permissions: {exchange: b}", fixed},
		{"TopicPermission", "", "vhost: v, user: a, userReference: {name: a}, permissions: {exchange: a}", "either user"},
		{"Policy", "name: a, pattern: a, definition: {}", "name: a, vhost: v, pattern: a, definition: {}", fixed},
		{"Shovel", "", link + ", srcProtocol: amqp10", "needs srcAddress"},
		{"SuperStream", "name: a", "name: a, partitions: 2", "can only grow"},
		{"SuperStream", "", "name: a, routingKeys: [a]", "one routing key for each"},
		{"SuperStream", "name: a, partitions: 1", "name: a, partitions: 1, routingKeys: [a]", "neither added nor dropped"},
		{"SuperStream", "name: a, partitions: 1, routingKeys: [a]", "name: a, partitions: 2, routingKeys: [ab, c]", "only be added at the end"},
		{"SuperStream", "name: a, partitions: 1, routingKeys: [a]", "name: a, partitions: 2, routingKeys: [a, b]", ""},
	} {
		name := fmt.Sprint("o", i)
		if c.before != "" {
			f.apply("%s", topologyYAML(c.kind, name, c.before))
		}
		err := f.tryApply(topologyYAML(c.kind, name, c.after))
		if (err == nil) != (c.refusal == "") || harness.Contains(fmt.Sprint(err), c.refusal) != nil {
			t.Errorf("%s from {%s} to {%s}: got %v, want %q", c.kind, c.before, c.after, err, c.refusal)
		}
	}
	refusals := map[string]string{
		"namespace: a":                         "either name",
		"name: a, connectionSecret: {name: a}": "either name",
		"name: other":                          "broker cannot change",
	}
	for reference, refusal := range refusals {
		f.Must(harness.Contains(fmt.Sprint(f.tryApply(`{apiVersion: rabbitmq.com/v1beta1, kind: Queue, metadata: {name: o0},
  spec: {name: a, rabbitmqClusterReference: {`+reference+`}}}`)), refusal))
	}
}

func TestTopologyWaitsForABrokerWithNoPods(t *testing.T) {
	t.Parallel()
	f := setUp(t, fullHub)
	f.broker("")
	f.apply("%s", topologyYAML("SuperStream", "orders", "name: other, partitions: 2"))
	stream := harness.Await(f, "orders", func(s *rabbitmqv1alpha1.SuperStream) error {
		return errors.Join(
			hasCondition(s, s.Status.Conditions, "Declared=False/ClusterNotReady", "orders-exchange", "pods need a cluster with nodes"),
			hasCondition(s, s.Status.Conditions, "Ready=False/FailedCreateOrUpdate"),
			hasCondition(s, s.Status.Conditions, "Unsupported=True/FieldsHaveNoEffect", "spec.name"),
		)
	})
	binding := harness.Find[rabbitmqv1.Binding](f, "orders-binding-1").Spec
	f.Must(
		harness.Equal("partitions", stream.Status.Partitions, []string{"orders-0", "orders-1"}),
		harness.Equal("binding", fmt.Sprintln(binding.Source, binding.RoutingKey, binding.Destination, string(binding.Arguments.Raw)),
			"orders 1 orders-1 {\"x-stream-partition-order\":1}\n"),
	)
	harness.Remove[rabbitmqv1alpha1.SuperStream](f, "orders")
	harness.AwaitGone[rabbitmqv1.Queue](f, "orders-partition-1")
}

// The examples of upstream may be absent, so this sends objects of its own.
func TestEveryTopologyKindAndBindingVersionPassesStrictValidation(t *testing.T) {
	t.Parallel()
	f := setUp(t, fullHub)
	specs := map[string]string{
		"Binding":  "vhost: v, source: a, destination: b, destinationType: queue, routingKey: k, arguments: {x-match: all}",
		"Exchange": "name: a, vhost: v, type: topic, durable: true, autoDelete: false, arguments: {alternate-exchange: b}",
		"Federation": `name: a, vhost: v, uriSecret: {name: s}, ackMode: on-confirm, exchange: e, expires: 60000,
  maxHops: 2, messageTTL: 1000, prefetch-count: 10, reconnectDelay: 5, trustUserId: true`,
		"OperatorPolicy": "name: a, vhost: v, pattern: ^a, applyTo: quorum_queues, priority: 1, definition: {max-length: 10}",
		"Permission":     `vhost: v, userReference: {name: a}, permissions: {configure: "", read: ".*", write: ^a}`,
		"Policy":         "name: a, vhost: v, pattern: ^a, applyTo: exchanges, priority: 1, definition: {alternate-exchange: b}",
		"Queue":          "name: a, vhost: v, type: quorum, durable: true, deletionPolicy: retain, arguments: {x-delivery-limit: 5}",
		"Shovel": `name: a, vhost: v, uriSecret: {name: s}, ackMode: on-publish, reconnectDelay: 5, srcProtocol: amqp091,
  srcQueue: a, srcPrefetchCount: 10, destExchange: b, destExchangeKey: k, destPublishProperties: {delivery_mode: 2}`,
		"SuperStream":     "name: a, vhost: v, partitions: 2, routingKeys: [east, west]",
		"TopicPermission": "vhost: v, user: a, permissions: {exchange: e, read: ^a, write: ^b}",
		"User":            "tags: [monitoring], importCredentialsSecret: {name: s}, limits: {connections: 5, channels: 10}",
		"Vhost":           "name: v, tags: [a], tracing: true, defaultQueueType: quorum, limits: {connections: 5, queues: 10}",
	}
	definitions, err := crds.All()
	f.Must(err)
	var documents []string
	for _, definition := range definitions {
		kind := definition.Spec.Names.Kind
		switch {
		case definition.Spec.Group == rabbitmqv1.GroupVersion.Group && kind != "RabbitmqCluster":
			f.Must(harness.Equal("there is an example of "+kind, specs[kind] != "", true))
			documents = append(documents, topologyYAML(kind, "strict", specs[kind]))
		case kind == "ServiceBinding":
			for _, version := range definition.Spec.Versions {
				documents = append(documents, fmt.Sprintf(`{apiVersion: servicebinding.io/%s, kind: ServiceBinding, metadata: {name: strict},
  spec: {name: db, type: mysql, provider: us, env: [{name: A, key: password}], service: {apiVersion: v1, kind: Secret, name: db},
    workload: {apiVersion: apps/v1, kind: Deployment, selector: {matchLabels: {a: b}}, containers: [app]}}}`, version.Name))
			}
		}
	}
	const bindingVersions = 2
	f.Must(harness.Equal("documents", len(documents), len(specs)+bindingVersions))

	for _, document := range documents {
		f.Must(f.createStrictly(document))
		misspelt := strings.Replace(document, "spec: {", "spec: {misspelt: true, ", 1)
		f.Must(harness.Contains(fmt.Sprint(f.createStrictly(misspelt)), `unknown field "spec.misspelt"`))
	}
}

// createStrictly has the server validate the objects, with unknown fields as errors, and store none of them.
func (f *fixture) createStrictly(text string) error {
	f.Helper()
	documents, err := manifest.Parse("test", []byte(text))
	f.Must(err)
	var errs []error
	for _, document := range documents {
		document.SetNamespace(f.Namespace)
		errs = append(errs, f.Hub.Client.Create(f.Context(), document.Unstructured, client.DryRunAll, client.FieldValidation("Strict")))
	}
	return errors.Join(errs...)
}

func TestUpstreamTopologyAndBindingsAreAccepted(t *testing.T) {
	t.Parallel()
	f := setUp(t, fullHub)
	for _, name := range []string{"topology.yaml", "binding.yaml"} {
		content, err := os.ReadFile(filepath.Join(harness.Root(), "..", "shared", "manifests", name))
		if errors.Is(err, fs.ErrNotExist) {
			t.Skip("upstream's examples are not beside this checkout")
		}
		f.Must(err, f.createStrictly(string(content)))
	}
}
