package integration

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"berth.dev/berth/test/harness"
)

func TestWorkloadsThatTheReferenceRuntimeBound(t *testing.T) {
	t.Parallel()
	const spec = fromSecret + ", " + toApp + ", provider: us, env: [{name: A, key: password}, {name: B, key: provider}]"
	// Each starts with a binding that waits for its Secret, and so cannot be taken over yet.
	leave := func(t *testing.T, uid func(own string) string) (*fixture, *appsv1.Deployment) {
		f := setUp(t, fullHub)
		f.apply(`{apiVersion: servicebinding.io/v1, kind: ServiceBinding, metadata: {name: db, finalizers: [servicebinding.io/finalizer]},
			spec: {%s}}`, spec)
		binding := f.awaitBinding("db", "Ready=False/SecretNotFound")
		f.Hub.LeaveBehind(t, f.Namespace, strings.ReplaceAll(harness.FormerWorkload, "$UID(ServiceBinding/db)", uid(string(binding.UID))))
		return f, harness.Find[appsv1.Deployment](f, "app")
	}
	same := func(own string) string { return own }
	isUnbound := func(d *appsv1.Deployment) error {
		pod := d.Spec.Template
		container := pod.Spec.Containers[0]
		left := fmt.Sprint(d.Annotations, pod.Annotations, pod.Spec.Volumes, container.VolumeMounts, container.Env)
		wantEnv := []corev1.EnvVar{{Name: "Z", Value: "z"}, {Name: "SERVICE_BINDING_ROOT", Value: "/bindings"}}
		return harness.Equal("what is left", left, fmt.Sprint("map[] map[] [] [] ", wantEnv))
	}
	t.Run("are taken over as they are", func(t *testing.T) {
		f, before := leave(t, same)
		f.awaitBinding("db", "WorkloadProjected=False/ServiceUnavailable")
		f.Must(harness.Equal("generation", harness.Find[appsv1.Deployment](f, "app").Generation, 1))
		f.apply(dbSecret)
		f.awaitBinding("db", "Ready=True/ServiceBound")
		f.Must(harness.Equal("template", harness.Find[appsv1.Deployment](f, "app").Spec.Template, before.Spec.Template))
		f.unbind("db")
		f.Must(isUnbound(harness.Find[appsv1.Deployment](f, "app")))
	})
	t.Run("lose a binding that is deleted before that", func(t *testing.T) {
		f, _ := leave(t, same)
		f.unbind("db")
		f.Must(isUnbound(harness.Find[appsv1.Deployment](f, "app")))
	})
	t.Run("are bound again after an import", func(t *testing.T) {
		f, _ := leave(t, func(string) string { return "of-another-cluster" })
		f.apply(dbSecret)
		f.awaitBinding("db", "Ready=True/ServiceBound")
		bound := f.awaitMounts("app", "app:/bindings/db=db")
		f.Must(harness.Equal("the former UID is left", strings.Contains(bound.Spec.String(), "of-another-cluster"), false))
	})
}
