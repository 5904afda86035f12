package integration

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	bindingv1 "berth.dev/berth/api/servicebinding/v1"
	"berth.dev/berth/test/harness"
)

const (
	dbSecret   = `{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {type: mysql, password: one}}`
	fromSecret = `service: {apiVersion: v1, kind: Secret, name: db}`
	toApp      = `workload: {apiVersion: apps/v1, kind: Deployment, name: app}`
	podSpec    = `initContainers: [{name: init, image: i}], ` +
		`containers: [{name: app, image: i, env: [{name: Z, value: z}]}, {name: side, image: i}]`
)

func workloadYAML(kind, name, labels string) string {
	return fmt.Sprintf(`{"apiVersion": "apps/v1", "kind": %q, metadata: {name: %s, labels: {%s}}, spec: {selector: {matchLabels: {a: b}},
		template: {metadata: {labels: {a: b}}, spec: {%s}}}}`, kind, name, labels, podSpec)
}

func (f *fixture) serviceBinding(name string, fields ...string) {
	f.Helper()
	f.apply(`{apiVersion: servicebinding.io/v1, kind: ServiceBinding, metadata: {name: %s}, spec: {%s}}`, name, strings.Join(fields, ", "))
}

func (f *fixture) awaitBinding(name, condition string, messageParts ...string) *bindingv1.ServiceBinding {
	f.Helper()
	return harness.Await(f, name, func(b *bindingv1.ServiceBinding) error {
		return errors.Join(
			hasCondition(b, b.Status.Conditions, condition, messageParts...),
			harness.Equal("observedGeneration", b.Status.ObservedGeneration, b.Generation),
		)
	})
}

func (f *fixture) unbind(name string) {
	f.Helper()
	harness.Remove[bindingv1.ServiceBinding](f, name)
	harness.AwaitGone[bindingv1.ServiceBinding](f, name)
}

// mountsOf lists CONTAINER:PATH=SECRET.
func mountsOf(pod corev1.PodSpec) (mounts []string) {
	for _, container := range append(pod.InitContainers, pod.Containers...) {
		for _, mount := range container.VolumeMounts {
			for _, volume := range pod.Volumes {
				if volume.Name == mount.Name {
					mounts = append(mounts, container.Name+":"+mount.MountPath+"="+volume.Projected.Sources[0].Secret.Name)
				}
			}
		}
	}
	return mounts
}

func (f *fixture) awaitMounts(deployment string, want ...string) *appsv1.Deployment {
	f.Helper()
	return harness.Await(f, deployment, func(d *appsv1.Deployment) error {
		return harness.Equal("mounts", mountsOf(d.Spec.Template.Spec), want)
	})
}

func TestBindingSurvivesApplyAndComesBackAfterReplace(t *testing.T) {
	t.Parallel()
	f := setUp(t, fullHub)
	f.apply(`{apiVersion: servicebinding.io/v1beta1, kind: ServiceBinding, metadata: {name: db},
		spec: {%s, %s, provider: us, env: [{name: A, key: password}]}}`, fromSecret, toApp)
	f.awaitBinding("db", "Ready=False/SecretNotFound")
	f.apply(dbSecret)
	f.awaitBinding("db", "Ready=False/WorkloadNotFound", "Deployment app")
	manifest := harness.WriteFile(t, "app.yaml", "---\n"+strings.Replace(workloadYAML("Deployment", "app", ""), "{", "\n# not JSON\n{", 1))
	f.Kubectl("apply", "-f", manifest)
	all := []string{"init:/bindings/db=db", "app:/bindings/db=db", "side:/bindings/db=db"}
	bound := f.awaitMounts("app", all...)
	f.Must(harness.Equal("status.binding", f.awaitBinding("db", "Ready=True/ServiceBound").Status.Binding.Name, "db"))

	f.Kubectl("apply", "-f", manifest)
	f.Must(harness.Equal("generation", harness.Find[appsv1.Deployment](f, "app").Generation, bound.Generation))
	f.Kubectl("apply", "--server-side", "-f", manifest)
	f.Berth("apply", "-n", f.Namespace, "-f", manifest).Succeeded(t)
	f.Must(harness.Equal("template", harness.Find[appsv1.Deployment](f, "app").Spec.Template, bound.Spec.Template))

	plain := f.Kubectl("replace", "-f", manifest, "-o", "jsonpath={.spec.template}")
	f.Must(harness.Equal("template", f.awaitMounts("app", all...).Spec.Template, bound.Spec.Template))

	harness.Remove[corev1.Secret](f, "db")
	f.awaitBinding("db", "Ready=False/SecretNotFound")
	f.awaitBinding("db", "ServiceAvailable=False/SecretNotFound")
	f.Must(harness.Equal("template", harness.Find[appsv1.Deployment](f, "app").Spec.Template, bound.Spec.Template))
	f.unbind("db")
	f.Must(harness.Equal("template", f.Kubectl("get", "deployment/app", "-o", "jsonpath={.spec.template}"), plain))
	f.Must(harness.Equal("annotations", harness.Find[appsv1.Deployment](f, "app").Annotations["berth.dev/service-bindings"], ""))
}

func TestBindingFollowsItsSelectorAndItsService(t *testing.T) {
	t.Parallel()
	f := setUp(t, fullHub)
	f.serviceBinding("mq", `service: {apiVersion: rabbitmq.com/v1beta1, kind: RabbitmqCluster, name: mq}`,
		`workload: {apiVersion: apps/v1, kind: Deployment, selector: {matchLabels: {uses: mq}}, containers: [app, unknown]}`)
	f.awaitBinding("mq", "ServiceAvailable=False/ServiceNotFound")
	f.broker(`secretBackend: {externalSecret: {name: mine}}`)
	f.awaitBinding("mq", "Ready=False/ServiceMissingBinding", "Secret mine must exist")
	f.broker("")
	for name, labels := range map[string]string{"one": "uses: mq", "two": "uses: mq", "three": ""} {
		f.apply("%s", workloadYAML("Deployment", name, labels))
	}
	f.awaitBinding("mq", "Ready=True/ServiceBound", "one, two")
	f.awaitMounts("one", "app:/bindings/mq=mq-default-user")
	f.Kubectl("label", "deployment/two", "uses-")
	f.Kubectl("label", "deployment/three", "uses=mq")
	f.awaitMounts("two")

	f.apply(`{apiVersion: v1, kind: Secret, metadata: {name: mine}, stringData: {username: u, password: p}}`)
	f.broker(`secretBackend: {externalSecret: {name: mine}}`)
	f.awaitMounts("three", "app:/bindings/mq=mine")
	f.awaitBinding("mq", "Ready=False/TypeMissing")
}

func TestBadEditsOfABindingDestroyNothing(t *testing.T) {
	t.Parallel()
	f := setUp(t, fullHub)
	const toSide = `workload: {apiVersion: apps/v1, kind: Deployment, name: app, containers: [side]}`
	const toInvalidSelector = `workload: {apiVersion: apps/v1, kind: Deployment, selector: {matchExpressions: [{key: a, operator: Typo}]}}`
	f.apply("%s\n---\n%s", dbSecret, workloadYAML("Deployment", "app", ""))
	f.serviceBinding("db", fromSecret, toSide)
	bound := f.awaitMounts("app", "side:/bindings/db=db")
	for condition, spec := range map[string][]string{
		"KeyMissing":      {fromSecret, toSide, `env: [{name: A, key: typo}]`},
		"SecretNotFound":  {`service: {apiVersion: v1, kind: Secret, name: typo}`, toSide},
		"ServiceNotFound": {`service: {apiVersion: example.com/v1, kind: Typo, name: db}`, toSide},
		"InvalidSelector": {fromSecret, toInvalidSelector},
	} {
		f.serviceBinding("db", spec...)
		f.awaitBinding("db", "Ready=False/"+condition)
		f.Must(harness.Equal("generation after "+condition, harness.Find[appsv1.Deployment](f, "app").Generation, bound.Generation))
	}
	f.serviceBinding("db", fromSecret, toSide)
	f.serviceBinding("another", fromSecret, toSide, "name: db")
	f.awaitBinding("another", "Ready=False/FolderTaken", "/bindings/db")
	f.unbind("db")
	f.awaitBinding("another", "Ready=True/ServiceBound")

	for want, spec := range map[string][]string{
		"names a folder":          {fromSecret, toApp, `name: ".."`},
		"either name or selector": {fromSecret, `workload: {apiVersion: apps/v1, kind: Deployment, name: a, selector: {}}`},
		"kind cannot change":      {fromSecret, `workload: {apiVersion: apps/v1, kind: DaemonSet, name: app}`},
	} {
		fields := strings.Join(spec, ", ")
		err := f.tryApply(`{apiVersion: servicebinding.io/v1, kind: ServiceBinding, metadata: {name: another}, spec: {` + fields + `}}`)
		f.Must(harness.Contains(fmt.Sprint(err), want))
	}
}

func TestBindingRestartsOnlyThoseThatAsk(t *testing.T) {
	t.Parallel()
	f := setUp(t, fullHub)
	f.apply("%s\n---\n%s\n---\n%s", dbSecret, workloadYAML("Deployment", "app", ""), workloadYAML("StatefulSet", "app", ""))
	f.serviceBinding("quiet", fromSecret, toApp)
	f.apply(`{apiVersion: servicebinding.io/v1, kind: ServiceBinding,
		metadata: {name: asks, annotations: {berth.dev/restart-on-secret-change: "true"}},
		spec: {%s, workload: {apiVersion: apps/v1, kind: StatefulSet, name: app}}}`, fromSecret)
	f.awaitBinding("quiet", "Ready=True/ServiceBound")
	f.awaitBinding("asks", "Ready=True/ServiceBound")
	f.Kubectl("label", "secret/db", "only=metadata")
	f.Kubectl("patch", "secret/db", "-p", `{"stringData": {"password": "two"}}`)
	harness.Await(f, "app", func(set *appsv1.StatefulSet) error { return harness.Equal("generation", set.Generation, 3) })
	harness.Edit(f, "db", func(secret *corev1.Secret) { delete(secret.Data, "type") })
	f.awaitBinding("quiet", "Ready=False/TypeMissing")
	f.awaitBinding("asks", "Ready=False/TypeMissing")
	generations := []int64{harness.Find[appsv1.Deployment](f, "app").Generation, harness.Find[appsv1.StatefulSet](f, "app").Generation}
	f.Must(harness.Equal("generations", generations, []int64{2, 4}))
}

func TestBindingOfJobs(t *testing.T) {
	t.Parallel()
	f := setUp(t, fullHub)
	const template = `template: {spec: {restartPolicy: Never, containers: [{name: job, image: i}]}}`
	f.apply("%s\n---\n{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {%s}}", dbSecret, template)
	f.apply(`{apiVersion: batch/v1, kind: CronJob, metadata: {name: often}, spec: {schedule: "@daily", jobTemplate: {spec: {%s}}}}`, template)
	f.serviceBinding("once", fromSecret, `workload: {apiVersion: batch/v1, kind: Job, name: once}`)
	f.serviceBinding("often", fromSecret, `workload: {apiVersion: batch/v1, kind: CronJob, name: often}`)
	f.awaitBinding("once", "WorkloadProjected=False/WorkloadImmutable", "CronJob")
	f.awaitBinding("often", "Ready=True/ServiceBound")
	pod := harness.Find[batchv1.CronJob](f, "often").Spec.JobTemplate.Spec.Template.Spec
	f.Must(harness.Equal("mounts", mountsOf(pod), []string{"job:/bindings/often=db"}))
	f.unbind("once")
}

func TestBindingOfOtherKinds(t *testing.T) {
	t.Parallel()
	f := setUp(t, fullHub)
	f.serviceBinding("db", `service: {apiVersion: $ID.example.com/v1, kind: Thing, name: service}`,
		`workload: {apiVersion: $ID.example.com/v1, kind: Thing, name: app, containers: [main]}`)
	f.awaitBinding("db", "WorkloadProjected=False/WorkloadNotFound", "no kind Thing")
	f.apply(`%s
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.$ID.example.com}, spec: {
	group: $ID.example.com, scope: Namespaced, names: {kind: Thing, plural: things},
	versions: [{name: v1, served: true, storage: true, subresources: {status: {}},
		schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, dbSecret)
	const app = `{apiVersion: $ID.example.com/v1, kind: Thing, metadata: {name: app}, spec: {steps: [{id: main, other: 1}, {id: helper}]}}`
	f.Eventually(func() error { return f.tryApply(app) })
	f.apply(`{apiVersion: $ID.example.com/v1, kind: Thing, metadata: {name: service}, status: {binding: {name: db}}}`)
	// The shared hub fails on any refusal that is logged, so this also checks that none is.
	f.awaitBinding("db", "ServiceAvailable=False/ServiceForbidden", "servicebinding.io/controller=true")
	f.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole,
		metadata: {name: $ID, labels: {servicebinding.io/controller: "true"}},
		rules: [{apiGroups: [$ID.example.com], resources: [things], verbs: [get, list, watch, update, patch]}]}`)
	f.awaitBinding("db", "Ready=False/WorkloadNotMapped", "ClusterWorkloadResourceMapping")

	mapTo := func(volumes string) error {
		return f.tryApply(`{apiVersion: servicebinding.io/v1, kind: ClusterWorkloadResourceMapping,
			metadata: {name: things.$ID.example.com}, spec: {versions: [
			{version: v1, annotations: .spec.notes, volumes: "` + volumes + `",
				containers: [{path: ".spec.steps[*]", name: .id, volumeMounts: .mounts}]}, {version: "*"}]}}`)
	}
	shows := func(path, want string) {
		f.Helper()
		f.Eventually(func() error {
			got := f.Command(harness.Kubectl(), "", "get", "-n", f.Namespace, f.Expand("things.$ID.example.com/app"), "-o", "jsonpath="+path)
			return harness.Equal(path, got.Stdout, want)
		})
	}
	f.Must(harness.Contains(fmt.Sprint(mapTo(".spec.disks[*]")), "volumes"), mapTo(".spec.disks"))
	shows(`{.spec.disks..secret.name} {.spec.steps[0].mounts[*].mountPath} {.spec.steps[1]}`, `db /bindings/db {"id":"helper"}`)
	f.apply(app)
	shows(`{.spec.steps[0].mounts[*].mountPath}`, "/bindings/db")
	f.Must(mapTo(".spec['a.b']"))
	shows(`{.spec.disks}|{.spec.a\.b..secret.name}`, "|db")
	harness.Remove[bindingv1.ClusterWorkloadResourceMapping](f, "things.$ID.example.com")
	f.awaitBinding("db", "Ready=False/WorkloadNotMapped")
	f.unbind("db")
	shows(`{.spec}`, `{"steps":[{"id":"main","other":1},{"id":"helper"}]}`)
}
