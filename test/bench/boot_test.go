package bench

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/simulator"
	"berth.dev/berth/test/harness"
)

// BenchmarkBoot has 200 machines boot one image at once, from an empty cache. The benchmark plays their firmware.
func BenchmarkBoot(b *testing.B) {
	const machines, mostMiB = 200, 200
	layers, sums := harness.Layers{}, map[string]uint32{"ignition": crc32.ChecksumIEEE([]byte(`{"ignition":{"version":"3.4.0"}}`))}
	for layerType, mebibytes := range map[string]int{"kernel": 12, "initramfs": 60, "squashfs": 256} {
		content := make([]byte, mebibytes<<20)
		_, _ = rand.NewChaCha8(sha256.Sum256([]byte(layerType))).Read(content)
		layers[layerType], sums[layerType] = string(content), crc32.ChecksumIEEE(content)
	}
	registry := harness.NewRegistry(b, nil)
	image := registry.Host + "/os:1"
	harness.PushBootImage(b, image, map[string]harness.Layers{"amd64": layers})

	contenders := []contender{berth("--controllers=metal", "--boot-listen=127.0.0.1:0", "--boot-registry", registry.Host)}
	compare(b, contenders, func(b *testing.B, hub *harness.Hub, start func() *harness.Process) {
		fleet := simulator.Fleet{
			Options:   simulator.Options{Name: "sim", Username: "u", Password: "p", Systems: 1},
			Count:     machines,
			PlainHTTP: true,
		}
		bmcs, err := fleet.Serve(b.Context())
		harness.Must(b, err, hub.Client.Create(b.Context(), fleet.Secret()))
		hub.MustApply(b, `{apiVersion: v1, kind: Secret, metadata: {name: ignition}, stringData: {ignition: '{"ignition":{"version":"3.4.0"}}'}}`)
		inParallel(b, machines, func(i int) error { return hub.Client.Create(b.Context(), bmcs[i].Object) })
		controller := start()
		harness.Must(b, follow(b, hub, &metalv1.ServerList{}, machines, func(s *metalv1.Server) bool {
			return s.Status.State == metalv1.ServerAvailable
		})())
		awaitIdle(b, controller)
		// This resets the peak to what the process has now.
		harness.Must(b, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", controller.Cmd.Process.Pid), []byte("5"), 0))
		before := peakMemoryMiB(b, controller)

		atStage := func(stage metalv1.BootStage) func() error {
			return follow(b, hub, &metalv1.ServerClaimList{}, machines, func(c *metalv1.ServerClaim) bool {
				return c.Status.Boot != nil && c.Status.Boot.Stage == stage
			})
		}
		timed(b, "powered-on-s", func() {
			inParallel(b, machines, func(i int) error {
				claim := &metalv1.ServerClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("c", i)}}
				claim.Spec = metalv1.ServerClaimSpec{
					Power:             metalv1.PowerOn,
					Image:             image,
					IgnitionSecretRef: &corev1.LocalObjectReference{Name: "ignition"},
				}
				return hub.Client.Create(b.Context(), claim)
			})
		}, atStage(metalv1.StagePoweredOn))
		var servers metalv1.ServerList
		harness.Must(b, hub.Client.List(b.Context(), &servers))
		url := regexp.MustCompile(`http://\S+/ipxe`).FindString(controller.Stdout.String())
		timed(b, "served-s", func() {
			var group errgroup.Group
			for _, server := range servers.Items {
				group.Go(func() error { return playFirmware(url, server, sums) })
			}
			harness.Must(b, group.Wait())
		}, atStage(metalv1.StageIgnitionFetched))

		more := peakMemoryMiB(b, controller) - before
		b.ReportMetric(more, "more-MiB")
		b.ReportMetric(float64(registry.Reads("1")), "tag-lookups")
		for layerType, content := range layers {
			if fetches := registry.Reads(harness.Digest(content)); fetches != 1 {
				b.Errorf("the %s was fetched %d times", layerType, fetches)
			}
		}
		if more >= mostMiB {
			b.Errorf("berth grew by %.0f MiB", more)
		}
	})
}

func playFirmware(url string, server metalv1.Server, sums map[string]uint32) error {
	get := func(address string, to io.Writer) error {
		response, err := http.Get(address)
		if err != nil {
			return err
		}
		_, err = io.CopyBuffer(to, response.Body, make([]byte, 256<<10))
		return errors.Join(err, response.Body.Close())
	}
	var script strings.Builder
	if err := get(url+"/"+server.Spec.SystemUUID+"?mac="+server.Status.NetworkInterfaces[0].MACAddress, &script); err != nil {
		return err
	}
	base := regexp.MustCompile(`http://\S+/boot/[^/]+/\w+`).FindString(script.String())
	for _, file := range []string{"kernel", "initramfs", "squashfs", "ignition"} {
		sum := crc32.NewIEEE()
		if err := get(base+"/"+file, sum); err != nil || sum.Sum32() != sums[file] {
			return errors.Join(fmt.Errorf("%s got a wrong %s", server.Name, file), err)
		}
	}
	return nil
}
