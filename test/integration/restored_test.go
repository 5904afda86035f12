package integration

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"berth.dev/berth/api"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/controller/metal/simulator"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/restorehold"
	"berth.dev/berth/internal/runtime/status"
	"berth.dev/berth/test/harness"
)

const held = "Ready=False/Restored"

// awaitDiff returns the code of a diff with just these entries, each of which is the start of "NAME: THEN" or "NAME unseen".
func (f *fixture) awaitDiff(want ...string) (code string) {
	f.Helper()
	f.Eventually(func() error {
		var diff restorehold.Diff
		f.Must(json.Unmarshal([]byte(f.Berth("snapshot", "diff", "-o=json", "--timeout=0").Succeeded(f)), &diff))
		var got []string
		for _, difference := range diff.Differences {
			got = append(got, difference.Name+": "+difference.Then)
		}
		for _, unseen := range diff.Unseen {
			got = append(got, unseen.Name+" unseen")
		}
		for i := range got {
			got[i] = strings.TrimPrefix(got[i], f.Namespace+"-")
			if i < len(want) && strings.HasPrefix(got[i], f.Expand(want[i])) {
				got[i] = want[i]
			}
		}
		code = diff.Code
		return harness.Equal("the diff", got, want)
	})
	return code
}

// run gives a claim that server, and plays the boot provider.
func (f *fixture) run(claim, server string) {
	f.Helper()
	f.claim(claim, "serverRef: {name: $ID-"+server+"}")
	f.awaitClaimReason(claim, "Ready=False/WaitingForBootConfiguration")
	boot := harness.Find[metalv1.ServerBootConfiguration](f, claim)
	f.Must(kube.UpdateStatus(f.Context(), f.Hub.Client, boot, func() { boot.Status.State = metalv1.BootReady }))
	f.awaitClaimReason(claim, "Ready=True/Bound")
}

func TestRestoredHubTouchesNoServerUntilConfirmed(t *testing.T) {
	t.Parallel()
	const switchedOn, released, handedOut, away, free = "0-system-0", "1-system-0", "2-system-0", "3-system-0", "4-system-0"
	f := setUp(t, ownHub(t, "--controllers=metal"))
	bmcs := f.simulate(5, simulator.Options{})
	histories := func() (all []string) {
		for _, bmc := range bmcs {
			all = append(all, history(bmc))
		}
		return all
	}
	setPower := func(claim string, power metalv1.Power) {
		harness.Edit(f, claim, func(c *metalv1.ServerClaim) { c.Spec.Power = power })
	}
	f.run("night", switchedOn)
	f.run("old", released)
	f.run("far", away)
	setPower("night", metalv1.PowerOff)
	f.awaitClaimReason("night", "Ready=True/Bound")
	f.awaitServerReason(handedOut, "Ready=True/Available")
	f.awaitServerReason(free, "Ready=True/Available")
	path := f.save()

	setPower("night", metalv1.PowerOn)
	setPower("far", metalv1.PowerOff)
	f.run("lost", handedOut)
	harness.Remove[metalv1.ServerClaim](f, "old")
	f.awaitServer(released, metalv1.ServerAvailable)
	f.awaitClaimReason("night", "Ready=True/Bound")
	f.awaitClaimReason("far", "Ready=True/Bound")
	before := histories()
	f.Hub.Stop(syscall.SIGKILL)
	bmcs[3].SetFault(simulator.ServerError)
	f.restoreFrom(path, "--controllers=metal")

	f.server("record", "")
	f.claim("new", "serverRef: {name: $ID-"+free+"}")
	f.claim("plain", "serverRef: {name: $ID-record}")
	f.awaitWaiting("new", "ServerNotFree", "held after a restore")
	f.awaitWaiting("plain", "ServerNotFree", "held after a restore")
	const (
		stillRuns  = handedOut + ": nothing is done: it was found running"
		gets       = "new: it gets $ID-" + free
		getsRecord = "plain: it gets $ID-record"
		unseen     = away + " unseen"
	)
	outdated := f.awaitDiff(switchedOn+": it is shut down", released+": it is powered on", stillRuns, gets, getsRecord, unseen)
	f.awaitClaimReason("night", held)
	f.Must(harness.Contains(f.Command(harness.Berth(), savedClaim, "plan", "-f", "-").Stderr, "The hub is held after a restore"))
	f.Must(harness.Contains(f.Berth("snapshot", "diff").Succeeded(t),
		"it is On, and was Off in the snapshot; the claim "+f.Namespace+"/night wants it Off",
		"DESTRUCTIVE: it is shut down",
		"berth snapshot confirm "+outdated,
	))
	f.Must(harness.Contains(f.Berth("status").Succeeded(t), "held until you have seen berth snapshot diff"))

	// The hold outlasts a kill, and a person brings the hub up to date.
	f.Hub.Stop(syscall.SIGKILL)
	*f.Hub = *harness.MustUp(t, f.Hub.Dir, "--controllers=metal")
	setPower("night", metalv1.PowerOn)
	code := f.awaitDiff(switchedOn+": it is left as it is", released+": it is powered on", stillRuns, gets, getsRecord, unseen)
	f.Kubectl("annotate", "bmc", f.Namespace+"-0", metalv1.OperationAnnotation+"="+string(metalv1.OperationRestartBMC))
	f.awaitBMC("Reset=False/Restored")
	f.Berth("snapshot", "confirm", outdated).Refused(t, "nothing is confirmed")
	f.Berth("snapshot", "confirm").Refused(t, "give the CODE")
	f.Must(harness.Equal("what the BMCs were asked", histories(), before), harness.Equal("restarts of a BMC", bmcs[0].State().Restarts, 0))

	f.Must(harness.Contains(f.Berth("snapshot", "confirm", code).Succeeded(t), "Still held: "+f.Namespace+"-"+away))
	f.awaitBMC("Reset=False/ResetComplete")
	f.awaitBound("new", free)
	f.awaitBound("plain", "record")
	f.awaitClaimReason("old", "Ready=True/Bound")
	f.awaitClaimReason("night", "Ready=True/Bound")
	f.awaitServerReason(handedOut, "Ready=False/FoundRunning")
	bmcs[3].SetFault(simulator.NoFault)
	f.awaitServerReason(away, held)
	code = f.awaitDiff(away + ": it is powered on")
	before[1] += ", " + booted
	f.Must(harness.Equal("what the BMCs were asked", histories(), before))

	f.Berth("snapshot", "confirm", code).Succeeded(t)
	f.awaitClaimReason("far", "Ready=True/Bound")
	f.Must(harness.Equal("the last BMC", history(bmcs[3]), before[3]+", "+booted))
	f.Must(harness.Contains(f.Berth("snapshot", "diff").Succeeded(t), "nothing is held"))
}

func (f *fixture) acceptedMember(name string) (*member, workFixture) {
	f.Helper()
	m := f.member(name, "--lease=1s")
	m.create(&corev1.Namespace{ObjectMeta: protocol.ObjectMeta(m.name, "", f.Namespace)})
	m.startAgent("--evict-after=0s")
	f.Berth("accept", m.name, "--timeout=1m").Succeeded(f)
	return m, workFixture{f.in(m.name), m.fixture}
}

func TestRestoredHubHasNothingPrunedUntilConfirmed(t *testing.T) {
	t.Parallel()
	f := setUp(t, ownHub(t, "--controllers=fleet"))
	m, c := f.acceptedMember("a")
	m.apply(`{apiVersion: k8gb.io/v1beta1, kind: ZoneDelegation, metadata: {name: $ID},
  spec: {parentZone: test, loadBalancedZone: $ID.test, dnsZoneNegTTL: 7}}`)
	deliver := func(work string, manifests ...string) {
		c.send(work, "", manifests...)
		c.await(work, workApplied)
	}
	deliver("same", mapManifest("same", "v: one"))
	deliver("edited", mapManifest("edited", "v: one"))
	deliver("ended", mapManifest("ended", "v: one"))
	path := f.save()

	deliver("edited", mapManifest("edited", "v: two"), mapManifest("added", "v: two"))
	deliver("lost", mapManifest("lost", "v: two"))
	deliver("reapplied", mapManifest("reapplied", "v: two"))
	c.withdraw("ended")
	drained := func(want string) {
		m.Helper()
		harness.Await(m.fixture, "$ID", func(z *k8gbv1.ZoneDelegation) error {
			return harness.Equal("drain", z.Annotations[api.DrainAnnotation], want)
		})
	}
	f.Kubectl("annotate", "managedcluster", m.name, api.DrainAnnotation+"=force")
	drained(api.DrainByHub)
	// The agent runs on, and finds the new hub where the old one was.
	f.restoreFrom(path, "--controllers=fleet")

	const (
		traffic     = "a: it gets traffic again"
		pruned      = "edited: they are removed"
		overwritten = "edited: they are overwritten"
		created     = "ended: they are created"
		evicted     = "lost: they are removed after"
	)
	f.awaitDiff(traffic, pruned, overwritten, created, evicted, "reapplied: they are removed after")
	c.await("edited", "Applied=Unknown/Restored")
	f.Must(harness.Contains(f.Berth("snapshot", "diff").Succeeded(t), "configmaps "+f.Namespace+"/added"))
	f.Must(harness.Contains(f.Berth("explain", "managedcluster/"+m.name).Succeeded(t), "berth snapshot diff"))
	deliver("reapplied", mapManifest("reapplied", "v: two"))
	m.agent.Stop(syscall.SIGKILL)
	m.startAgent("--evict-after=0s")
	harness.Edit(m.fixture, "same", func(c *corev1.ConfigMap) { c.Data["v"] = "drift" })
	m.awaitData("same", map[string]string{"v": "one"})
	// silent makes a cluster that was available, and whose agent never renews its lease.
	silent := func(name string, leaseSeconds int32) {
		f.apply(`{apiVersion: cluster.open-cluster-management.io/v1, kind: ManagedCluster, metadata: {name: $ID-%s, annotations: {%s: other}},
  spec: {hubAcceptsClient: true, leaseDurationSeconds: %d}}`, name, api.AgentAnnotation, leaseSeconds)
		f.awaitCluster(f.Namespace+"-"+name, "HubAcceptedManagedCluster=True/HubClusterAdminAccepted")
		f.Must(kube.Retry(func() error {
			cluster := harness.Find[clusterv1.ManagedCluster](f, f.Namespace+"-"+name)
			return kube.UpdateStatus(f.Context(), f.Hub.Client, cluster, func() {
				conditions := status.ConditionsOf(cluster, &cluster.Status.Conditions)
				conditions.Set(clusterv1.ManagedClusterConditionAvailable, true, "ManagedClusterAvailable", "")
			})
		}))
	}
	silent("away", 1)
	code := f.awaitDiff(traffic, pruned, overwritten, created, evicted, "away unseen")
	m.awaitData("edited", map[string]string{"v": "two"})
	drained(api.DrainByHub)
	f.Must(harness.Equal("before the confirmation", m.configMaps(), []string{"added", "edited", "lost", "reapplied", "same"}))

	f.Berth("snapshot", "confirm", code).Succeeded(t)
	f.Eventually(func() error {
		return harness.Equal("after it", m.configMaps(), []string{"edited", "ended", "reapplied", "same"})
	})
	m.awaitData("edited", map[string]string{"v": "one"})
	c.await("edited", workApplied)
	drained("")

	// The one that is not held begins its silence later, and has longer.
	const dead = "ManagedClusterConditionAvailable=Unknown/ManagedClusterLeaseUpdateStopped"
	silent("lost", 2)
	f.awaitCluster(f.Namespace+"-lost", dead)
	f.awaitCluster(f.Namespace+"-away", "ManagedClusterConditionAvailable=True/ManagedClusterAvailable")
	f.Berth("snapshot", "confirm", f.awaitDiff("away unseen"), "--include-unseen").Succeeded(t)
	f.awaitCluster(f.Namespace+"-away", dead)
}

func TestRestoredHubHoldsWhatItCannotSee(t *testing.T) {
	t.Parallel()
	const controllers = "--controllers=fleet,rabbitmq"
	f := setUp(t, ownHub(t, controllers))
	f.apply(`{apiVersion: cluster.open-cluster-management.io/v1, kind: ManagedCluster,
  metadata: {name: $ID-ocm, annotations: {%s: other}}, spec: {hubAcceptsClient: true}}`, api.AgentAnnotation)
	mayReadWorks := func(want string) error {
		return harness.Equal("its agent may read works",
			f.Command(harness.Kubectl(), "", "auth", "can-i", "list", "manifestworks", "-n", f.Namespace+"-ocm",
				"--as", protocol.Identity{Cluster: f.Namespace + "-ocm", Agent: "other"}.User()).Stdout, want+"\n")
	}
	f.Eventually(func() error { return mayReadWorks("yes") })
	var calls atomic.Int32
	broker := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		calls.Add(1)
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer broker.Close()
	f.apply(`{apiVersion: v1, kind: Secret, metadata: {name: mq}, stringData: {uri: %q, username: u, password: p}}
---
{apiVersion: rabbitmq.com/v1beta1, kind: Queue, metadata: {name: q},
  spec: {name: q, rabbitmqClusterReference: {connectionSecret: {name: mq}}}}`, broker.URL)
	awaitQueue := func(reason string) {
		f.Helper()
		harness.Await(f, "q", func(q *rabbitmqv1.Queue) error { return hasCondition(q, q.Status.Conditions, "Declared=False/"+reason) })
	}
	awaitQueue("LoginRefused")
	path := f.save()
	m, c := f.acceptedMember("late")
	c.send("w", "", mapManifest("kept", "v: one"))
	c.await("w", workApplied)

	// With no controller running, it is the restore itself that has taken the rights away.
	address := "--listen=" + strings.TrimPrefix(f.Hub.Config.Host, "https://")
	f.restoreFrom(path, "--controllers=none", address)
	f.Must(mayReadWorks("no"))
	f.Hub.Stop(syscall.SIGKILL)
	before := calls.Load()
	*f.Hub = *harness.MustUp(t, f.Hub.Dir, controllers, address)
	awaitQueue("Restored")
	code := f.awaitDiff("ocm unseen")
	f.Must(harness.Equal("calls to the broker", calls.Load(), before))
	f.Berth("snapshot", "confirm", code).Succeeded(t)
	awaitQueue("LoginRefused")
	f.Must(mayReadWorks("no"))

	// This member joined after the snapshot, and comes back after the confirmation.
	f.Must(harness.Contains(m.join(f).Succeeded(t), "keeps them until you confirm"))
	f.Berth("accept", m.name, "--timeout=1m").Succeeded(t)
	code = f.awaitDiff("w: they are removed after", "ocm unseen")
	f.Must(harness.Equal("its objects", m.configMaps(), []string{"kept"}))
	f.Berth("snapshot", "confirm", code, "--include-unseen").Succeeded(t)
	f.Eventually(func() error { return mayReadWorks("yes") })
	harness.AwaitGone[corev1.ConfigMap](m.fixture, "kept")
	harness.Await(f, m.name, func(c *clusterv1.ManagedCluster) error { return harness.Equal("held", protocol.IsHeld(c), false) })
}
