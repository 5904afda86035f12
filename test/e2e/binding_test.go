//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bindingv1 "berth.dev/berth/api/servicebinding/v1"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
	"berth.dev/berth/test/harness"
)

func (s fixture) awaitBound(names ...string) {
	s.Helper()
	for _, name := range names {
		s.Eventually(func() error {
			binding := harness.Find[bindingv1.ServiceBinding](s, name)
			outcome := status.ConditionsOf(binding, &binding.Status.Conditions).Outcome()
			return harness.Equal(name+": "+outcome.Message, outcome.Reason, "ServiceBound")
		})
	}
}

// settledPod returns a Deployment's one pod, once its rollout is over and that is not the former one.
func (s fixture) settledPod(app, former string) (name string) {
	s.Helper()
	s.Eventually(func() error {
		var pods corev1.PodList
		s.Must(s.Hub.Client.List(s.Context(), &pods, client.InNamespace(s.Namespace), client.MatchingLabels{"app": app}))
		deployment := harness.Find[appsv1.Deployment](s, app)
		status := deployment.Status
		isRolledOut := status.ObservedGeneration == deployment.Generation && status.UpdatedReplicas == 1
		if len(pods.Items) != 1 || !kube.IsPodReady(&pods.Items[0]) || !isRolledOut {
			return fmt.Errorf("%s has %d pods, and the status %+v", app, len(pods.Items), status)
		}
		name = pods.Items[0].Name
		return harness.Equal("the pod is the former one", name == former, false)
	})
	return name
}

func TestBindingExampleOutlivesBothPasswords(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	d := database{s, async}
	s.berth("apply", "-n", s.Namespace, "-f", inRoot("examples/binding"))
	s.kubectl("annotate", "perconaservermysql/db", "berth.dev/old-password-grace=1s")
	s.awaitBound("broker", "database")
	order := func(item string) {
		s.Eventually(func() error {
			response, err := http.Post("http://orders."+s.Namespace+".svc/", "text/plain", strings.NewReader(item))
			if err != nil {
				return err
			}
			defer response.Body.Close()
			answer, err := io.ReadAll(response.Body)
			return errors.Join(err, harness.Equal(string(answer), response.StatusCode, http.StatusOK))
		})
	}
	s.kubectl("wait", "--for=condition=Ready", "perconaservermysql/db", "permission/orders", "queue/orders", "--timeout", podTimeout.String())
	s.Eventually(func() error {
		return harness.Equal("virtual host", s.secretData("orders-user-binding")["virtual-host"], "shop")
	})
	pod := s.settledPod("orders", "")
	order("before")
	oldBroker, oldDatabase := application{uri: s.secretData("orders-user-binding")["uri"]}, d.bound("orders")

	s.kubectl("patch", "secret/db-user-orders", "-p", `{"stringData": {"password": "n#w d@ta'base"}}`)
	s.Eventually(func() error {
		_, err := oldDatabase.query("SELECT 1")
		return harness.Contains(fmt.Sprint(err), "Access denied")
	})
	s.kubectl("patch", "secret/orders-user-credentials", "-p", `{"stringData": {"password": "n#w b@ro/ker"}}`)
	s.settledPod("orders", pod)
	s.Must(harness.Contains(fmt.Sprint(oldBroker.remove("none")), "username or password not allowed"))
	order("after")
	rows := d.sql(d.bound("orders"), "SELECT GROUP_CONCAT(DISTINCT item ORDER BY item DESC) FROM shop.orders")
	s.Must(harness.Equal("rows", rows, "before,after"))
	s.checkPermissions()
}

func TestBindingInARunningPod(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	manifest := filepath.Join(t.TempDir(), "app.yaml")
	s.Must(os.WriteFile(manifest, []byte(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      terminationGracePeriodSeconds: 1
      securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}}
      volumes: [{name: scratch, emptyDir: {}}]
      containers:
        - name: app
          image: localhost/busybox:test
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          env: [{name: Z, value: z}, {name: A, value: a}]
          volumeMounts: [{name: scratch, mountPath: /scratch}]
`), 0o600))
	s.kubectl("apply", "-f", manifest)
	unbound := s.settledPod("app", "")
	s.secret("db", map[string]string{"type": "theirs", "provider": "theirs", "password": "one"})
	s.apply(`{apiVersion: servicebinding.io/v1, kind: ServiceBinding, metadata: {name: db}, spec: {name: my.db, type: ours,
		env: [{name: KIND, key: type}, {name: PASSWORD, key: password}],
		service: {apiVersion: v1, kind: Secret, name: db}, workload: {apiVersion: apps/v1, kind: Deployment, name: app}}}`)
	pod := s.settledPod("app", unbound)
	sees := func(pod string) string {
		const script = `cd $SERVICE_BINDING_ROOT/my.db && echo $PWD $(cat type) $(cat provider) $(cat password) $KIND $PASSWORD`
		return s.kubectl("exec", pod, "--", "sh", "-c", script)
	}
	s.Must(harness.Equal("the pod sees", sees(pod), "/bindings/my.db ours theirs one ours one\n"))

	template := harness.Find[appsv1.Deployment](s, "app").Spec.Template
	for _, args := range [][]string{{}, {"--server-side"}} {
		s.kubectl(append([]string{"apply", "-f", manifest}, args...)...)
		s.Must(harness.Equal("template", harness.Find[appsv1.Deployment](s, "app").Spec.Template, template))
	}
	s.kubectl("patch", "secret/db", "-p", `{"stringData": {"password": "two"}}`)
	s.Eventually(func() error {
		s.refreshSecrets(pod)
		return harness.Equal("the pod sees", sees(pod), "/bindings/my.db ours theirs two ours one\n")
	})
	s.Must(harness.Equal("ReplicaSets", strings.Count(s.kubectl("get", "replicasets", "-o", "name"), "\n"), 2))

	// A Deployment's ReplicaSets have a copy of its annotations, which is no record of theirs.
	s.apply(`{apiVersion: servicebinding.io/v1, kind: ServiceBinding, metadata: {name: sets}, spec: {
		service: {apiVersion: v1, kind: Secret, name: db}, workload: {apiVersion: apps/v1, kind: ReplicaSet, name: none}}}`)
	s.kubectl("wait", "--for=condition=Ready=False", "servicebinding/sets")
	s.Must(
		harness.Contains(s.kubectl("get", "replicasets", "-o", "jsonpath={..mountPath}"), "/bindings/my.db"),
		harness.Equal("pod", s.settledPod("app", ""), pod),
	)

	s.kubectl("delete", "servicebinding/db")
	s.settledPod("app", pod)
	got := strings.Count(s.kubectl("get", "replicasets", "-o", "name"), "\n")
	s.Must(harness.Equal("ReplicaSets, of which the first is in use again", got, 2))
}
