//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/test/harness"
)

// smallDisk is the path of a tmpfs, which is mounted in a namespace that ends with the test.
type smallDisk string

func newSmallDisk(t *testing.T, size string) smallDisk {
	t.Helper()
	script := "mount -t tmpfs -o size=" + size + " small /mnt; echo ready; exec sleep infinity"
	holder := harness.MustStart(t, "unshare", "--mount", "--propagation=private", "sh", "-ec", script)
	harness.Must(t, holder.AwaitOutput("ready"))
	return smallDisk(fmt.Sprintf("/proc/%d/root/mnt", holder.Cmd.Process.Pid))
}

func (d smallDisk) data() string { return filepath.Join(string(d), "data") }

// fill takes every byte that is free.
func (d smallDisk) fill(t *testing.T) {
	t.Helper()
	file, err := os.OpenFile(filepath.Join(string(d), "filler"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	harness.Must(t, err)
	defer file.Close()
	for block := make([]byte, 1<<20); err == nil; {
		_, err = file.Write(block)
	}
	harness.Must(t, harness.Equal("the disk is full", errors.Is(err, syscall.ENOSPC), true))
}

// fillWithReserve also takes what berth then gives up.
func (d smallDisk) fillWithReserve(t *testing.T) {
	t.Helper()
	harness.Eventually(t, func() error { return d.hasReserve(true) })
	d.fill(t)
	harness.Eventually(t, func() error { return d.hasReserve(false) })
	d.fill(t)
}

func (d smallDisk) hasReserve(want bool) error {
	info, err := os.Stat(filepath.Join(d.data(), "etcd", "reserve"))
	return harness.Equal("berth holds a reserve", err == nil && info.Size() > 0, want)
}

func (d smallDisk) clear(t *testing.T) {
	t.Helper()
	harness.Must(t, os.Remove(filepath.Join(string(d), "filler")))
}

func sizedMap(name string, size int) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name},
		Data:       map[string]string{"text": strings.Repeat("x", size)},
	}
}

func endsWithDiskFull(t *testing.T, p *harness.Process) {
	t.Helper()
	harness.Must(t, harness.Equal("status", p.Wait(), 1), harness.Contains(p.Stderr.String(), "ran out of space", "start berth again"),
		harness.Equal("lines in "+p.Stderr.String(), strings.Count(p.Stderr.String(), "\n"), 1))
}

func TestFullDiskStopsOnlyGrowth(t *testing.T) {
	ctx, disk := t.Context(), newSmallDisk(t, "256m")
	args := []string{"--controllers=gslb,fleet", "--dns-zone=test:z.test"}
	hub := harness.MustUp(t, disk.data(), args...)
	berth := func(args ...string) string {
		return harness.MustRun(t, append(append([]string{harness.Berth()}, args...), "--kubeconfig", hub.Kubeconfig())...)
	}
	hub.MustApply(t, harness.BackendYAML("web", true), harness.Gslb{Name: "web", Host: "web.z.test", Addresses: "192.0.2.1"}.YAML())
	harness.Must(t, hub.Client.Create(ctx, sizedMap("kept", 100_000)), hub.Client.Create(ctx, sizedMap("spare", 10)))
	berth("join", "--hub", hub.Kubeconfig(), "--name=self", "--lease=2s")
	agent := harness.MustStart(t, harness.Berth(), "agent", "--kubeconfig", hub.Kubeconfig())
	berth("accept", "self", "--timeout=1m")
	harness.AwaitAnswer(t, hub.DNS(t), "web.z.test", dns.TypeA, "192.0.2.1")

	disk.fillWithReserve(t)
	for _, err := range []error{hub.Client.Create(ctx, sizedMap("new", 10)), hub.Client.Update(ctx, sizedMap("spare", 10_000))} {
		harness.Must(t, harness.Contains(fmt.Sprint(err), disk.data(), "nearly full", "MiB or more there"))
	}
	harness.Must(t,
		hub.AwaitOutput("nearly full"),
		hub.Client.Update(ctx, sizedMap("kept", 100_000)),
		hub.Client.Delete(ctx, sizedMap("spare", 0)),
	)

	t.Log("with not a byte free, the member stays alive and DNS follows a failure")
	renewals := map[time.Time]bool{}
	harness.Eventually(t, func() error {
		disk.fill(t)
		var lease coordinationv1.Lease
		var cluster clusterv1.ManagedCluster
		harness.Must(t,
			hub.Client.Get(ctx, client.ObjectKey{Namespace: "self", Name: "managed-cluster-lease"}, &lease),
			hub.Client.Get(ctx, client.ObjectKey{Name: "self"}, &cluster),
		)
		harness.Must(t, harness.Equal("taints", len(cluster.Spec.Taints), 0))
		renewals[lease.Spec.RenewTime.Time] = true
		return harness.Equal("it has renewed for longer than the hub would wait", len(renewals) > 7, true)
	})
	harness.Must(t, harness.Contains(berth("status"), "web.z.test"))
	hub.MustApply(t, harness.EndpointYAML("web", false))
	harness.AwaitAnswer(t, hub.DNS(t), "web.z.test", dns.TypeA, "NXDOMAIN")
	hub.MustApply(t, harness.EndpointYAML("web", true))

	t.Log("it recovers by itself")
	disk.clear(t)
	harness.Must(t, hub.Client.Create(ctx, sizedMap("new", 10)), hub.AwaitOutput("has room again"))

	t.Log("the reserve lets it start on a disk that has filled meanwhile")
	harness.Eventually(t, func() error { return disk.hasReserve(true) })
	agent.Stop(syscall.SIGKILL)
	hub.Stop(syscall.SIGKILL)
	disk.fill(t)
	hub = harness.MustUp(t, disk.data(), args...)
	harness.AwaitAnswer(t, hub.DNS(t), "web.z.test", dns.TypeA, "192.0.2.1")
	harness.Must(t, hub.Client.Get(ctx, client.ObjectKeyFromObject(sizedMap("new", 0)), &corev1.ConfigMap{}),
		harness.Contains(fmt.Sprint(hub.Client.Create(ctx, sizedMap("newer", 10))), "nearly full"))
}

func TestFullDiskOfBerthsOwnMakingIsMendedByDeleting(t *testing.T) {
	ctx, disk := t.Context(), newSmallDisk(t, "256m")
	hub := harness.MustUp(t, disk.data(), "--controllers=none")
	var refusal error
	for i := 0; refusal == nil; i++ {
		refusal = hub.Client.Create(ctx, sizedMap(fmt.Sprint("m", i), 1_000_000))
	}
	harness.Must(t, harness.Contains(refusal.Error(), "nearly full", "delete objects"))
	harness.Must(t, hub.Client.DeleteAllOf(ctx, &corev1.ConfigMap{}, client.InNamespace(metav1.NamespaceDefault)))
	harness.Eventually(t, func() error {
		info, err := os.Stat(filepath.Join(disk.data(), "etcd", "member", "snap", "db"))
		return errors.Join(err, harness.Equal("the database has shrunk", err == nil && info.Size() < 32<<20, true))
	})
	harness.Eventually(t, func() error { return hub.Client.Create(ctx, sizedMap("after", 1_000_000)) })
}

func TestFullDiskWithNoReserveLeftLosesNothing(t *testing.T) {
	ctx, disk := t.Context(), newSmallDisk(t, "256m")
	hub := harness.MustUp(t, disk.data(), "--controllers=none")
	disk.fillWithReserve(t)
	// Leases are never refused, so large ones use up all that berth has put by.
	padding := map[string]string{"padding": strings.Repeat("x", 200_000)}
	lease := func(i int) *coordinationv1.Lease {
		return &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: fmt.Sprint("l", i), Annotations: padding},
		}
	}
	acknowledged := 0
	for hub.Client.Create(ctx, lease(acknowledged)) == nil {
		acknowledged++
	}
	endsWithDiskFull(t, hub.Process)
	harness.Must(t, harness.Equal("some writes were acknowledged", acknowledged > 10, true))

	disk.fill(t)
	endsWithDiskFull(t, harness.MustStart(t, harness.Berth(), harness.UpArgs(disk.data())...))
	endsWithDiskFull(t, harness.MustStart(t, harness.Berth(), harness.UpArgs(disk.data()+"2")...))

	disk.clear(t)
	hub = harness.MustUp(t, disk.data(), "--controllers=none")
	for i := range acknowledged {
		var stored coordinationv1.Lease
		harness.Must(t, hub.Client.Get(ctx, client.ObjectKeyFromObject(lease(i)), &stored))
		harness.Must(t, harness.Equal("it is whole", stored.Annotations["padding"] == padding["padding"], true))
	}
	harness.Must(t, hub.Client.Create(ctx, sizedMap("after", 10)))
}
