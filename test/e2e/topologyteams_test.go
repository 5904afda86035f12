//go:build e2e

package e2e

import (
	"net/http"
	"testing"

	"berth.dev/berth/test/harness"
)

func TestTopologyKeepsANamespaceToItsVhosts(t *testing.T) {
	t.Parallel()
	admin, tenant := startBroker(t, ""), newFixture(t)
	admin.declare("Vhost/theirs", "name: theirs")
	admin.declare("Queue/theirs", "name: orders, vhost: theirs")
	admin.awaitDeclared("Queue/theirs")
	admin.do(http.MethodPut, "users/payments", `{"password": "theirs", "tags": ""}`)
	before := admin.do(http.MethodGet, "users/payments", "")
	admin.kubectl("annotate", "rabbitmqcluster/mq",
		"rabbitmq.com/topology-allowed-namespaces=*", "berth.dev/topology-allowed-vhosts="+tenant.Namespace+"=own")

	broker := "name: mq, namespace: " + admin.Namespace
	tenant.secret("payments", map[string]string{"username": "payments", "password": "mine"})
	tenant.secret("links", map[string]string{"srcUri": "amqp:///theirs", "destUri": "amqp:///own"})
	objects := []struct{ name, spec, reason string }{
		{"Vhost/own", "name: own", "Declared"},
		{"Queue/own", "name: orders, vhost: own", "Declared"},
		{"User/app", "tags: [management]", "Declared"},
		{"Permission/own", "vhost: own, userReference: {name: app}, permissions: {read: .*}", "Declared"},
		{"Vhost/theirs", "name: theirs", "VhostNotAllowed"},
		{"Queue/theirs", "name: orders, vhost: theirs", "VhostNotAllowed"},
		{"Queue/default", "name: orders", "VhostNotAllowed"},
		{"Permission/theirs", "vhost: theirs, userReference: {name: app}, permissions: {read: .*}", "VhostNotAllowed"},
		{"Shovel/theirs", "name: s, vhost: own, uriSecret: {name: links}, srcQueue: orders, destQueue: orders", "VhostNotAllowed"},
		{"User/root", "tags: [administrator]", "TagNotAllowed"},
		{"User/payments", "importCredentialsSecret: {name: payments}", "UserTaken"},
		{"Permission/payments", "vhost: own, user: payments, permissions: {read: .*}", "UserMissing"},
	}
	for _, object := range objects {
		tenant.declareOn(broker, object.name, object.spec)
	}
	for _, object := range objects {
		tenant.awaitReason(object.name, object.reason)
	}
	admin.Must(admin.has("queues/own/orders"), admin.lacks("queues/%2F/orders"))

	tenant.kubectl("delete", "namespace", tenant.Namespace, "--timeout", podTimeout.String())
	admin.Must(admin.has("queues/theirs/orders"), admin.lacks("vhosts/own"),
		harness.Equal("their user", admin.do(http.MethodGet, "users/payments", ""), before))
}
