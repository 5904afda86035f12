package integration

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/simulator"
	"berth.dev/berth/test/harness"
)

const ignition = `{"ignition": {"version": "3.4.0"}}`

var (
	bootLine  = regexp.MustCompile(`boot +(http://\S+)/ipxe`)
	tokenBase = regexp.MustCompile(`http://\S+/boot/[^/]+/\w+`)
)

// bootFixture has berth as the boot provider, and plays the firmware of its one machine.
type bootFixture struct {
	*fixture

	registry   *harness.Registry
	controller *harness.Process
	args       []string
	url        string
	bmc        simulator.Served
}

func newBootFixture(f *fixture, registry *harness.Registry, options simulator.Options, args ...string) *bootFixture {
	f.Helper()
	f.Cleanup(func() { f.Must(f.Hub.Client.DeleteAllOf(f.background(), &metalv1.Server{})) })
	b := &bootFixture{fixture: f, registry: registry, args: append([]string{
		"--controllers=metal", "--shutdown-grace=1s", "--boot-listen=127.0.0.1:0", "--boot-registry", registry.Host + "/os", "--boot-cache-dir",
		f.TempDir(),
	}, args...)}
	b.start()
	b.bmc = f.simulate(1, options)[0]
	f.apply(`{apiVersion: v1, kind: Secret, metadata: {name: ignition}, stringData: {ignition: %q}}`, ignition)
	return b
}

func (b *bootFixture) start(args ...string) {
	b.Helper()
	b.controller = b.Hub.Run(b, append(b.args, args...)...)
	b.Must(b.controller.AwaitOutput("/ipxe"))
	b.url = bootLine.FindStringSubmatch(b.controller.Stdout.String())[1]
}

// push makes layers whose content is their type and the tag.
func (b *bootFixture) push(tag string, layerTypes ...string) (image string) {
	b.Helper()
	layers := harness.Layers{}
	for _, layerType := range layerTypes {
		layers[layerType] = layerType + " " + tag
	}
	image = b.registry.Host + "/os/small:" + tag
	harness.PushBootImage(b, image, map[string]harness.Layers{"amd64": layers, "arm64": {"kernel": "for Arm", "initramfs": "also for Arm"}})
	return image
}

// claimImage makes or changes the claim web.
func (b *bootFixture) claimImage(image, spec string) {
	b.Helper()
	b.apply(`{apiVersion: metal.ironcore.dev/v1alpha1, kind: ServerClaim, metadata: {name: web}, spec: {power: "On", image: %q, %s}}`,
		image, spec)
}

func (b *bootFixture) awaitStage(stage metalv1.BootStage) {
	b.Helper()
	harness.Await(b.fixture, "web", func(c *metalv1.ServerClaim) error {
		if c.Status.Boot == nil {
			return fmt.Errorf("no boot has begun: %v", c.Status.Conditions)
		}
		return harness.Equal("stage", c.Status.Boot.Stage, stage)
	})
}

func (b *bootFixture) awaitMessage(condition string, parts ...string) {
	b.Helper()
	harness.Await(b.fixture, "web", func(c *metalv1.ServerClaim) error { return hasCondition(c, c.Status.Conditions, condition, parts...) })
}

func (b *bootFixture) setPower(power metalv1.Power) {
	b.Helper()
	harness.Edit(b.fixture, "web", func(c *metalv1.ServerClaim) { c.Spec.Power = power })
	b.Eventually(func() error { return harness.Equal("power", b.bmc.State().Machines[0].Power, string(power)) })
}

// get returns the body, or the status if that is not 200.
func (b *bootFixture) get(address string) string {
	b.Helper()
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get(address)
	b.Must(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	b.Must(err)
	if response.StatusCode != http.StatusOK {
		return fmt.Sprint(response.StatusCode)
	}
	return string(body)
}

// scriptAddress is what the machine's iPXE asks for.
func (b *bootFixture) scriptAddress() string {
	b.Helper()
	server := harness.Find[metalv1.Server](b.fixture, "$ID-"+firstSystem)
	mac := strings.ReplaceAll(server.Status.NetworkInterfaces[0].MACAddress, ":", "-")
	return b.url + "/ipxe/" + strings.ToUpper(server.Spec.SystemUUID) + "?mac=" + mac
}

// takeBoot asks until it gets the script, loads the image of that tag, and returns the address with the token.
func (b *bootFixture) takeBoot(tag string) (base string) {
	b.Helper()
	b.Eventually(func() error {
		script := b.get(b.scriptAddress())
		base = tokenBase.FindString(script)
		return harness.Contains(script, "/kernel")
	})
	b.Must(harness.Equal("layers", b.get(base+"/kernel")+", "+b.get(base+"/initramfs"), "kernel "+tag+", initramfs "+tag))
	return base
}
