package integration

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/test/harness"
)

const workFailed = "Degraded=True/Failed"

// jobManifest takes more of its metadata and spec, each ending in a comma, and the fields of its container.
func jobManifest(metadata, spec, container string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {%s name: j, namespace: $ID},
  spec: {%s template: {spec: {restartPolicy: Never, containers: [{name: c, %s}]}}}}`, metadata, spec, container)
}

func (c workFixture) completeJob() {
	c.onHub.Helper()
	setStatus(c.onMember, "j", func(j *batchv1.Job) {
		j.Status = batchv1.JobStatus{StartTime: new(metav1.Now()), CompletionTime: new(metav1.Now()), Succeeded: 1,
			Conditions: []batchv1.JobCondition{
				{Type: batchv1.JobSuccessCriteriaMet, Status: "True"}, {Type: batchv1.JobComplete, Status: "True"},
			}}
	})
	c.await("w", workReady)
}

func bindingManifest(role, account string) string {
	return fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: b, namespace: $ID},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %s},
  subjects: [{kind: ServiceAccount, name: %s}]}`, role, account)
}

func TestApplyingRunsAJobAgainWhenItsSpecChanges(t *testing.T) {
	t.Parallel()
	for name, env := range map[string]string{"plain": "", "repeated": ", env: [{name: A, value: a}, {name: B}, {name: A, value: b}]"} {
		t.Run(name, func(t *testing.T) {
			c := deliveryFixture(t)
			last := ""
			isNew := func(want bool, manifest string) {
				t.Helper()
				c.deliver(manifest)
				uid := c.onMember.field("job/j", "{.metadata.uid}")
				c.onMember.Must(harness.Equal("made again", uid != last, want))
				last = uid
			}
			isNew(true, jobManifest("", "", "image: one"+env))
			isNew(false, jobManifest("", "activeDeadlineSeconds: 600,", "image: one"+env))
			isNew(true, jobManifest("", "", "image: two"+env))
			c.completeJob()
			isNew(false, jobManifest("labels: {a: b},", "", "image: two"+env))
			isNew(true, jobManifest("", "backoffLimit: 9,", "image: two"+env))

			c.send("w", "", jobManifest("", "", "image: three, imagePullPolicy: Sometimes"+env))
			c.await("w", workFailed, "Sometimes")
			c.onMember.Must(harness.Equal("UID", c.onMember.field("job/j", "{.metadata.uid}"), last))
		})
	}
}

func TestApplyingWaitsForTheEarlierRun(t *testing.T) {
	c := deliveryFixture(t)
	c.deliver(jobManifest("", "", "image: one"), mapManifest("dropped", ""))
	c.onMember.Kubectl("create", "serviceaccount", "runner")
	c.onMember.applyAll(ownedBy(`{apiVersion: v1, kind: Pod, metadata: {name: run, finalizers: [example.com/slow]},
  spec: {serviceAccountName: runner, containers: [{name: c, image: one}]}}`, "batch/v1", "Job", harness.Find[batchv1.Job](c.onMember, "j")))
	harness.Edit(c.onMember, "run", func(p *corev1.Pod) { p.OwnerReferences[0].BlockOwnerDeletion = new(true) })
	c.send("w", "", jobManifest("", "", "image: two"))
	c.await("w", workUnderWay, "once the earlier one is gone")
	harness.Await(c.onMember, "run", func(p *corev1.Pod) error { return harness.Equal("deleted", p.DeletionTimestamp != nil, true) })
	c.onMember.Must(
		harness.Equal("image", c.onMember.field("job/j", "{..image}"), "one"),
		harness.Equal("objects", c.onMember.configMaps(), []string{"dropped"}),
	)
	harness.Edit(c.onMember, "run", func(p *corev1.Pod) { p.Finalizers = nil })
	c.await("w", workApplied)
	c.onMember.Must(harness.Equal("image", c.onMember.field("job/j", "{..image}"), "two"))
}

func TestApplyingLetsAJobExpireOnlyOnceItsEndIsRecorded(t *testing.T) {
	c := deliveryFixture(t)
	hasTTL := func(want int32) func(*batchv1.Job) error {
		return func(j *batchv1.Job) error { return harness.Equal("TTL", *j.Spec.TTLSecondsAfterFinished, want) }
	}
	// The member has no controller for Jobs, so the test ends and deletes them.
	expire := func(image, condition string) {
		t.Helper()
		harness.Await(c.onMember, "j", hasTTL(0))
		c.onMember.Kubectl("delete", "job", "j")
		c.reapply(jobManifest("", "ttlSecondsAfterFinished: 0,", image))
		c.await("w", condition)
		c.onMember.Must(harness.Equal("the Job is gone", harness.Find[batchv1.Job](c.onMember, "j") == nil, true))
	}
	c.deliver(jobManifest("", "ttlSecondsAfterFinished: 0,", "image: one"))
	c.onMember.Must(hasTTL(7 * 24 * 60 * 60)(harness.Find[batchv1.Job](c.onMember, "j")))
	setStatus(c.onMember, "j", func(j *batchv1.Job) {
		j.Status = batchv1.JobStatus{StartTime: new(metav1.Now()), Failed: 1,
			Conditions: []batchv1.JobCondition{{Type: batchv1.JobFailureTarget, Status: "True"}, {Type: batchv1.JobFailed, Status: "True"}}}
	})
	expire("image: one", workFailed)

	// Undoing an edit that never ran must not make the failure a success.
	c.send("w", "", jobManifest("", "", "image: two, imagePullPolicy: Sometimes"))
	c.await("w", workRefused)
	c.deliver(jobManifest("", "ttlSecondsAfterFinished: 0,", "image: one"))
	c.await("w", workUnderWay)

	c.deliver(jobManifest("", "ttlSecondsAfterFinished: 0,", "image: two"))
	c.await("w", workUnderWay)
	c.completeJob()
	expire("image: two", workReady)
}

func TestApplyingRemembersAClearedJobAcrossRestarts(t *testing.T) {
	t.Parallel()
	f := setUp(t, fleetHub)
	m := f.member("a")
	m.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace}})
	m.startAgent()
	f.Berth("accept", m.name).Succeeded(t)
	c := workFixture{f.in(m.name), m.fixture}
	whileStopped := func(act func()) {
		m.agent.Stop(syscall.SIGKILL)
		act()
		m.startAgent()
	}
	isGone := func() error {
		return harness.Equal("the Job is gone", harness.Find[batchv1.Job](c.onMember, "j") == nil, true)
	}
	withRule := "manifestConfigs: [" +
		configFor("batch", "jobs", "j", "conditionRules: [{condition: Complete, type: WellKnownConditions}]") + "]"

	c.deliver(jobManifest("", "", "image: one"))
	c.completeJob()
	whileStopped(func() {
		c.onMember.Kubectl("delete", "job", "j")
		c.send("w", withRule, jobManifest("labels: {a: b},", "", "image: one"))
	})
	c.await("w", "Complete=True/ConditionRulesAggregated")
	f.Must(isGone())

	// An edit that cannot run is not complete, and undoing it runs nothing.
	c.send("w", withRule, jobManifest("", "", "image: two, imagePullPolicy: Sometimes"))
	c.await("w", "Complete=False/ConditionRulesAggregated")
	c.send("w", withRule, jobManifest("", "", "image: one"))
	c.await("w", "Complete=True/ConditionRulesAggregated")
	c.await("w", workReady)
	f.Must(isGone())

	// This is also what a kill between the deletion and the creation leaves.
	whileStopped(func() { c.send("w", withRule, jobManifest("", "", "image: two")) })
	c.await("w", "Complete=False/ConditionRulesAggregated")
	f.Must(harness.Equal("image", c.onMember.field("job/j", "{..image}"), "two"))
	c.completeJob()

	// The first release recorded that a Job was complete, but not with which spec.
	whileStopped(func() {
		c.onMember.Kubectl("delete", "job", "j")
		work := harness.Find[workv1.ManifestWork](c.onHub, c.name("w"))
		f.Must(kube.UpdateStatus(t.Context(), f.Hub.Client, work, func() {
			meta.RemoveStatusCondition(&work.Status.ResourceStatus.Manifests[0].Conditions, "berth.dev/Finished")
		}))
		c.send("w", withRule, jobManifest("", "", "image: two"), mapManifest("a", ""))
	})
	c.await("w", workReady)
	f.Must(isGone())
	c.send("w", withRule, jobManifest("", "", "image: three"))
	c.await("w", workUnderWay)
	f.Must(harness.Equal("image", c.onMember.field("job/j", "{..image}"), "three"))
}

func TestApplyingMakesAgainWhatCannotChange(t *testing.T) {
	c := deliveryFixture(t)
	manifests := func(word, role string, number int) []string {
		return []string{
			bindingManifest(role, "app"),
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: m, namespace: $ID}, immutable: true, data: {x: " + word + "}}",
			"{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: $ID}, stringData: {x: same}, type: example.com/" + word + "}",
			"{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $ID}, provisioner: p, parameters: {x: " + word + "}}",
			fmt.Sprintf("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: $ID}, value: %d}", number),
		}
	}
	c.deliver(manifests("one", "view", 1)...)
	c.deliver(manifests("two", "edit", 2)...)
	c.onMember.Must(harness.Equal("role", c.onMember.field("rolebinding/b", "{.roleRef.name}"), "edit"),
		harness.Equal("data", c.onMember.field("configmap/m", "{.data.x}"), "two"),
		harness.Equal("type", c.onMember.field("secret/s", "{.type}"), "example.com/two"),
		harness.Equal("parameter", c.onMember.field("storageclass/$ID", "{.parameters.x}"), "two"),
		harness.Equal("priority", c.onMember.field("priorityclass/$ID", "{.value}"), "2"))

	c.send("w", "", manifests("two", "edti", 2)...)
	c.await("w", workRefused, "the ClusterRole edti does not exist")
	c.onMember.Must(harness.Equal("role", c.onMember.field("rolebinding/b", "{.roleRef.name}"), "edit"))
}

func TestApplyingMakesNothingAgainThatIsNeeded(t *testing.T) {
	t.Parallel()
	secret := func(word string) string {
		return "{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: $ID}, stringData: {x: same}, type: example.com/" + word + "}"
	}
	claims := func(size string) string {
		return workload("StatefulSet", `volumeClaimTemplates: [{metadata: {name: data},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: `+size+"}}}}],", "", "")
	}
	const executor = "executor: {subject: {type: ServiceAccount, serviceAccount: {namespace: $ID, name: limited}}}"
	grant := func(c workFixture, verbs ...string) {
		c.onMember.create(&rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: c.onMember.Namespace, Name: "r"},
			Rules: []rbacv1.PolicyRule{{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: verbs}}})
		c.onMember.Kubectl("create", "rolebinding", "r", "--role=r", "--serviceaccount="+c.onMember.Namespace+":limited")
	}
	for name, test := range map[string]struct {
		object, spec, before, after, want string
		prepare, meanwhile                func(workFixture)
	}{
		"a Deployment": {
			object: "deployment/web", before: workload("Deployment", "", "", ""), want: "spec.selector cannot change",
			after: strings.ReplaceAll(workload("Deployment", "", "", ""), "app: web", "app: other"),
		},
		"a Service": {
			object: "service/web", before: serviceManifest("ports: [{port: 80}]"), want: "could interrupt what it serves",
			after: serviceManifest("clusterIP: None, ports: [{port: 80}]"),
		},
		"a claim": {
			object: "pvc/disk", before: volumeClaimYAML, after: strings.Replace(volumeClaimYAML, "ReadWriteOnce", "ReadWriteMany", 1),
			want: "it holds data",
		},
		"a StatefulSet with volumes": {object: "statefulset/web", before: claims("1Gi"), after: claims("2Gi"), want: "it holds data"},
		"the owner of a claim": {
			object: "secret/s", before: secret("one"), after: secret("two"), want: "data depends on it",
			meanwhile: func(c workFixture) {
				c.onMember.applyAll(ownedBy(volumeClaimYAML, "v1", "Secret", harness.Find[corev1.Secret](c.onMember, "s")))
			},
		},
		"a Secret with another's key": {
			object: "secret/s", before: secret("one"), after: secret("two"), want: "it has fields from issuer",
			meanwhile: func(c workFixture) {
				c.onMember.Kubectl("patch", "secret", "s", "--field-manager=issuer", "-p", `{"stringData": {"key": "k"}}`)
			},
		},
		"an adopted Job": {
			object: "job/j", before: jobManifest("", "", "image: one"), after: jobManifest("", "", "image: two"), want: "has fields from",
			prepare: func(c workFixture) { c.onMember.applyAll(jobManifest("", "", "image: one")) },
		},
		"an orphan": {
			object: "secret/s", spec: "deleteOption: {propagationPolicy: Orphan}", before: secret("one"), after: secret("two"),
			want: "deleteOption keeps it",
		},
		"another work's": {
			object: "secret/s", before: secret("one"), after: secret("two"), want: "-other has it too",
			meanwhile: func(c workFixture) {
				c.send("other", "", secret("one"))
				c.await("other", workApplied)
			},
		},
		"what the executor may not delete": {
			object: "secret/s", spec: executor, before: secret("one"), after: secret("two"), want: `cannot delete resource "secrets"`,
			prepare: func(c workFixture) { grant(c, "get", "create", "patch") },
		},
		"the executor's binding": {
			object: "rolebinding/b", spec: executor, before: bindingManifest("view", "limited"), after: bindingManifest("edit", "limited"),
			want: "could lose the right", prepare: func(c workFixture) { grant(c, "*") },
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := deliveryFixture(t)
			if test.prepare != nil {
				test.prepare(c)
			}
			c.send("w", test.spec, test.before)
			c.await("w", workApplied)
			if test.meanwhile != nil {
				test.meanwhile(c)
			}
			const identity = "{.metadata.uid} {.metadata.deletionTimestamp}"
			before := c.onMember.field(test.object, identity)
			c.send("w", test.spec, test.after)
			c.await("w", workRefused, test.want)
			c.onMember.Must(harness.Equal("identity", c.onMember.field(test.object, identity), before))
			c.send("w", test.spec, test.before)
			c.await("w", workApplied)
		})
	}
}
