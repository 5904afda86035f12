package bench

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/simulator"
	"berth.dev/berth/test/harness"
)

var (
	metalOperator = flag.String("metal-operator", "", "the path of metal-operator's manager binary, to measure it too")
	metalCRDs     = flag.String("metal-operator-crds", "", "the folder of its CRDs, which it is measured with")
)

const racks = 10

func rack(i int) map[string]string { return map[string]string{"rack": fmt.Sprint(i % racks)} }

func BenchmarkClaims(b *testing.B) {
	contenders := []contender{berth("--controllers=metal")}
	if *metalOperator != "" {
		contenders = append(contenders, contender{
			name: "metal-operator",
			crds: *metalCRDs,
			start: func(b *testing.B, hub *harness.Hub) *harness.Process {
				// It insists on a template for discovery, which no server here goes through.
				template := filepath.Join(b.TempDir(), "ignition.yaml")
				harness.Must(b, os.WriteFile(template, []byte("variant: fcos\n"), 0o600))
				return harness.MustStart(b, "env", "ENABLE_WEBHOOKS=false", *metalOperator, "--kubeconfig", hub.Kubeconfig(),
					"--metrics-bind-address=0", "--health-probe-bind-address=0", "--registry-url=http://127.0.0.1:1", "--registry-port=0",
					"--probe-image=none", "--probe-os-image=none", "--discovery-ignition-path", template)
			},
		})
	}
	compare(b, contenders, claimAll(1000))
}

func BenchmarkClaimsAtScale(b *testing.B) {
	compare(b, []contender{berth("--controllers=metal")}, claimAll(10000))
}

func claimAll(size int) func(*testing.B, *harness.Hub, func() *harness.Process) {
	return func(b *testing.B, hub *harness.Hub, start func() *harness.Process) {
		inParallel(b, size, func(i int) error {
			server := &metalv1.Server{
				ObjectMeta: metav1.ObjectMeta{
					Name:        fmt.Sprintf("s%05d", i),
					Labels:      rack(i),
					Annotations: map[string]string{api.InventoryOnlyAnnotation: "true"},
				},
				Spec: metalv1.ServerSpec{SystemUUID: fmt.Sprint(i)},
			}
			if !strings.HasSuffix(b.Name(), "/berth") {
				// This spares the peer from failing to reach a BMC again and again. Its claims still bind.
				server.Annotations[metalv1.OperationAnnotation] = string(metalv1.OperationIgnore)
			}
			if err := hub.Client.Create(b.Context(), server); err != nil {
				return err
			}
			server.Status = metalv1.ServerStatus{State: metalv1.ServerAvailable, PowerState: "Off"}
			return hub.Client.Status().Update(b.Context(), server)
		})
		createClaims(b, hub, size, func(i int) metalv1.ServerClaimSpec {
			return metalv1.ServerClaimSpec{ServerSelector: &metav1.LabelSelector{MatchLabels: rack(i)}}
		})
		awaitIdle(b, hub.Process)
		var controller *harness.Process
		named := follow(b, hub, &metalv1.ServerClaimList{}, size, func(c *metalv1.ServerClaim) bool { return c.Spec.ServerRef != nil })
		timed(b, "serverRef-s", func() { controller = start() }, named)
		b.ReportMetric(peakMemoryMiB(b, controller), "MiB")
		checkPairs(b, hub)
	}
}

func createClaims(b *testing.B, hub *harness.Hub, count int, spec func(int) metalv1.ServerClaimSpec) {
	inParallel(b, count, func(i int) error {
		claim := &metalv1.ServerClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprintf("c%05d", i)}, Spec: spec(i)}
		claim.Spec.Power, claim.Spec.Image = metalv1.PowerOn, "os"
		return hub.Client.Create(b.Context(), claim)
	})
}

// checkPairs fails unless each claim and its server name each other, and are of one rack.
func checkPairs(b *testing.B, hub *harness.Hub) {
	var servers metalv1.ServerList
	var claims metalv1.ServerClaimList
	harness.Must(b, hub.Client.List(b.Context(), &servers), hub.Client.List(b.Context(), &claims))
	byName := map[string]metalv1.Server{}
	for _, server := range servers.Items {
		byName[server.Name] = server
	}
	for _, claim := range claims.Items {
		server := byName[claim.Spec.ServerRef.Name]
		if ref := server.Spec.ServerClaimRef; ref == nil || ref.Name != claim.Name ||
			claim.Spec.ServerSelector != nil && claim.Spec.ServerSelector.MatchLabels["rack"] != server.Labels["rack"] {
			b.Fatalf("claim %s names %s, which is reserved for %v", claim.Name, server.Name, ref)
		}
	}
}

// BenchmarkClaimsBesideHangingBMCs binds 900 claims among 1,000 BMCs, first with none hanging and then with the other 100.
func BenchmarkClaimsBesideHangingBMCs(b *testing.B) {
	const size, healthy = 1000, 900
	for _, fault := range []simulator.Fault{simulator.NoFault, simulator.Hang} {
		b.Run(string(fault), func(b *testing.B) {
			hub := harness.MustUp(b, b.TempDir(), "--controllers=none")
			fleet := simulator.Fleet{Options: simulator.Options{Name: "b", Username: "u", Password: "p", Systems: 1}, Count: size, PlainHTTP: true}
			bmcs, err := fleet.Serve(b.Context())
			harness.Must(b, err, hub.Client.Create(b.Context(), fleet.Secret()))
			inParallel(b, size, func(i int) error { return hub.Client.Create(b.Context(), bmcs[i].Object) })
			available := follow(b, hub, &metalv1.ServerList{}, size, func(s *metalv1.Server) bool {
				return s.Status.State == metalv1.ServerAvailable
			})
			var controller *harness.Process
			timed(b, "discover-s", func() { controller = hub.Run(b, "--controllers=metal") }, available)

			// An edit makes berth ask each of the 100, and so wait for it.
			inParallel(b, size-healthy, func(i int) error {
				bmcs[healthy+i].SetFault(fault)
				server := &metalv1.Server{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("b-%d-system-0", healthy+i)}}
				return hub.Client.Patch(b.Context(), server, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"indicatorLED":"Lit"}}`)))
			})
			bound := follow(b, hub, &metalv1.ServerClaimList{}, healthy, func(c *metalv1.ServerClaim) bool {
				return c.Status.Phase == metalv1.ClaimBound
			})
			timed(b, "bound-s", func() {
				createClaims(b, hub, healthy, func(i int) metalv1.ServerClaimSpec {
					return metalv1.ServerClaimSpec{ServerRef: &corev1.LocalObjectReference{Name: fmt.Sprintf("b-%d-system-0", i)}}
				})
			}, bound)
			checkPairs(b, hub)
			b.ReportMetric(peakMemoryMiB(b, controller), "MiB")
			b.ReportMetric(0, "ns/op")
		})
	}
}
