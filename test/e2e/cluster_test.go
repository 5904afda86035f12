//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/test/harness"
)

const (
	// podPatience bounds a wait for pods. It is for failing, not for measuring.
	podPatience    = 6 * time.Minute
	berthNamespace = "berth-system"
)

// theCluster is that of hack/cluster/run. These tests kill pods and remove berth, and must reach no other.
var theCluster = sync.OnceValues(func() (*harness.Hub, error) {
	dir := filepath.Dir(os.Getenv("KUBECONFIG"))
	if !strings.HasPrefix(filepath.Base(dir), "berth-cluster.") {
		return nil, fmt.Errorf("this test needs the test cluster: run it with make e2e")
	}
	return harness.Connect(dir)
})

// space is a test's namespace in the cluster.
type space struct {
	testing.TB
	*harness.Hub

	namespace string
}

func inCluster(t testing.TB) space {
	t.Helper()
	hub, err := theCluster()
	harness.Must(t, err)
	return space{t, hub, berthNamespace}
}

// newSpace admits only pods that meet Kubernetes' strictest standard.
func newSpace(t testing.TB) space {
	t.Helper()
	s := inCluster(t)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-", Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}}}
	s.must(s.Client.Create(t.Context(), namespace))
	s.namespace = namespace.Name
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(s.kubectl("get", "rabbitmqclusters,rabbitmq,servicebindings,perconaservermysqls,ps-backups,ps-restore,statefulsets,pods,pvc", "-o", "wide"), s.kubectl("logs", "-l", "app.kubernetes.io/part-of", "--all-containers", "--prefix", "--tail=25", "--ignore-errors"))
		}
		// Brokers that wait for each other would keep it for a week.
		s.kubectl("delete", "namespace", s.namespace, "--ignore-not-found", "--timeout", podPatience.String())
	})
	return s
}

// in returns the same namespace for a subtest.
func (s space) in(t testing.TB) space { return space{t, s.Hub, s.namespace} }

func (s space) must(errs ...error) {
	s.Helper()
	harness.Must(s.TB, errs...)
}

func (s space) eventually(check func() error) {
	s.Helper()
	harness.EventuallyWithin(s.TB, podPatience, check)
}

func (s space) apply(format string, args ...any) {
	s.Helper()
	_, err := s.Apply(s.Context(), s.namespace, fmt.Sprintf(format, args...))
	s.must(err)
}

func (s space) kubectl(args ...string) string {
	s.Helper()
	return harness.MustRun(s, append([]string{"kubectl", "--namespace", s.namespace}, args...)...)
}

func (s space) berth(args ...string) string {
	s.Helper()
	return harness.MustRun(s, append([]string{harness.Berth()}, args...)...)
}

func find[T any, P kube.Object[T]](s space, name string) P {
	s.Helper()
	object, err := kube.Find[T, P](s.Context(), s.Client, s.namespace, name)
	s.must(err)
	return object
}

// runs identifies each pod's containers, so that any restart changes it.
func (s space) runs() map[string]string {
	s.Helper()
	var pods corev1.PodList
	s.must(s.Client.List(s.Context(), &pods, client.InNamespace(s.namespace)))
	runs := map[string]string{}
	for _, pod := range pods.Items {
		runs[pod.Name] = fmt.Sprint(pod.UID, pod.DeletionTimestamp != nil)
		for _, container := range pod.Status.ContainerStatuses {
			runs[pod.Name] += container.ContainerID
		}
	}
	return runs
}

// kill ends a pod's first container as a crash does.
func (s space) kill(pod string) {
	s.Helper()
	id := strings.TrimPrefix(find[corev1.Pod](s, pod).Status.ContainerStatuses[0].ContainerID, "containerd://")
	harness.MustRun(s, "ctr", "-n", "k8s.io", "tasks", "kill", "--signal", fmt.Sprint(int(syscall.SIGKILL)), id)
}

// leader returns the holder of berth's lease, and its pod.
func (s space) leader() (holder, pod string) {
	s.Helper()
	if lease := find[coordinationv1.Lease](inCluster(s.TB), "berth"); lease != nil && lease.Spec.HolderIdentity != nil {
		holder = *lease.Spec.HolderIdentity
	}
	pod, _, _ = strings.Cut(holder, "_")
	return holder, pod
}

// replaceLeader calls end with the leader's pod, and waits until another process leads.
func (s space) replaceLeader(end func(berth space, pod string)) {
	s.Helper()
	var before, pod string
	s.eventually(func() error {
		before, pod = s.leader()
		return equal("a running pod leads", pod != "" && find[corev1.Pod](inCluster(s.TB), pod) != nil, true)
	})
	start := time.Now()
	end(inCluster(s.TB), pod)
	s.eventually(func() error {
		now, _ := s.leader()
		return equal("another leads", now != before && now != "", true)
	})
	s.Logf("another replica led after %.1f s", time.Since(start).Seconds())
}

var denied = regexp.MustCompile(`.*(system:serviceaccount:berth-system|can't (set finalizers|delete)).*`)

// checkPermissions fails if berth has logged that it may not do something.
func (s space) checkPermissions() {
	s.Helper()
	s.must(equal("refusals", denied.FindAllString(inCluster(s.TB).kubectl("logs", "-l", "app.kubernetes.io/name=berth", "--tail=-1", "--ignore-errors"), 3), nil))
}

func equal[T any](what string, got, want T) error { return harness.Equal(what, got, want) }

var contains = harness.Contains
