//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/test/harness"
)

var bootAddress = regexp.MustCompile(`GUEST arguments .*berth\.boot=(\S+)`)

func (s bootSite) expectStatus(address string, want int) {
	s.Helper()
	response, err := (&http.Client{Transport: &http.Transport{}}).Get(address)
	harness.Must(s.T, err)
	_ = response.Body.Close()
	if response.StatusCode != want {
		s.Fatalf("%s gave %s, not %d", address, response.Status, want)
	}
}

func (s bootSite) diskStart() string {
	s.Helper()
	disk, err := os.Open(s.path(bootServer + "/disk.img"))
	harness.Must(s.T, err)
	defer disk.Close()
	start, err := io.ReadAll(io.LimitReader(disk, 512))
	harness.Must(s.T, err)
	return strings.TrimRight(string(start), "\x00")
}

func TestBootClaimedImage(t *testing.T) {
	if !harness.InOwnNetwork(t) {
		return
	}
	s := newBootSite(t, "dnsmasq")
	const rebootOnce = `if head -c 5 /dev/vda | grep -q again; then wget -q -O - --post-data= $base/running; ` +
		`else echo again > /dev/vda; sync; reboot -f; fi`
	// The first time, the guest restarts itself, and nobody tells berth.
	s.claim("web", "", rebootOnce)
	s.awaitBoot("web", 1)
	s.awaitConsole(2, "GUEST ignition "+ignitionOf("web"))
	s.awaitClaim("web", "holds server "+bootServer+", which has said that it runs")
	for _, boot := range bootAddress.FindAllStringSubmatch(s.console(), 2) {
		s.expectStatus(boot[1]+"/ignition", http.StatusForbidden)
	}
}

func TestBootRelease(t *testing.T) {
	if !harness.InOwnNetwork(t) {
		return
	}
	s := newBootSite(t, "kea")
	s.claim("first", "", "printf private > /dev/vda; sync")
	s.awaitBoot("first", 1)
	s.awaitConsole(1, "GUEST idles")
	ignition := bootAddress.FindStringSubmatch(s.console())[1] + "/ignition"
	s.expectStatus(ignition, http.StatusOK)
	if got := s.diskStart(); got != "private" {
		t.Fatalf("the guest wrote %q to its disk", got)
	}

	harness.Eventually(t, func() error {
		server, err := kube.Find[metalv1.Server](t.Context(), s.Client, "", bootServer)
		harness.Must(t, err)
		return kube.Patch(t.Context(), s.Client, server, func() { server.Spec.ErasePolicy = metalv1.EraseBetweenClaims })
	})
	harness.Must(t, s.Client.Delete(t.Context(), s.awaitClaim("first", "holds")))
	s.expectStatus(ignition, http.StatusForbidden)
	s.awaitConsole(1, "GUEST shuts down")
	harness.Eventually(t, func() error {
		server, err := kube.Find[metalv1.Server](t.Context(), s.Client, "", bootServer)
		if err == nil && (server.Status.State != metalv1.ServerAvailable || server.Status.PowerState != "Off" ||
			server.Spec.ServerClaimRef != nil) {
			err = fmt.Errorf("the server is %s and %s: %v", server.Status.State, server.Status.PowerState, server.Status.Conditions)
		}
		return err
	})
	if got := s.diskStart(); got != "" {
		t.Fatalf("the server is back in the pool with %q on its disk", got)
	}

	s.claim("second", "", "true")
	s.awaitBoot("second", 2)
	s.expectStatus(ignition, http.StatusForbidden)
}

func TestBootOnceAndThenTheDisk(t *testing.T) {
	if !harness.InOwnNetwork(t) {
		return
	}
	s := newBootSite(t, "dnsmasq")
	// It installs a boot sector that writes "#D" to the serial port and halts.
	s.claim("web", "policy: Once", `printf '\xba\xf8\x03\xb0#\xee\xb0D\xee\xf4\xeb\xfd' > /dev/vda
		printf '\x55\xaa' | dd of=/dev/vda bs=1 seek=510; sync; reboot -f`)
	s.awaitBoot("web", 1)
	s.awaitConsole(1, "#D")
	harness.MustRun(t, harness.Kubectl(), "--kubeconfig", s.Kubeconfig(), "annotate", "server", bootServer,
		metalv1.OperationAnnotation+"=power-cycle-server")
	s.awaitConsole(2, "#D")
	s.awaitClaim("web", "holds server "+bootServer+", which boots from its disk")
	s.awaitConsole(1, "GUEST image")
}

func TestBootThroughUEFI(t *testing.T) {
	for name, test := range map[string]struct{ dhcp, method, quirks, proof string }{
		"PXE":                {"dnsmasq", "PXE", "", "/kernel..."},
		"PXE_with_Kea":       {"kea", "PXE", "", "/kernel..."},
		"HTTP_from_the_BMC":  {"dnsmasq", "UEFIHTTP", "", "own=argument"},
		"HTTP_from_dnsmasq":  {"dnsmasq", "UEFIHTTP", "no-boot-uri", "/uki.efi..."},
		"HTTP_from_Kea":      {"kea", "UEFIHTTP", "no-boot-uri", "/uki.efi..."},
		"from_virtual_media": {"dnsmasq", "VirtualMedia", "", "DVD-ROM"},
	} {
		t.Run(name, func(t *testing.T) {
			if !harness.InOwnNetwork(t) {
				return
			}
			s := newBootSite(t, test.dhcp, "--qemu-uefi=/usr/share/OVMF", "--quirks="+test.quirks)
			s.claim("web", "method: "+test.method, "true")
			s.awaitBoot("web", 1)
			if console := s.console(); !strings.Contains(console, test.proof) || strings.Contains(console, "/stale") {
				t.Errorf("the console lacks %q, or has the UKI's own Ignition address", test.proof)
			}
		})
	}
}

func TestInstalledBootProviderServes(t *testing.T) {
	s := inCluster(t)
	install := func(values string) {
		path := filepath.Join(t.TempDir(), "values.yaml")
		s.Must(os.WriteFile(path, []byte(values), 0o600))
		s.berth("install", "--values", path)
	}
	defer install(`boot: {url: ""}`)
	install("boot: {url: http://192.0.2.10, serviceType: ClusterIP}")
	s.Eventually(func() error {
		response, err := http.Get("http://berth-boot.berth-system.svc/ipxe")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		script, _ := io.ReadAll(response.Body)
		return harness.Contains(string(script), "http://192.0.2.10/ipxe/${uuid}")
	})
}
