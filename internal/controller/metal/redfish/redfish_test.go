package redfish

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/simulator"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func simulate(t *testing.T, vendor string, quirks ...simulator.Quirk) (simulator.Served, Access) {
	options := simulator.Options{Name: "t", Username: "u", Password: "p", Vendor: vendor, Systems: 2, Quirks: quirks}
	bmc := must(simulator.Fleet{Options: options, Count: 1}.Serve(t.Context()))[0]
	return bmc, Access{URL: bmc.URL, Username: "u", Password: "p", CABundle: bmc.Object.Spec.Protocol.CABundle}
}

func TestEveryVendorAndQuirkBootsTwiceFromTheNetwork(t *testing.T) {
	for _, c := range []struct {
		vendor string
		quirks []simulator.Quirk
		mode   string
	}{
		{"Dell Inc.", nil, "UEFI"}, {"HPE", []simulator.Quirk{simulator.GzipETag}, "UEFI"}, {"Lenovo", []simulator.Quirk{simulator.Tasks}, "UEFI"},
		{"Supermicro", []simulator.Quirk{simulator.UnquotedETag}, "UEFI"}, {"Supermicro", []simulator.Quirk{simulator.NoBootMode, simulator.NoIfMatch}, "Legacy"},
		{"other", []simulator.Quirk{simulator.NoSessions, simulator.Tasks, simulator.Reversed, simulator.GPUBaseboard}, "UEFI"},
	} {
		t.Run(fmt.Sprint(c.vendor, c.quirks), func(t *testing.T) {
			t.Parallel()
			bmc, access := simulate(t, c.vendor, c.quirks...)
			connection, ctx := new(Pool).Get(access), t.Context()
			systems := must(connection.Systems(ctx))
			check(t, "systems", len(systems), 2)
			for range 2 {
				system := must(connection.System(ctx, "", strings.ToUpper(systems[0].UUID)))
				check(t, "errors", []error{
					connection.BootOnce(ctx, system, Network, ""), connection.Configure(ctx, system, "Lit", []string{"Network", "Disk"}),
					connection.Reset(ctx, system, On), connection.Reset(ctx, system, GracefulShutdown),
				}, make([]error, 4))
			}
			machine := bmc.State().Machines[0]
			check(t, "history", strings.Join(machine.History, ", ")+", ", strings.Repeat("On, boot Pxe "+c.mode+", GracefulShutdown, ", 2))
			check(t, "settings", fmt.Sprint(machine.LED, machine.BootOrder), "Lit[Network Disk]")
		})
	}
}

func TestOneSessionIsReusedRenewedAndClosed(t *testing.T) {
	bmc, access := simulate(t, "any")
	pool, ctx := new(Pool), t.Context()
	must(pool.Get(access).Systems(ctx))
	manager := must(pool.Get(access).Manager(ctx, ""))
	check(t, "logins", bmc.State().Logins, 1)
	check(t, "restart", pool.Get(access).RestartManager(ctx, manager), nil)
	must(pool.Get(access).Systems(ctx))
	check(t, "logins", bmc.State().Logins, 2)
	pool.CloseIdle(ctx, 0)
	check(t, "sessions", bmc.State().Sessions, 0)
}

func TestCertificatesAreCheckedUnlessWaived(t *testing.T) {
	_, access := simulate(t, "any")
	access.CABundle = ""
	_, err := new(Pool).Get(access).Systems(t.Context())
	check(t, fmt.Sprint(err), strings.Contains(fmt.Sprint(err), "protocol.caBundle"), true)
	access.Insecure = true
	must(new(Pool).Get(access).Systems(t.Context()))
}

func TestAnotherMachineAtTheURIIsNotTaken(t *testing.T) {
	_, access := simulate(t, "any")
	connection := new(Pool).Get(access)
	systems := must(connection.Systems(t.Context()))
	check(t, "URI", must(connection.System(t.Context(), systems[0].URI, systems[1].UUID)).URI, systems[1].URI)
	_, err := connection.System(t.Context(), systems[0].URI, NameUUID("gone"))
	check(t, "error", fmt.Sprint(err), ErrNoSystem.Error())
}

func TestCredentialsGoToNoOtherHost(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the other host was asked") }))
	defer other.Close()
	bmc := httptest.NewServer(http.RedirectHandler(other.URL, http.StatusTemporaryRedirect))
	defer bmc.Close()
	_, err := new(Pool).Get(Access{URL: bmc.URL, Username: "u", Password: "p"}).Systems(t.Context())
	check(t, fmt.Sprint(err), strings.Contains(fmt.Sprint(err), "another host"), true)
}

// The mockup is DMTF's public-rackmount1, from its Redfish-Mockup-Server, and is not part of this repository.
func TestClientReadsDMTFsMockup(t *testing.T) {
	mockup := os.Getenv("REDFISH_MOCKUP")
	if mockup == "" {
		mockup = "../../../../../shared/redfish/public-rackmount1"
	}
	if _, err := os.Stat(mockup); err != nil {
		t.Skip("set REDFISH_MOCKUP to the folder of DMTF's public-rackmount1 mockup")
	}
	var writes []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodGet:
			http.ServeFile(w, r, filepath.Join(mockup, strings.TrimPrefix(r.URL.Path, "/redfish/v1"), "index.json"))
		case strings.HasSuffix(r.URL.Path, "/Sessions"):
			w.WriteHeader(http.StatusMethodNotAllowed)
		default:
			writes = append(writes, fmt.Sprintf("%s %s %s", r.Method, r.URL.Path, must(io.ReadAll(r.Body))))
		}
	}))
	defer server.Close()
	connection, ctx := new(Pool).Get(Access{URL: server.URL, Username: "u", Password: "p"}), t.Context()

	system := must(connection.Systems(ctx))[0]
	check(t, "system", fmt.Sprint(system.UUID, " ", system.PowerState, " ", system.BootsFromNetwork()), "38947555-7742-3448-3784-823347823834 On true")
	check(t, "firmware", must(connection.Manager(ctx, "")).FirmwareVersion, "1.45.455b66-rev4")
	var status metalv1.ServerStatus
	check(t, "inventory", connection.Inventory(ctx, system, &status), nil)
	check(t, "hardware", fmt.Sprintln(status.Manufacturer, status.Model, status.TotalSystemMemory, status.Processors[0].TotalCores,
		len(status.Storages[0].Drives), status.Storages[0].Drives[0].Capacity.Value(), status.NetworkInterfaces[0].MACAddress, status.NetworkInterfaces[0].IPs[0]),
		"Contoso 3500 96Gi 8 2 8000000000000 12:44:6a:3b:04:11 192.168.0.10\n")

	check(t, "errors", []error{connection.BootOnce(ctx, system, Network, ""), connection.Reset(ctx, system, ForceOff)}, make([]error, 2))
	check(t, "writes", writes, []string{
		`PATCH /redfish/v1/Systems/437XR1138R2 {"Boot":{"BootSourceOverrideEnabled":"Once","BootSourceOverrideTarget":"Pxe"}}`,
		`POST /redfish/v1/Systems/437XR1138R2/Actions/ComputerSystem.Reset {"ResetType":"ForceOff"}`,
	})
}
