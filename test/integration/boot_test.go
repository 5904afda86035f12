package integration

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/simulator"
	"berth.dev/berth/test/harness"
)

const withIgnition = "ignitionSecretRef: {name: ignition}"

func TestBootSecretsNeedTheTokenOfThatBoot(t *testing.T) {
	t.Parallel()
	b := newBootFixture(setUp(t, bareHub), harness.NewRegistry(t, nil), simulator.Options{})
	b.apply(`{apiVersion: v1, kind: Secret, metadata: {name: data}, type: metal.ironcore.dev/user-data,
  stringData: {user-data: "#cloud-config"}}`)
	b.awaitServerReason(firstSystem, "Ready=True/Available")
	b.Must(harness.Contains(b.get(b.scriptAddress()), "nothing for this machine"))
	b.claimImage(b.push("1", "kernel", "initramfs", "squashfs"), withIgnition+", userDataRef: {name: data}")
	b.awaitMessage("Ready=False/Booting", "it is on")

	uuidAlone, _, _ := strings.Cut(b.scriptAddress(), "?")
	noToken := strings.Replace(uuidAlone, "ipxe", "boot", 1) + "/x/ignition"
	b.Must(harness.Equal("the UUID alone", b.get(uuidAlone), "403"), harness.Equal("with no token", b.get(noToken), "403"))
	b.awaitMessage("Ready=False/Booting", "127.0.0.1 got no script", "is none of the server's")
	first := b.takeBoot("1")
	b.awaitMessage("Ready=False/Booting", "has fetched its image")
	b.Must(
		harness.Equal("a second script", b.get(b.scriptAddress()), "403"),
		harness.Equal("squashfs", b.get(first+"/squashfs"), "squashfs 1"),
		harness.Equal("user data", b.get(first+"/user-data"), `{"user-data":"#cloud-config"}`),
		harness.Equal("one key", b.get(first+"/cloud-init/user-data"), "#cloud-config"),
		harness.Contains(b.get(first+"/cloud-init/meta-data"), `local-hostname: "web"`),
		harness.Equal("no such key", b.get(first+"/user-data/other"), "404"),
	)

	// Nothing of a boot is in the process, and the layers are not fetched again.
	harness.Await(b.fixture, "web", func(c *metalv1.ServerClaim) error {
		return harness.Equal("override", c.Status.Boot.Override, metalv1.OverrideRenewed)
	})
	b.controller.Stop(syscall.SIGKILL)
	b.start("--boot-listen", strings.TrimPrefix(b.url, "http://"))
	b.Must(harness.Equal("Ignition", b.get(first+"/ignition"), ignition))
	b.awaitMessage("Ready=True/Bound", "has fetched its Ignition")
	token := first[strings.LastIndex(first, "/")+1:]
	b.Must(
		harness.Equal("the token is stored", strings.Contains(b.Kubectl("get", "serverclaims,sbc,servers,events", "-o", "yaml"), token), false),
		harness.Equal("a script with no restart", b.get(b.scriptAddress()), "403"),
	)

	b.bmc.PressPower(0)
	second := b.takeBoot("1")
	b.Must(
		harness.Equal("the earlier token", b.get(first+"/ignition"), "403"),
		harness.Equal("the new one", b.get(second+"/ignition"), ignition),
		harness.Equal("fetches", b.registry.Reads(harness.Digest("kernel 1")), 1),
	)

	// A tag that moves changes no machine.
	harness.PushBootImage(t, b.registry.Host+"/os/small:1", map[string]harness.Layers{"amd64": {"kernel": "moved", "initramfs": "moved too"}})
	b.setPower(metalv1.PowerOff)
	b.Must(harness.Equal("while it is off", b.get(second+"/ignition"), "403"))
	b.setPower(metalv1.PowerOn)
	third := b.takeBoot("1")
	harness.Remove[metalv1.ServerClaim](b.fixture, "web")
	b.Must(harness.Equal("after the claim", b.get(third+"/ignition")+b.get(third+"/kernel"), "403403"))
}

func TestBootThatStallsSaysSoAndLosesItsToken(t *testing.T) {
	t.Parallel()
	b := newBootFixture(setUp(t, bareHub), harness.NewRegistry(t, nil), simulator.Options{}, "--boot-token-lifetime=1s")
	b.claimImage(b.push("1", "kernel", "initramfs", "uki"), withIgnition)
	b.awaitMessage("Ready=False/BootStalled", "it is on", "check DHCP")
	b.Must(harness.Equal("the script", b.get(b.scriptAddress()), "403"))

	b.controller.Stop(syscall.SIGKILL)
	b.start("--boot-token-lifetime=1h")
	b.operate(metalv1.OperationHardRestart)
	base := b.takeBoot("1")
	b.Must(harness.Equal("in time", b.get(base+"/ignition"), ignition))
	b.Eventually(func() error {
		claim := harness.Find[metalv1.ServerClaim](b.fixture, "web")
		claim.Status.Boot.ExpiresAt = metav1.Now()
		return b.Hub.Client.Status().Update(t.Context(), claim)
	})
	b.Must(harness.Equal("too late", b.get(base+"/ignition"), "403"))
}

func TestBootOfABadImageOrSecretPowersNothingOn(t *testing.T) {
	t.Parallel()
	var private atomic.Bool
	registry := harness.NewRegistry(t, func(w http.ResponseWriter, r *http.Request) bool {
		if _, password, _ := r.BasicAuth(); private.Load() && password != "hunter2" {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
		} else if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, harness.Digest("kernel damaged")) {
			fmt.Fprint(w, "kernel dAmaged")
		} else {
			return false
		}
		return true
	})
	b := newBootFixture(setUp(t, bareHub), registry, simulator.Options{}, "--boot-cache-size=1Mi")
	good := b.push("good", "kernel", "initramfs")
	large := registry.Host + "/os/large:1"
	arm := registry.Host + "/os/arm:1"
	harness.PushBootImage(t, large, map[string]harness.Layers{"amd64": {"kernel": strings.Repeat("k", 1<<20), "initramfs": "i"}})
	harness.PushBootImage(t, arm, map[string]harness.Layers{"arm64": {"kernel": "k", "initramfs": "i"}})
	b.apply(`{apiVersion: v1, kind: Secret, metadata: {name: butane}, stringData: {format: fcos, ignition: "variant: fcos\nversion: 1.5.0"}}`)
	b.apply(`{apiVersion: v1, kind: Secret, metadata: {name: text}, stringData: {ignition: hunter2}}`)
	refused := func(image, spec, reason, message string) {
		t.Helper()
		b.claimImage(image, spec)
		harness.Await(b.fixture, "web", func(c *metalv1.ServerBootConfiguration) error {
			if err := hasCondition(c, c.Status.Conditions, "ImageValidation=False/"+reason, message); err != nil {
				return err
			}
			return harness.Equal("state", c.Status.State, metalv1.BootError)
		})
		b.awaitMessage("Ready=False/BootConfigurationFailed", message)
	}
	refused("Not a name", "", "InvalidName", "REGISTRY/NAME:TAG")
	refused(registry.Host+"/osprey/small:1", "", "RegistryNotAllowed", "--boot-registry")
	refused(registry.Host+"/os/small:absent", "", "ImageNotFound", "push it")
	refused(arm, "", "WrongArchitecture", "needs amd64")
	refused(b.push("container", "rootfs"), "", "NotBootable", "has no layer")
	refused(b.push("partial", "kernel"), "", "MissingLayer", "a kernel and an initramfs")
	refused(good, "boot: {method: VirtualMedia}", "MissingLayer", "needs a uki")
	refused(b.push("text", "uki"), "", "NotBootable", "no 64-bit EFI program")
	refused(b.push("damaged", "kernel", "initramfs"), "", "CorruptLayer", "push the image again")
	refused(large, "", "ImageTooLarge", "--boot-cache-size")
	refused(good, "ignitionSecretRef: {name: absent}", "SecretNotFound", "Secret absent")
	refused(good, "ignitionSecretRef: {name: butane}", "ButaneNotTranslated", "butane --strict")
	refused(good, "ignitionSecretRef: {name: text}", "BadIgnition", "is not JSON")
	refused(good, "userDataRef: {name: text}", "BadUserData", "--type=metal.ironcore.dev/user-data")
	refused(good, "imagePullSecrets: [{name: text}]", "BadPullSecret", "docker-registry")

	private.Store(true)
	privateLayers := map[string]harness.Layers{"amd64": {"kernel": "kernel 2", "initramfs": "initramfs 2"}}
	login := remote.WithAuth(&authn.Basic{Username: "u", Password: "hunter2"})
	digest := harness.PushBootImage(t, registry.Host+"/os/private:1", privateLayers, login)
	refused(registry.Host+"/os/private@"+digest, "", "PullDenied", "imagePullSecrets")
	b.Must(harness.Equal("the machine's history", history(b.bmc), ""))

	b.apply(`{apiVersion: v1, kind: Secret, metadata: {name: pull}, type: kubernetes.io/dockerconfigjson,
  stringData: {.dockerconfigjson: '{"auths": {%q: {"auth": %q}}}'}}`,
		registry.Host, base64.StdEncoding.EncodeToString([]byte("u:hunter2")))
	b.claimImage(registry.Host+"/os/private@"+digest, "imagePullSecrets: [{name: pull}]")
	b.takeBoot("2")
	b.awaitMessage("Ready=True/Bound", "has fetched its image")

	// A bad edit leaves the machine running, and its claim can still stop it.
	refused("Not a name", "", "InvalidName", "REGISTRY/NAME:TAG")
	b.Must(harness.Equal("the machine's history", history(b.bmc), booted))
	b.setPower(metalv1.PowerOff)
}

func TestBootOnceNeverRunsTheInstallerTwice(t *testing.T) {
	t.Parallel()
	b := newBootFixture(setUp(t, bareHub), harness.NewRegistry(t, nil), simulator.Options{})
	b.claimImage(b.push("1", "kernel", "initramfs"), "boot: {policy: Once}")
	cycle := func(want string) {
		t.Helper()
		b.setPower(metalv1.PowerOff)
		b.setPower(metalv1.PowerOn)
		b.Must(harness.Equal("the last boot", history(b.bmc)[strings.LastIndex(history(b.bmc), "boot "):], "boot "+want+" UEFI"))
	}
	awaitInstalled := func(want string) {
		t.Helper()
		harness.Await(b.fixture, "web", func(c *metalv1.ServerClaim) error {
			return harness.Equal("mark", c.Annotations[metalv1.InstalledAnnotation], want)
		})
	}
	// A boot that never got the image does not count.
	b.awaitStage(metalv1.StagePoweredOn)
	cycle("Pxe")
	b.takeBoot("1")
	b.Must(harness.Contains(b.get(b.scriptAddress()), "nothing for this machine"))
	awaitInstalled("true")
	harness.Edit(b.fixture, "web", func(c *metalv1.ServerClaim) { c.Annotations, c.Spec.Image = nil, "no longer matters" })
	cycle("Hdd")

	awaitInstalled("true")
	b.Eventually(func() error {
		claim := harness.Find[metalv1.ServerClaim](b.fixture, "web")
		claim.Status = metalv1.ServerClaimStatus{}
		return b.Hub.Client.Status().Update(t.Context(), claim)
	})
	cycle("Hdd")

	harness.Edit(b.fixture, "web", func(c *metalv1.ServerClaim) {
		c.Annotations[metalv1.OperationAnnotation], c.Spec.Image = string(metalv1.OperationReinstall), b.push("2", "kernel", "initramfs")
	})
	awaitInstalled("")
	cycle("Pxe")
	b.takeBoot("2")
	cycle("Hdd")
}

func TestBootOnceCountsABootThatBerthDidNotSee(t *testing.T) {
	t.Parallel()
	b := newBootFixture(setUp(t, bareHub), harness.NewRegistry(t, nil), simulator.Options{})
	b.claimImage(b.push("1", "iso"), "boot: {method: VirtualMedia, policy: Once}")
	b.awaitMessage("Ready=True/Bound")
	b.setPower(metalv1.PowerOff)
	// This is how a kill just after the power-on leaves it, once the installer has turned the host off.
	b.controller.Stop(syscall.SIGKILL)
	harness.Edit(b.fixture, "web", func(c *metalv1.ServerClaim) { c.Annotations, c.Spec.Power = nil, metalv1.PowerOn })
	claim := harness.Find[metalv1.ServerClaim](b.fixture, "web")
	claim.Status.Boot.Stage = metalv1.StagePrepared
	claim.Status.Boot.Installed = false
	b.Must(b.Hub.Client.Status().Update(t.Context(), claim))
	b.start()
	b.awaitMessage("Ready=True/Bound", "boots from its disk")
	b.Must(harness.Equal("history", history(b.bmc), "On, boot Cd UEFI, GracefulShutdown, On, boot Hdd UEFI"))
}

func TestBootFromVirtualMedia(t *testing.T) {
	t.Parallel()
	for _, quirks := range [][]simulator.Quirk{nil, {simulator.ManagerMedia, simulator.Tasks}} {
		t.Run(fmt.Sprint(quirks), func(t *testing.T) {
			b := newBootFixture(setUp(t, bareHub), harness.NewRegistry(t, nil), simulator.Options{Quirks: quirks})
			b.bmc.SetFault(simulator.RefuseMedia)
			b.claimImage(b.push("1", "iso"), "boot: {method: VirtualMedia}")
			b.awaitMessage("Ready=False/UnknownError", "/TOKEN/disc.iso cannot be mounted")
			b.Must(harness.Equal("history", history(b.bmc), ""))
			b.bmc.SetFault(simulator.NoFault)
			b.awaitMessage("Ready=True/Bound", "which is on")
			disc := b.bmc.State().Machines[0].Media
			b.Must(
				harness.Equal("history", history(b.bmc), "On, boot Cd UEFI"),
				harness.Equal("disc", b.get(disc), "iso 1"),
				harness.Contains(b.get(b.scriptAddress()), "nothing for this machine"),
			)

			harness.Remove[metalv1.ServerClaim](b.fixture, "web")
			b.awaitServer(firstSystem, metalv1.ServerAvailable)
			b.Must(harness.Equal("media", b.bmc.State().Machines[0].Media, ""), harness.Equal("disc", b.get(disc), "403"))
		})
	}
}

func TestBootFlagsAreChecked(t *testing.T) {
	t.Parallel()
	for args, message := range map[string]string{
		"--boot-url=http://192.0.2.1":                              "without --boot-listen",
		"--boot-listen=127.0.0.1:0 --boot-url=http://a/${x}":       "--boot-url cannot be",
		"--boot-listen=127.0.0.1:0 --boot-registry=*":              "is not HOST",
		"--boot-listen=127.0.0.1:0 --boot-cache-size=20":           "such as 20Gi",
		"--boot-listen=127.0.0.1:0 --boot-tftp-listen=127.0.0.1:0": "needs --boot-files",
		"--boot-listen=127.0.0.1:0 --controllers=gslb":             "needs metal",
	} {
		harness.RunBerth(t, append([]string{"run"}, strings.Fields(args)...)...).Refused(t, message)
	}
}
