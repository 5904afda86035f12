package integration

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/simulator"
	"berth.dev/berth/internal/runtime/dryrun"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/status"
	"berth.dev/berth/test/harness"
)

// firstSystem is the first Server of the first simulated BMC.
const firstSystem = "0-system-0"

// metalFixture runs a controller of its own, with a short shutdown deadline.
func metalFixture(t *testing.T, args ...string) (*fixture, *harness.Process) {
	t.Parallel()
	f := setUp(t, bareHub)
	// Servers that berth made are not among those that the test did.
	t.Cleanup(func() { f.Must(f.Hub.Client.DeleteAllOf(f.background(), &metalv1.Server{})) })
	return f, f.Hub.Run(t, append([]string{"--controllers=metal", "--shutdown-grace=1s"}, args...)...)
}

func (f *fixture) simulate(count int, options simulator.Options) []simulator.Served {
	f.Helper()
	options.Name = f.Namespace
	options.Username = "u"
	options.Password = "p"
	options.Systems = max(options.Systems, 1)
	fleet := simulator.Fleet{Options: options, Count: count}
	bmcs, err := fleet.Serve(f.Context())
	f.Must(err)
	f.create(fleet.Secret())
	for _, bmc := range bmcs {
		f.create(bmc.Object.DeepCopy())
	}
	return bmcs
}

func (f *fixture) awaitServerReason(name, condition string) *metalv1.Server {
	f.Helper()
	return harness.Await(f, "$ID-"+name, func(s *metalv1.Server) error { return hasCondition(s, s.Status.Conditions, condition) })
}

func (f *fixture) awaitClaimReason(name, condition string) {
	f.Helper()
	harness.Await(f, name, func(c *metalv1.ServerClaim) error { return hasCondition(c, c.Status.Conditions, condition) })
}

func (f *fixture) awaitBMC(condition string) *metalv1.BMC {
	f.Helper()
	return harness.Await(f, "$ID-0", func(b *metalv1.BMC) error { return hasCondition(b, b.Status.Conditions, condition) })
}

// boot plays the boot provider, and waits until the server of the claim web runs.
func (f *fixture) boot() {
	f.Helper()
	const claim = "web"
	f.awaitClaimReason(claim, "Ready=False/WaitingForBootConfiguration")
	boot := harness.Find[metalv1.ServerBootConfiguration](f, claim)
	f.Must(harness.Equal("state", boot.Status.State, metalv1.BootPending), harness.Equal("image", boot.Spec.Image, "os"))
	f.Must(kube.UpdateStatus(f.Context(), f.Hub.Client, boot, func() { boot.Status.State = metalv1.BootReady }))
	f.awaitClaimReason(claim, "Ready=True/Bound")
}

func (f *fixture) operate(operation metalv1.Operation) {
	f.Helper()
	harness.Edit(f, "$ID-"+firstSystem, func(s *metalv1.Server) {
		metav1.SetMetaDataAnnotation(&s.ObjectMeta, metalv1.OperationAnnotation, string(operation))
	})
	harness.Await(f, "$ID-"+firstSystem, func(s *metalv1.Server) error { return harness.Equal("operation", metalv1.OperationOf(s), "") })
}

func history(bmc simulator.Served) string { return strings.Join(bmc.State().Machines[0].History, ", ") }

const booted = "On, boot Pxe UEFI"

func TestServerLifeWithABMC(t *testing.T) {
	f, _ := metalFixture(t)
	bmc := f.simulate(1, simulator.Options{})[0]
	server := f.awaitServerReason(firstSystem, "Ready=True/Available")
	storage := server.Status.Storages[0]
	inventory := fmt.Sprintln(server.Status.PowerState, server.Status.TotalSystemMemory, server.Status.Processors[0].TotalCores,
		storage.Drives[0].MediaType, storage.Volumes[0].RAIDType, server.Labels)
	f.Must(harness.Equal("inventory", inventory, "Off 64Gi 16 SSD RAID0 map[berth.dev/simulated:true]\n"))

	f.claim("web", "")
	f.awaitBound("web", firstSystem)
	f.awaitClaimReason("web", "Ready=False/WaitingForBootConfiguration")
	f.Must(harness.Equal("before the provider", history(bmc), ""))
	f.boot()
	f.Must(harness.Equal("after it", history(bmc), booted))

	harness.Edit(f, "web", func(c *metalv1.ServerClaim) { c.Spec.Image = "newer" })
	harness.Await(f, "web", func(b *metalv1.ServerBootConfiguration) error { return harness.Equal("image", b.Spec.Image, "newer") })
	harness.Edit(f, "$ID-"+firstSystem, func(s *metalv1.Server) { s.Spec.IndicatorLED = "Blinking" })
	harness.Await(f, "$ID-"+firstSystem, func(s *metalv1.Server) error { return harness.Equal("light", s.Status.IndicatorLED, "Blinking") })
	harness.Edit(f, "web", func(c *metalv1.ServerClaim) { c.Spec.Power = metalv1.PowerOff })
	f.awaitClaimReason("web", "Ready=True/Bound")
	f.Must(harness.Equal("off", history(bmc), booted+", GracefulShutdown"), harness.Equal("logins", bmc.State().Logins, 1))

	harness.Remove[metalv1.ServerClaim](f, "web")
	harness.AwaitGone[metalv1.ServerBootConfiguration](f, "web")
	f.Must(harness.Equal("bootConfigurationRef", f.awaitServer(firstSystem, metalv1.ServerAvailable).Spec.BootConfigurationRef, nil))
}

func TestRecreatedClaimGetsTheServerOnlyAfterItWasOff(t *testing.T) {
	f, controller := metalFixture(t)
	bmc := f.simulate(1, simulator.Options{})[0]
	f.claim("web", "")
	f.boot()

	// The claim is swapped while nothing watches, and the host then refuses to stop.
	controller.Stop(syscall.SIGKILL)
	harness.Edit(f, "web", func(c *metalv1.ServerClaim) { c.Finalizers = nil })
	harness.Remove[metalv1.ServerClaim](f, "web")
	f.claim("web", "")
	bmc.SetFault(simulator.ServerError)
	f.Hub.Run(t, "--controllers=metal", "--shutdown-grace=1s")
	f.awaitBMC("Ready=False/InternalServerError")
	f.awaitServerReason(firstSystem, "Ready=False/BMCNotEnabled")
	f.awaitWaiting("web", "NoServerFree", "1 reserved")

	bmc.SetFault(simulator.IgnoreShutdown)
	f.awaitBound("web", firstSystem)
	f.Must(harness.Equal("history", history(bmc), booted+", GracefulShutdown, ForceOff"))
	confirmation := meta.FindStatusCondition(harness.Find[metalv1.Server](f, "$ID-"+firstSystem).Status.Conditions, "WaitingForPowerOff")
	f.Must(harness.Equal("reason", confirmation.Reason, "PowerOffConfirmed"))
}

func TestRunningHostIsLeftRunning(t *testing.T) {
	f, controller := metalFixture(t)
	bmcs := f.simulate(2, simulator.Options{Running: true})
	f.awaitServerReason(firstSystem, "Ready=False/FoundRunning")
	f.awaitServerReason("1-system-0", "Ready=False/FoundRunning")
	f.claim("web", "")
	f.awaitWaiting("web", "NoServerFree", "2 match: 2 powered on")
	explanation := squeeze(f.Berth("explain", "scl/web", "-n", f.Namespace).Succeeded(t))
	f.Must(harness.Contains(explanation, "is Waiting (NoServerFree)", firstSystem+" is powered on"))

	f.operate(metalv1.OperationForceOff)
	f.boot()
	controller.Stop(syscall.SIGKILL)
	f.Hub.Run(t, "--controllers=metal")
	// A light that is set shows that the new process has been through each server.
	for _, name := range []string{firstSystem, "1-system-0"} {
		harness.Edit(f, "$ID-"+name, func(s *metalv1.Server) { s.Spec.IndicatorLED = "Lit" })
		f.awaitServerReason(name, "SettingsApplied=True/Applied")
	}
	f.Must(harness.Equal("the claimed host", history(bmcs[0]), "ForceOff, "+booted), harness.Equal("the other", history(bmcs[1]), ""))
}

func TestOperationsAndParking(t *testing.T) {
	f, _ := metalFixture(t)
	bmc := f.simulate(1, simulator.Options{})[0]
	f.claim("web", "")
	f.boot()
	f.operate(metalv1.OperationHardRestart)
	restarted := booted + ", ForceRestart, boot Hdd UEFI"
	f.Eventually(func() error { return harness.Equal("history", history(bmc), restarted) })

	f.operate(metalv1.OperationPark)
	f.awaitServer(firstSystem, metalv1.ServerParked)
	f.awaitClaimReason("web", "Ready=False/Parked")
	f.operate(metalv1.OperationForceOn)
	f.operate("dance")
	f.Eventually(func() error {
		var events eventsv1.EventList
		f.Must(f.Hub.Client.List(f.Context(), &events))
		return harness.Equal("warned", slices.ContainsFunc(events.Items, func(e eventsv1.Event) bool {
			return e.Reason == "UnsupportedOperation" && e.Regarding.Name == f.Namespace+"-"+firstSystem && strings.Contains(e.Note, "dance")
		}), true)
	})
	f.operate(metalv1.OperationUnpark)
	f.awaitClaimReason("web", "Ready=True/Bound")
	f.Must(harness.Equal("history", history(bmc), restarted+", GracefulShutdown, "+booted))

	harness.Edit(f, "$ID-0", func(b *metalv1.BMC) {
		b.Annotations = map[string]string{metalv1.OperationAnnotation: string(metalv1.OperationRestartBMC)}
	})
	f.awaitBMC("Reset=False/ResetComplete")
	f.Must(harness.Equal("restarts", bmc.State().Restarts, 1))
}

func TestDiscoveryNamesSystemsStably(t *testing.T) {
	f, _ := metalFixture(t)
	f.simulate(1, simulator.Options{Systems: 3, Quirks: []simulator.Quirk{simulator.Reversed, simulator.GPUBaseboard, simulator.NoUUID}})
	f.awaitBMC("Ready=True/Connected")
	ids := map[string]bool{}
	for i := range 3 {
		server := f.awaitServerReason(fmt.Sprint("0-system-", i), "Ready=True/Available")
		ids[server.Spec.SystemUUID] = true
		f.Must(harness.Equal("URI", server.Spec.SystemURI, fmt.Sprint("/redfish/v1/Systems/", i+1)))
	}
	f.Must(harness.Equal("UUIDs", len(ids), 3), harness.Equal("the baseboard", harness.Find[metalv1.Server](f, "$ID-0-system-3"), nil))
}

func TestDeletingABMCKeepsClaimedServers(t *testing.T) {
	f, _ := metalFixture(t)
	bmc := f.simulate(1, simulator.Options{Systems: 2})[0]
	f.awaitServer("0-system-1", metalv1.ServerAvailable)
	f.claim("web", "serverRef: {name: $ID-"+firstSystem+"}")
	f.boot()
	harness.Remove[metalv1.BMC](f, "$ID-0")
	harness.AwaitGone[metalv1.BMC](f, "$ID-0")
	harness.AwaitGone[metalv1.Server](f, "$ID-0-system-1")
	f.awaitClaimReason("web", "Ready=False/BMCNotFound")
	f.awaitBound("web", firstSystem)

	f.create(bmc.Object.DeepCopy())
	f.awaitClaimReason("web", "Ready=True/Bound")
	f.awaitServer("0-system-1", metalv1.ServerAvailable)
	f.Must(
		harness.Equal("history", history(bmc), booted),
		harness.Equal("a second Server for it", harness.Find[metalv1.Server](f, "$ID-0-system-2"), nil),
	)
}

func TestEndpointBecomesABMCAndKeepsRotatedCredentials(t *testing.T) {
	options := simulator.Options{Name: "e", Username: "u", Password: "rotated", Systems: 1}
	bmcs, err := simulator.Fleet{Options: options, Count: 1}.Serve(t.Context())
	harness.Must(t, err)
	prefixes := harness.WriteFile(t, "prefixes.yaml", fmt.Sprintf(`macPrefixes: [{macPrefix: "23AB", manufacturer: any, type: bmc,
  protocol: Redfish, port: %d, insecureSkipVerify: true,
  defaultCredentials: [{username: u, password: factory}]}]`, bmcs[0].Object.Spec.Protocol.Port))
	f, _ := metalFixture(t, "--mac-prefixes-file", prefixes)
	const endpoint = `{apiVersion: metal.ironcore.dev/v1alpha1, kind: Endpoint, metadata: {name: $ID-%d},
  spec: {ip: 127.0.0.1, macAddress: "23:ab:00:00:00:01"}}`
	f.apply(endpoint, 0)
	f.awaitBMC("Ready=False/AuthenticationFailed")
	harness.Edit(f, "$ID-0", func(s *metalv1.BMCSecret) { s.Data["password"] = []byte("rotated") })
	f.awaitServer(firstSystem, metalv1.ServerAvailable)

	harness.Remove[metalv1.Endpoint](f, "$ID-0")
	harness.AwaitGone[metalv1.BMC](f, "$ID-0")
	f.apply(endpoint, 0)
	bmc := f.awaitBMC("Ready=True/Connected")
	f.created = append(f.created, bmc, harness.Find[metalv1.BMCSecret](f, "$ID-0"))
	f.apply(endpoint, 1)
	harness.Await(f, "$ID-1", func(e *metalv1.Endpoint) error {
		return hasCondition(e, e.Status.Conditions, "Stalled=True/DuplicateMACAddress")
	})
	f.Must(
		harness.Contains(fmt.Sprint(harness.TryEdit(f, "$ID-0", func(b *metalv1.BMC) {
			b.Spec.EndpointRef.Name = "other"
		})), "endpointRef is immutable"),
		harness.Contains(fmt.Sprint(harness.TryEdit(f, "$ID-0", func(b *metalv1.BMC) {
			b.Spec.Access = &metalv1.EndpointSpec{}
		})), "exactly one of"),
	)
	harness.Edit(f, "$ID-0", func(s *metalv1.BMCSecret) { s.Immutable = new(true) })
	output := fmt.Sprint(harness.TryEdit(f, "$ID-0", func(s *metalv1.BMCSecret) { s.Data["password"] = []byte("x") }))
	f.Must(harness.Contains(output, "is immutable"))
}

func TestPlanSeesAShutdown(t *testing.T) {
	f, _ := metalFixture(t)
	f.simulate(1, simulator.Options{})
	f.claim("web", "")
	f.boot()
	p := f.plan(strings.Replace(claimYAML("web", ""), `"On"`, `"Off"`, 1))
	f.Must(
		harness.Equal("shut down", p.targets(dryrun.PowersOff), []string{f.Namespace + "-" + firstSystem}),
		harness.Equal("destructive", p.Destructive, true),
	)
}

func TestHangingBMCsHoldUpNoOther(t *testing.T) {
	f, _ := metalFixture(t)
	bmcs := f.simulate(21, simulator.Options{})
	for i := range bmcs {
		f.awaitServer(fmt.Sprint(i, "-system-0"), metalv1.ServerAvailable)
	}
	for i, bmc := range bmcs[1:] {
		bmc.SetFault(simulator.Hang)
		f.claim(fmt.Sprint("stuck-", i), fmt.Sprintf("serverRef: {name: $ID-%d-system-0}", i+1))
		f.Eventually(func() error { return harness.Equal("a request hangs", bmc.State().Hung > 0, true) })
	}
	f.claim("web", "")
	f.boot()
	// Had the others been waited for, they would have timed out by now, and would give that as their reason.
	f.awaitClaimReason("stuck-19", "Ready=False/AskingBMC")
}

func TestHostTurnedOnBehindBerthsBackIsNotHandedOver(t *testing.T) {
	t.Parallel()
	for _, began := range []string{"after", "before"} {
		t.Run("during a request that began "+began+" the claim", func(t *testing.T) {
			f, _ := metalFixture(t)
			bmc := f.simulate(1, simulator.Options{})[0]
			server := f.awaitServerReason(firstSystem, "Ready=True/Available")
			bmc.SetFault(simulator.Hang)
			if began == "before" {
				f.Kubectl("label", "servers.metal.ironcore.dev", server.Name, "edited=true")
				f.Eventually(func() error { return harness.Equal("a request hangs", bmc.State().Hung > 0, true) })
			}
			f.claim("web", "")
			f.awaitClaimReason("web", "Ready=False/AskingBMC")
			bmc.PressPower(0)
			bmc.SetFault(simulator.NoFault)
			f.awaitClaimReason("web", "Ready=False/FoundRunning")
			f.operate(metalv1.OperationForceOff)
			f.boot()
			f.Must(harness.Equal("history", history(bmc), "boot Hdd Legacy, ForceOff, "+booted))
		})
	}
}

func TestSecondServerForAMachineAndRestoredOnesAreLeftAlone(t *testing.T) {
	f, _ := metalFixture(t)
	bmc := f.simulate(1, simulator.Options{Running: true})[0]
	original := f.awaitServerReason(firstSystem, "Ready=False/FoundRunning")
	const server = `{apiVersion: metal.ironcore.dev/v1alpha1, kind: Server, metadata: {name: $ID-%s},
  spec: {systemUUID: %s, bmcRef: {name: $ID-0}, %s}}`
	f.apply(server, "0-copy", original.Spec.SystemUUID, "")
	f.Must(harness.Equal("power", f.awaitServerReason("0-copy", "Stalled=True/DuplicateUUID").Status.PowerState, "Unknown"))

	f.apply(server, "restored", original.Spec.SystemUUID, "serverClaimRef: {namespace: $ID, name: web, uid: from-another-hub}")
	f.awaitServerReason("restored", "Ready=False/UnknownClaim")
	f.awaitServerReason(firstSystem, "Stalled=True/DuplicateUUID")
	f.Must(harness.Equal("history", history(bmc), ""))
}

func TestReadinessRules(t *testing.T) {
	for mode, returns := range map[string]bool{"Continuous": true, "BootstrapOnly": false} {
		t.Run(mode, func(t *testing.T) {
			f := setUp(t, fullHub)
			f.apply(`{apiVersion: metal.ironcore.dev/v1alpha1, kind: ServerReadinessRule, metadata: {name: $ID}, spec: {serverSelector: {},
				enforcementMode: %s, conditions: [{type: BurntIn, requiredStatus: "True"}], taint: {key: new}}}`, mode)
			harness.Await(f, "$ID", func(r *metalv1.ServerReadinessRule) error {
				return hasCondition(r, r.Status.Conditions, "Ready=True/InForce")
			})
			f.claim("web", "")
			f.server("a", "")
			f.awaitWaiting("web", "NoServerFree", "1 tainted")
			expect := func(burntIn, tainted bool) {
				t.Helper()
				harness.Await(f, "$ID-a", func(s *metalv1.Server) error {
					return kube.UpdateStatus(f.Context(), f.Hub.Client, s, func() {
						status.ConditionsOf(s, &s.Status.Conditions).Set("BurntIn", burntIn, "Test", "")
					})
				})
				// An edit that the status must follow shows that the condition has been seen.
				harness.Edit(f, "$ID-a", func(s *metalv1.Server) { s.Spec.SystemUUID += "x" })
				harness.Await(f, "$ID-a", func(s *metalv1.Server) error {
					return errors.Join(
						harness.Equal("tainted", len(s.Spec.Taints) > 0, tainted),
						hasCondition(s, s.Status.Conditions, "Ready=True/Reserved"),
					)
				})
			}
			expect(true, false)
			f.awaitBound("web", "a")
			expect(false, returns)
			output := fmt.Sprint(harness.TryEdit(f, "$ID", func(r *metalv1.ServerReadinessRule) { r.Spec.Taint.Key = "other" }))
			f.Must(harness.Contains(output, "immutable"))
			harness.Remove[metalv1.ServerReadinessRule](f, "$ID")
			expect(false, false)
		})
	}
}

func TestServerKeptForANamespace(t *testing.T) {
	f := setUp(t, fullHub)
	keepFor := func(namespaces string) {
		harness.Edit(f, "$ID-a", func(s *metalv1.Server) { s.Annotations[metalv1.NamespacesAnnotation] = f.Expand(namespaces) })
	}
	f.server("a", "")
	keepFor("other")
	f.awaitServer("a", metalv1.ServerAvailable)
	f.claim("web", "serverRef: {name: $ID-a}")
	f.awaitWaiting("web", "ServerNotFree", "kept for other namespaces")
	keepFor("other, $ID")
	f.awaitBound("web", "a")
	refusal := fmt.Sprint(f.tryApply(claimYAML("bad", "serverSelector: {matchExpressions: [{key: k, operator: in}]}")))
	f.Must(harness.Contains(refusal, "In, NotIn"))
}
