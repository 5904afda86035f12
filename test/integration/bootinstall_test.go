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
	kubeconfig, err := f.Hub.AsInstalled("metal")
	f.Must(err)
	maySeeSecrets := func() string {
		return f.Command(harness.Kubectl(), "", "auth", "can-i", "get", "secrets", "--kubeconfig", kubeconfig).Stdout
	}
	f.Must(harness.Equal("with another provider", maySeeSecrets(), "no\n"))
	f.Berth("install", "--timeout=0", "--values", harness.WriteFile(t, "values.yaml", "boot: {url: http://192.0.2.10}")).Succeeded(t)
	f.Eventually(func() error { return harness.Equal("as the provider", maySeeSecrets(), "yes\n") })

	asInstalled := []string{"--kubeconfig", kubeconfig, "--leader-elect", "--namespace=berth-system"}
	b := newBootFixture(f, harness.NewRegistry(t, nil), simulator.Options{}, asInstalled...)
	b.awaitServerReason(firstSystem, "Ready=True/Available")
	leader := b.url
	b.start("--boot-cache-dir", t.TempDir())
	b.claimImage(b.push("1", "kernel", "initramfs"), withIgnition)
	b.awaitStage(metalv1.StagePoweredOn)
	b.Eventually(func() error {
		return harness.Equal("fetches before the machine asks", b.registry.Reads(harness.Digest("initramfs 1")), 2)
	})
	base := b.takeBoot("1")
	f.Must(harness.Equal("from the leader", b.get(strings.Replace(base, b.url, leader, 1)+"/ignition"), ignition))
	b.awaitMessage("Ready=True/Bound", "has fetched its Ignition")

	output := f.Berth("install", "--timeout=0", "--values", harness.WriteFile(t, "values.yaml", `boot: {url: ""}`)).Succeeded(t)
	f.Must(harness.Contains(output, "deleted"))
}

func TestEndpointGetsAStatusWithAnInstallsPermissions(t *testing.T) {
	t.Parallel()
	f := setUp(t, ownHub(t, "--controllers=none"))
	kubeconfig, err := f.Hub.AsInstalled("metal")
	f.Must(err)
	mayUpdate := func(resource string) string {
		return f.Command(harness.Kubectl(), "", "auth", "can-i", "update", resource, "--subresource=status", "--kubeconfig", kubeconfig).Stdout
	}
	f.Eventually(func() error { return harness.Equal("BMCs", mayUpdate("bmcs.metal.ironcore.dev"), "yes\n") })
	f.Must(harness.Equal("Endpoints", mayUpdate("endpoints.metal.ironcore.dev"), "yes\n"))
}
