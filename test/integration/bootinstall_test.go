package integration

import (
	"strings"
	"testing"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/simulator"
	"berth.dev/berth/test/harness"
)

func TestBootIsServedByAnyReplicaWithAnInstallsPermissions(t *testing.T) {
	t.Parallel()
	f := setUp(t, ownHub(t, "--controllers=none"))
	kubeconfig, err := f.hub.AsInstalled("metal")
	f.must(err)
	maySeeSecrets := func() string {
		return f.command(harness.Kubectl(), "", "auth", "can-i", "get", "secrets", "--kubeconfig", kubeconfig).stdout
	}
	f.must(equal("with another provider", maySeeSecrets(), "no\n"))
	f.berth("install", "--timeout=0", "--values", writeFile(t, "values.yaml", "boot: {url: http://192.0.2.10}")).succeeded(t)
	f.eventually(func() error { return equal("as the provider", maySeeSecrets(), "yes\n") })

	asInstalled := []string{"--kubeconfig", kubeconfig, "--leader-elect", "--namespace=berth-system"}
	b := newBootFixture(f, harness.NewRegistry(t, nil), simulator.Options{}, asInstalled...)
	b.awaitServerReason(firstSystem, "Ready=True/Available")
	leader := b.url
	b.start("--boot-cache-dir", t.TempDir())
	b.claimImage(b.push("1", "kernel", "initramfs"), withIgnition)
	b.awaitStage(metalv1.StagePoweredOn)
	b.eventually(func() error {
		return equal("fetches before the machine asks", b.registry.Reads(harness.Digest("initramfs 1")), 2)
	})
	base := b.takeBoot("1")
	f.must(equal("from the leader", b.get(strings.Replace(base, b.url, leader, 1)+"/ignition"), ignition))
	b.awaitMessage("Ready=True/Bound", "has fetched its Ignition")

	f.must(contains(f.berth("install", "--timeout=0", "--values", writeFile(t, "values.yaml", `boot: {url: ""}`)).succeeded(t), "deleted"))
}

func TestEndpointGetsAStatusWithAnInstallsPermissions(t *testing.T) {
	t.Parallel()
	f := setUp(t, ownHub(t, "--controllers=none"))
	kubeconfig, err := f.hub.AsInstalled("metal")
	f.must(err)
	mayUpdate := func(resource string) string {
		return f.command(harness.Kubectl(), "", "auth", "can-i", "update", resource, "--subresource=status", "--kubeconfig", kubeconfig).stdout
	}
	f.eventually(func() error { return equal("BMCs", mayUpdate("bmcs.metal.ironcore.dev"), "yes\n") })
	f.must(equal("Endpoints", mayUpdate("endpoints.metal.ironcore.dev"), "yes\n"))
}
