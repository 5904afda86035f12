package specs

import (
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
)

func brokerWith(t *testing.T, spec string) Broker {
	t.Helper()
	broker := Broker{RabbitmqCluster: &rabbitmqv1.RabbitmqCluster{}}
	if err := yaml.UnmarshalStrict([]byte("{metadata: {name: mq}, spec: {"+spec+"}}"), broker.RabbitmqCluster); err != nil {
		t.Fatal(err)
	}
	return broker
}

func podOverride(pod string) string {
	return "override: {statefulSet: {spec: {template: {spec: {" + pod + "}}}}}"
}

func TestUndoingAnEditRestartsOnlyTheChangedPods(t *testing.T) {
	broker := brokerWith(t, "")
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	edited := map[string]string{configAnnotation: "edited", restartAnnotation: "later"}
	unchanged := map[string]string{configAnnotation: broker.configDigest(), restartAnnotation: "earlier"}
	for name, c := range map[string]struct {
		current []map[string]string
		want    string
	}{
		"a new cluster": {nil, ""},
		"an edit":       {[]map[string]string{edited}, "2026-01-01T00:00:00Z"},
		"an undo":       {[]map[string]string{edited, unchanged}, "earlier"},
	} {
		if got := broker.templateAnnotations(c.current, now)[restartAnnotation]; got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestOverrideCannotAddPrivileges(t *testing.T) {
	for pod, refused := range map[string]bool{
		"securityContext: {runAsUser: 1000}":                                        false,
		"securityContext: {runAsUser: 0}":                                           true,
		"hostPID: true":                                                             true,
		"serviceAccountName: admin":                                                 true,
		"volumes: [{name: a, hostPath: {path: /}}]":                                 true,
		"initContainers: [{name: a, securityContext: {privileged: true}}]":          true,
		"containers: [{name: a, securityContext: {readOnlyRootFilesystem: false}}]": true,
		"containers: [{name: a, securityContext: {capabilities: {add: [CHOWN]}}}]":  true,
	} {
		if _, err := brokerWith(t, podOverride(pod)).StatefulSet("", nil, time.Time{}); (err != nil) != refused {
			t.Errorf("%s: got %v", pod, err)
		}
	}
}

func TestBindingRetainsCredentialsAndScheme(t *testing.T) {
	broker := brokerWith(t, `tls: {secretName: tls}, rabbitmq: {additionalConfig: "default_pass = later"}`)
	stored := map[string][]byte{UsernameKey: []byte("u"), PasswordKey: []byte("p"), "uri": []byte("amqp://")}
	for retainScheme, want := range map[bool]string{true: "amqp://u:p@mq..svc:5672", false: "amqps://u:p@mq..svc:5671"} {
		if got := string(broker.BindingData(stored, retainScheme)["uri"]); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
