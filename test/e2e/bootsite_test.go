//go:build e2e

package e2e

import (
	_ "embed"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/test/harness"
)

const (
	// guestTimeout bounds a wait for an emulated machine. It is for failing, not for measuring.
	guestTimeout = 4 * time.Minute
	bootImage    = "127.0.0.1:5000/os/small:1"
	bootServer   = "sim-0-system-0"
)

//go:embed testdata/guest-init.sh
var guestInit string

// bootSite is a network of its own with berth, a registry, a DHCP server and one QEMU machine.
type bootSite struct {
	*testing.T
	*harness.Hub

	dir string
}

// newBootSite needs a test that is InOwnNetwork. The DHCP server is dnsmasq or kea, with the lines that the manual gives.
func newBootSite(t *testing.T, dhcp string, simArgs ...string) bootSite {
	t.Helper()
	s := bootSite{T: t, dir: t.TempDir()}
	s.shell(`ip link add boot type bridge forward_delay 0; ip address add 192.0.2.10/24 dev boot
		ip tuntap add tap0 mode tap; ip link set tap0 master boot up; ip link set boot up
		ip link add port0 type veth peer name port1; ip link set port0 master boot up; ip link set port1 up
		mkdir files; cp -L /usr/lib/ipxe/undionly.kpxe /usr/lib/ipxe/snponly.efi files`)
	s.Hub = harness.MustUp(t, t.TempDir(), "--controllers=metal", "--boot-listen=192.0.2.10:7481", "--boot-registry=127.0.0.1:5000",
		"--boot-files", s.path("files"), "--boot-tftp-listen=192.0.2.10:69")
	s.startDHCP(dhcp)
	s.pushImage()
	command := append([]string{"sim", "bmc", "--power-delay=0", "--qemu", s.dir, "--qemu-tap=tap"}, simArgs...)
	simulator := harness.MustStart(t, harness.Berth(), command...)
	t.Cleanup(func() {
		simulator.Stop(syscall.SIGINT)
		if t.Failed() {
			t.Logf("The console:\n%s", s.console())
		}
	})
	harness.Must(t, simulator.Await("it serves", func() bool { return strings.Contains(simulator.Stderr.String(), "Ctrl-C") }))
	s.MustApply(t, simulator.Stdout.String())
	return s
}

func (s bootSite) path(name string) string { return filepath.Join(s.dir, name) }

func (s bootSite) shell(script string) {
	s.Helper()
	harness.MustRun(s.T, "sh", "-ec", "cd "+s.dir+"\n"+script)
}

func (s bootSite) read(name string) string {
	s.Helper()
	content, err := os.ReadFile(s.path(name))
	harness.Must(s.T, err)
	return string(content)
}

func (s bootSite) write(name, content string) string {
	s.Helper()
	harness.Must(s.T, os.WriteFile(s.path(name), []byte(content), 0o700))
	return s.path(name)
}

func (s bootSite) startDHCP(program string) {
	s.Helper()
	manual, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "boot-dhcp.md"))
	harness.Must(s.T, err)
	block := func(language string) string {
		return regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(string(manual))[1]
	}
	var server *harness.Process
	if program == "dnsmasq" {
		server = harness.MustStart(s.T, "dnsmasq", "--no-daemon", "--port=0", "--no-ping", "--interface=boot",
			"--dhcp-range=192.0.2.100,192.0.2.150",
			"--dhcp-leasefile="+s.path("leases"), "--conf-file="+s.write("dnsmasq.conf", block("ini")))
	} else {
		server = harness.MustStart(s.T, "env", "KEA_PIDFILE_DIR="+s.dir, "KEA_LOCKFILE_DIR="+s.dir, "kea-dhcp4",
			"-c", s.write("kea.json", `{"Dhcp4": {
			"interfaces-config": {"interfaces": ["boot"]}, "lease-database": {"type": "memfile", "persist": false},
			"subnet4": [{"subnet": "192.0.2.0/24", "pools": [{"pool": "192.0.2.100 - 192.0.2.150"}]}],`+block("json")+"}}"))
	}
	s.Cleanup(func() {
		if s.Failed() {
			s.Logf("%s:\n%s%s", program, &server.Stdout, &server.Stderr)
		}
	})
}

// pushImage builds a system from Debian's kernel, busybox and systemd's stub, and pushes it to a real registry.
func (s bootSite) pushImage() {
	s.Helper()
	registry := harness.MustStart(s.T, "docker-registry", "serve", s.write("registry.yaml",
		fmt.Sprintf("{version: 0.1, http: {addr: '127.0.0.1:5000'}, storage: {filesystem: {rootdirectory: %s}}}", s.path("registry"))))
	s.write("init", guestInit)
	s.shell(`debian=/var/cache/berth-e2e/kernel
		mkdir -p tree/bin tree/modules system; cp /bin/busybox tree/bin; mv init tree; cp $debian/boot/vmlinuz-* kernel
		n=10; for module in virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci \
				failover net_failover virtio_net virtio_blk loop squashfs button evdev; do
			cp "$(find $debian -name $module.ko)" tree/modules/$n.ko; n=$((n + 1))
		done
		(cd tree; find . | cpio --quiet -o -H newc) > initramfs
		echo small-1 > system/release; mksquashfs system squashfs -quiet -no-progress
		printf 'quiet own=argument ignition.config.url=http://192.0.2.99/stale' > cmdline
		objcopy --add-section .cmdline=cmdline --change-section-vma .cmdline=0x30000 \
			--add-section .linux=kernel --change-section-vma .linux=0x2000000 \
			--add-section .initrd=initramfs --change-section-vma .initrd=0x3000000 /usr/lib/systemd/boot/efi/linuxx64.efi.stub uki`)
	layers := harness.Layers{}
	for _, layerType := range []string{"kernel", "initramfs", "squashfs", "uki"} {
		layers[layerType] = s.read(layerType)
	}
	harness.Must(s.T, registry.Await("the registry listens", func() bool {
		connection, err := net.Dial("tcp", "127.0.0.1:5000")
		return err == nil && connection.Close() == nil
	}))
	otherLayers := harness.Layers{"kernel": "for another processor", "initramfs": "so is this"}
	harness.PushBootImage(s.T, bootImage, map[string]harness.Layers{"amd64": layers, "arm64": otherLayers})
}

func ignitionOf(claim string) string {
	return fmt.Sprintf(`{"ignition":{"version":"3.4.0"},"passwd":{"users":[{"name":"%s"}]}}`, claim)
}

// claim has the guest run the script, in which $base is the address with its token.
func (s bootSite) claim(name, boot, script string) {
	s.Helper()
	s.MustApply(s.T, fmt.Sprintf(`
{apiVersion: v1, kind: Secret, metadata: {name: %[1]s}, type: metal.ironcore.dev/user-data, stringData: {ignition: %[2]q, script: %[3]q}}
---
apiVersion: metal.ironcore.dev/v1alpha1
kind: ServerClaim
metadata: {name: %[1]s}
spec: {power: "On", image: %[4]q, ignitionSecretRef: {name: %[1]s}, userDataRef: {name: %[1]s}, boot: {%[5]s}}`,
		name, ignitionOf(name), script, bootImage, boot))
}

func (s bootSite) console() string {
	content, _ := os.ReadFile(s.path(bootServer + "/serial.log"))
	return regexp.MustCompile("\x1b\\[[0-9;=?]*[A-Za-z]|\r").ReplaceAllString(string(content), "")
}

func (s bootSite) awaitConsole(times int, text string) {
	s.Helper()
	harness.EventuallyWithin(s.T, guestTimeout, func() error {
		if seen := strings.Count(s.console(), text); seen != times {
			return fmt.Errorf("the console has %q %d times, not %d", text, seen, times)
		}
		return nil
	})
}

// awaitBoot checks what the guest got, and that the claim says so.
func (s bootSite) awaitBoot(name string, boots int) {
	s.Helper()
	s.awaitConsole(1, "GUEST ignition "+ignitionOf(name))
	s.awaitConsole(boots, "GUEST image small-1\n")
	s.awaitClaim(name, "holds server "+bootServer+", which has")
}

func (s bootSite) awaitClaim(name, message string) (claim *metalv1.ServerClaim) {
	s.Helper()
	harness.Eventually(s.T, func() (err error) {
		claim, err = kube.Find[metalv1.ServerClaim](s.Context(), s.Client, "default", name)
		if err != nil {
			return err
		} else if ready := meta.FindStatusCondition(claim.Status.Conditions, "Ready"); ready == nil ||
			!strings.HasPrefix(ready.Message, message) {
			return fmt.Errorf("the claim has %v", claim.Status)
		}
		return nil
	})
	return claim
}
