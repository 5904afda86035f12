//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/runtime/status"
	"berth.dev/berth/test/harness"
)

// stub takes KIND/NAME of the RabbitMQ API.
func (s fixture) stub(object string) *unstructured.Unstructured {
	kind, name, _ := strings.Cut(object, "/")
	stub, version := &unstructured.Unstructured{}, rabbitmqv1.GroupVersion
	if kind == "SuperStream" {
		version.Version = "v1alpha1"
	}
	stub.SetGroupVersionKind(version.WithKind(kind))
	stub.SetNamespace(s.Namespace)
	stub.SetName(name)
	return stub
}

// declareOn takes the fields of rabbitmqClusterReference, KIND/NAME, and the spec's other fields.
func (s fixture) declareOn(broker, object, spec string) {
	s.Helper()
	stub := s.stub(object)
	s.apply(`{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: {rabbitmqClusterReference: {%s}, %s}}`,
		stub.GetAPIVersion(), stub.GetKind(), stub.GetName(), broker, spec)
}

func (s fixture) declare(object, spec string) {
	s.Helper()
	s.declareOn("name: mq", object, spec)
}

// awaitReason waits for the reason of Declared, and checks that Ready goes with it.
func (s fixture) awaitReason(object, reason string, messageParts ...string) {
	s.Helper()
	s.Eventually(func() error {
		stored := s.stub(object)
		var content struct {
			Status struct {
				Conditions []metav1.Condition `json:"conditions"`
			} `json:"status"`
		}
		if err := s.Hub.Client.Get(s.Context(), client.ObjectKeyFromObject(stored), stored); err != nil {
			return err
		}
		s.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, &content))
		conditions, ready := status.ConditionsOf(stored, &content.Status.Conditions), "FailedCreateOrUpdate"
		if reason == "Declared" || reason == "Ended" {
			ready = "SuccessfulCreateOrUpdate"
		}
		outcome := conditions.OutcomeIn(rabbitmqv1.ConditionDeclared)
		return errors.Join(
			harness.Equal(object+": "+outcome.Message, outcome.Reason, reason),
			harness.Equal("Ready", conditions.Outcome().Reason, ready),
			harness.Contains(outcome.Message, messageParts...),
		)
	})
}

func (s fixture) awaitDeclared(objects ...string) {
	s.Helper()
	for _, object := range objects {
		s.awaitReason(object, "Declared")
	}
}

func (s fixture) startDeleting(objects ...string) {
	s.Helper()
	for _, object := range objects {
		s.Must(s.Hub.Client.Delete(s.Context(), s.stub(object)))
	}
}

func (s fixture) awaitDeleted(objects ...string) {
	s.Helper()
	for _, object := range objects {
		s.Eventually(func() error {
			stored := s.stub(object)
			if err := s.Hub.Client.Get(s.Context(), client.ObjectKeyFromObject(stored), stored); err != nil {
				return client.IgnoreNotFound(err)
			}
			return fmt.Errorf("%s is still there: %v", object, stored.Object["status"])
		})
	}
}

func (s fixture) undeclare(objects ...string) {
	s.Helper()
	s.startDeleting(objects...)
	s.awaitDeleted(objects...)
}

func (s fixture) secretData(secret string) map[string]string {
	s.Helper()
	entries := map[string]string{}
	for key, value := range harness.Find[corev1.Secret](s, secret).Data {
		entries[key] = string(value)
	}
	return entries
}

// administrator calls the management API of mq by itself, with none of berth's code.
type administrator struct {
	fixture

	address, username, password string
}

var brokerClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

func (s fixture) administrator(prefix string) administrator {
	s.Helper()
	binding := s.binding()
	return administrator{s, "http://" + binding["host"] + ":15672" + prefix, binding["username"], binding["password"]}
}

func (a administrator) connectionSecret() map[string]string {
	return map[string]string{"uri": a.address, "username": a.username, "password": a.password}
}

func route(parts ...string) string {
	for i, part := range parts {
		parts[i] = url.PathEscape(part)
	}
	return strings.Join(parts, "/")
}

func (a administrator) call(method, path, body string) (answer string, _ error) {
	request, err := http.NewRequestWithContext(a.Context(), method, a.address+"/api/"+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.SetBasicAuth(a.username, a.password)
	response, err := brokerClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return "", fmt.Errorf("%s %s: %d %s", method, path, response.StatusCode, content)
	}
	// Some answers escape what is not ASCII, and some do not.
	var value any
	if decoder := json.NewDecoder(strings.NewReader(string(content))); len(content) > 0 {
		decoder.UseNumber()
		err = errors.Join(err, decoder.Decode(&value))
		content, _ = json.Marshal(value)
	}
	return string(content), err
}

func (a administrator) do(method, path, body string) string {
	a.Helper()
	answer, err := a.call(method, path, body)
	a.Must(err)
	return answer
}

func (a administrator) has(path string, parts ...string) error {
	answer, err := a.call(http.MethodGet, path, "")
	return errors.Join(err, harness.Contains(answer, parts...))
}

func (a administrator) lacks(path string) error {
	if answer, err := a.call(http.MethodGet, path, ""); answer != "[]" && (err == nil || !strings.Contains(err.Error(), ": 404 ")) {
		return errors.Join(err, fmt.Errorf("the broker has %s: %s", path, answer))
	}
	return nil
}

// awaitResync returns once berth has compared everything with the broker, by taking away a policy that it then repairs.
func (a administrator) awaitResync() {
	a.Helper()
	a.declare("Policy/canary", `name: canary, pattern: canary, definition: {max-length: 1}`)
	a.awaitDeclared("Policy/canary")
	for range 2 {
		a.do(http.MethodDelete, "policies/%2F/canary", "")
		a.Eventually(func() error { return a.has("policies/%2F/canary") })
	}
}
