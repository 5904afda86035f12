//go:build e2e

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
)

// TestRabbitMQCluster shares one cluster among its cases. Each starts with three running nodes and the quorum queue orders.
func TestRabbitMQCluster(t *testing.T) {
	s := newSpace(t)
	s.newBroker("replicas: 3, persistence: {storage: 1Gi}")
	s.await("Running")
	s.eventually(func() error { return s.application().declare("orders", "quorum", 3) })
	for _, c := range []struct {
		name string
		run  func(space)
	}{
		{"FormsThreeNodes", formsThreeNodes},
		{"PluginChange", pluginChange},
		{"Pause", pause},
		{"GrowingAVolumeRestartsNothing", growVolume},
		{"RestartingOrReinstallingBerthRestartsNoBroker", reinstall},
		{"KilledPod", killedPod},
		{"KilledBerthLeader", killedLeader},
		{"RollingUpdateForAConfigurationChange", rollingUpdate},
		{"ThreeToFiveToThree", threeFiveThree},
		{"ToZeroAndBack", zeroAndBack},
		{"ScaleDownToOne", downToOne},
		{"Deletion", deletion},
	} {
		if !t.Run(c.name, func(t *testing.T) { c.run(s.in(t)) }) {
			return
		}
	}
	s.checkPermissions()
}

func (s space) awaitMembers(count int) {
	s.Helper()
	var status struct {
		Members []string `json:"disk_nodes"`
		Running []string `json:"running_nodes"`
	}
	s.must(json.Unmarshal([]byte(s.ctl(0, "rabbitmqctl", "cluster_status", "--formatter", "json")), &status))
	s.must(equal("members", len(status.Members), count), equal("running", len(status.Running), count))
}

func formsThreeNodes(s space) {
	s.awaitMembers(3)
	s.eventually(func() error {
		mq := find[rabbitmqv1.RabbitmqCluster](s, "mq")
		got := map[string]string{}
		for _, condition := range mq.Status.Conditions {
			got[condition.Type] = string(condition.Status) + "/" + condition.Reason
		}
		return errors.Join(
			equal("conditions", got, map[string]string{
				"Ready": "True/Running", "AllReplicasReady": "True/AllPodsAreReady", "ClusterAvailable": "True/AtLeastOneEndpointAvailable",
				"NoWarnings": "True/NoWarnings", "ReconcileSuccess": "True/Success",
			}),
			equal("generation", mq.Status.ObservedGeneration, mq.Generation), equal("quorum", mq.Status.QuorumStatus, "ok"),
			contains(mq.Annotations["rabbitmq.com/version"], "4.2"), contains(mq.Annotations["rabbitmq.com/erlang-version"], "2"),
			equal("the Role that 4.1 does not need", find[rbacv1.Role](s, "mq-peer-discovery"), nil))
	})
	s.must(contains(s.berth("explain", "rabbitmqcluster/mq", "-n", s.namespace), "is Ready", "mq-server-2  yes", "Quorum: ok"),
		equal("guest is a user", strings.Contains(s.ctl(0, "rabbitmqctl", "list_users"), "guest"), false))
	s.expect(s.application(), "orders", s.fill(s.application(), "orders", 10), nil)
}

// restartsNothing fails if do, or anything that follows from it before the cluster is running again, restarts a container.
func (s space) restartsNothing(do func()) {
	s.Helper()
	before := s.runs()
	do()
	s.await("Running")
	s.must(equal("pods", s.runs(), before))
}

func pluginChange(s space) {
	running := func() string { return s.ctl(2, "rabbitmq-plugins", "list", "--enabled", "--silent") }
	s.restartsNothing(func() {
		s.edit(`{"rabbitmq": {"additionalPlugins": ["rabbitmq_shovel"]}}`)
		s.await("Running")
		s.must(contains(running(), "[E*] rabbitmq_shovel"))
		s.edit(`{"rabbitmq": {"additionalPlugins": ["rabbitmq_shovle"]}}`)
		s.await("FailedCLICommand", "rabbitmq_shovle")
		s.edit(`{"rabbitmq": {"additionalPlugins": null}}`)
	})
	s.must(equal("shovel is left", strings.Contains(running(), "shovel"), false))
}

func pause(s space) {
	s.restartsNothing(func() {
		s.kubectl("label", "rabbitmqcluster/mq", "rabbitmq.com/pauseReconciliation=true")
		s.await("Paused")
		s.edit(`{"replicas": 4}`)
		s.await("Paused")
		s.must(equal("replicas", *find[appsv1.StatefulSet](s, "mq-server").Spec.Replicas, 3))
		s.edit(`{"replicas": 3}`)
		s.kubectl("label", "rabbitmqcluster/mq", "rabbitmq.com/pauseReconciliation-")
	})
}

func growVolume(s space) {
	s.restartsNothing(func() { s.edit(`{"persistence": {"storage": "2Gi"}}`) })
	for i := range 3 {
		grown := find[corev1.PersistentVolumeClaim](s, fmt.Sprint("persistence-mq-server-", i)).Status.Capacity.Storage().String()
		s.must(equal("capacity", grown, "2Gi"))
	}
	template := find[appsv1.StatefulSet](s, "mq-server").Spec.VolumeClaimTemplates[0].Spec.Resources.Requests.Storage().String()
	s.must(equal("template", template, "2Gi"))
	s.restartsNothing(func() {
		s.edit(`{"persistence": {"storage": "1Gi"}}`)
		s.await("FailedReconcilePVC", "cannot shrink")
		s.edit(`{"persistence": {"storage": "2Gi"}}`)
	})
}

// nudge makes an edit that restarts nothing, so that a running cluster afterwards shows that the leader has gone over it.
func (s space) nudge(value string) {
	s.Helper()
	s.edit(`{"service": {"labels": {"nudge": "` + value + `"}}}`)
}

func reinstall(s space) {
	s.restartsNothing(func() {
		s.replaceLeader(func(berth space, pod string) { berth.kubectl("delete", "pod", pod, "--wait=false") })
		s.nudge("restart")
		s.await("Running")
		s.checkPermissions()
		s.berth("uninstall")
		s.eventually(func() error { return equal("berth's pods", inCluster(s.TB).runs(), nil) })
		s.expect(s.application(), "orders", s.fill(s.application(), "orders", 10), nil)
		s.berth("install")
		s.nudge("reinstall")
	})
}

func killedPod(s space) {
	s.publishing(func() {
		leader := strings.Fields(strings.NewReplacer("@", " ", ".", " ").Replace(s.ctl(0, "rabbitmqctl", "list_queues", "--silent", "leader")))[1]
		s.kill(leader)
		s.eventually(func() error {
			return equal("restarts", find[corev1.Pod](s, leader).Status.ContainerStatuses[0].RestartCount > 0, true)
		})
		s.kubectl("wait", "pod/"+leader, "--for=condition=Ready", "--timeout=5m")
		s.await("Running")
	})
}

func killedLeader(s space) {
	s.restartsNothing(func() {
		s.publishing(func() {
			s.replaceLeader(space.kill)
			s.nudge("kill")
		})
	})
}

func rollingUpdate(s space) {
	s.must(s.at(2).declare("lonely", "quorum", 1))
	before := s.runs()
	s.publishing(func() {
		s.edit(`{"rabbitmq": {"additionalConfig": "channel_max = 77"}}`)
		s.await("WaitingForQuorum", "mq-server-2", "'lonely'")
		s.must(contains(s.berth("explain", "rmq/mq", "-n", s.namespace), "'lonely'", "waits for its turn"), s.at(0).remove("lonely"))
		s.await("Running")
	})
	for pod, run := range s.runs() {
		s.must(equal(pod+" was replaced", run != before[pod], true))
	}
	s.must(contains(s.ctl(0, "rabbitmqctl", "eval", "application:get_env(rabbit, channel_max)."), "77"))
}

var fromTheStart = amqp.Table{"x-stream-offset": "first"}

func threeFiveThree(s space) {
	before := s.runs()
	s.edit(`{"replicas": 5}`)
	s.await("Running")
	s.awaitMembers(5)
	// All but one copy of orders end up on the nodes that go, and the other queues' only copies.
	s.ctl(0, "bash", "-ec", `for i in 3 4; do rabbitmq-queues add_member orders rabbit@mq-server-$i.mq-nodes.$MY_POD_NAMESPACE --membership voter; done
		for i in 1 2; do rabbitmq-queues delete_member orders rabbit@mq-server-$i.mq-nodes.$MY_POD_NAMESPACE; done`)
	s.must(s.at(4).declare("-single", "quorum", 1), s.at(4).declare("log", "stream", 1), s.at(3).declare("classic", "classic", 1))
	a := s.application()
	single, log, classic := s.fill(a, "-single", 100), s.fill(a, "log", 100), s.fill(a, "classic", 10)

	s.publishing(func() {
		s.edit(`{"replicas": 3}`)
		s.await("ScaleDownRefused", "classic in vhost /")
		s.awaitMembers(5)
		s.expect(a, "classic", classic, nil)
		s.must(a.remove("classic"))
		s.eventually(func() error {
			return equal("mark", find[appsv1.StatefulSet](s, "mq-server").Annotations["berth.dev/leaving"] != "", true)
		})
		s.replaceLeader(space.kill)
		s.await("Running")
	})
	s.awaitMembers(3)
	s.expect(a, "-single", single, nil)
	s.expect(a, "log", log, fromTheStart)
	for line := range strings.Lines(s.ctl(0, "rabbitmqctl", "list_queues", "--silent", "name", "online")) {
		s.must(contains(line, "mq-server-0", "mq-server-1", "mq-server-2"))
	}
	s.must(equal("pods", s.runs(), before), equal("a claim that is left", find[corev1.PersistentVolumeClaim](s, "persistence-mq-server-3"), nil), a.remove("-single"), a.remove("log"))
}

func zeroAndBack(s space) {
	s.publishing(func() {
		s.edit(`{"replicas": 0}`)
		mq := s.await("ScaledToZero")
		s.must(equal("pods", s.runs(), nil), equal("remembered", mq.Annotations["rabbitmq.com/before-zero-replicas-configured"], "3"))
		s.edit(`{"replicas": 3}`)
		s.await("Running")
	})
	s.awaitMembers(3)
}

// downToOne passes through two nodes, of which neither is a majority.
func downToOne(s space) {
	a := s.application()
	s.must(s.at(1).declare("last", "stream", 3))
	numbers := s.fill(a, "last", 100)
	s.publishing(func() {
		s.edit(`{"replicas": 1}`)
		s.await("Running")
	})
	s.awaitMembers(1)
	s.expect(a, "last", numbers, fromTheStart)
	s.must(a.declare("after", "stream", 1))

	// The names of the forgotten nodes can be used again.
	s.edit(`{"replicas": 3}`)
	s.await("Running")
	s.awaitMembers(3)
}

// deletion meets a queue that could never do without its node.
func deletion(s space) {
	s.must(s.at(1).declare("pinned", "quorum", 1))
	s.kubectl("delete", "rabbitmqcluster/mq", "--wait=false")
	s.eventually(func() error {
		left := s.kubectl("get", "rabbitmqclusters,statefulsets,pods,pvc,services,secrets,poddisruptionbudgets", "-o", "name")
		return equal("what is left", left, "")
	})
}

// With its disk lost, the first node starts as a cluster of its own, and knows nothing of the one that has the messages.
func TestRabbitMQClusterKeepsTheVolumeOfAStranger(t *testing.T) {
	s := newSpace(t)
	s.newBroker("replicas: 2")
	s.await("Running")
	s.edit(`{"replicas": 0}`)
	s.await("ScaledToZero")
	kept := find[corev1.PersistentVolumeClaim](s, "persistence-mq-server-1").UID
	s.kubectl("delete", "pvc/persistence-mq-server-0")
	s.kubectl("create", "quota", "one", "--hard=pods=1")
	s.kubectl("wait", "quota/one", "--for=jsonpath={.status.hard.pods}=1")
	s.edit(`{"replicas": 1}`)
	s.await("ScaleDownRefused", "mq-server-1 is not in the cluster")
	s.must(equal("claim", find[corev1.PersistentVolumeClaim](s, "persistence-mq-server-1").UID, kept))
}
