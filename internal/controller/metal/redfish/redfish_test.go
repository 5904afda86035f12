package redfish

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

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
		{"Dell Inc.", nil, "UEFI"},
		{"HPE", []simulator.Quirk{simulator.GzipETag}, "UEFI"},
		{"Lenovo", []simulator.Quirk{simulator.Tasks}, "UEFI"},
		{"Supermicro", []simulator.Quirk{simulator.UnquotedETag}, "UEFI"},
		{"Supermicro", []simulator.Quirk{simulator.NoBootMode, simulator.NoIfMatch}, "Legacy"},
		{"other", []simulator.Quirk{simulator.NoSessions, simulator.Tasks, simulator.Reversed, simulator.GPUBaseboard}, "UEFI"},
	} {
		t.Run(fmt.Sprint(c.vendor, c.quirks), func(t *testing.T) {
			t.Parallel()
			bmc, access := simulate(t, c.vendor, c.quirks...)
			connection := new(Pool).Get(access)
			ctx := t.Context()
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
	pool := new(Pool)
	ctx := t.Context()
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

func TestACertificateFromOutsideTheBundleIsRefused(t *testing.T) {
	_, access := simulate(t, "any")
	other := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the server was asked") }))
	defer other.Close()
	access.URL = other.URL
	_, err := new(Pool).Get(access).Systems(t.Context())
	check(t, fmt.Sprint(err), strings.Contains(fmt.Sprint(err), "certificate"), true)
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
