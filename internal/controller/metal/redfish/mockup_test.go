package redfish

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"strings"
	"testing"
	"testing/fstest"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
)

// mockupReading is what the client makes of a tree of Redfish resources, and what it sends to boot and stop its first system.
type mockupReading struct {
	System, Firmware, Hardware string
	Writes                     []string
}

// readMockup serves a tree in DMTF's layout, where each resource is the index.json of a folder.
func readMockup(t *testing.T, tree fs.FS) mockupReading {
	var reading mockupReading
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodGet:
			http.ServeFileFS(w, r, tree, path.Join(".", strings.TrimPrefix(r.URL.Path, "/redfish/v1"), "index.json"))
		case strings.HasSuffix(r.URL.Path, "/Sessions"):
			w.WriteHeader(http.StatusMethodNotAllowed)
		default:
			reading.Writes = append(reading.Writes, fmt.Sprintf("%s %s %s", r.Method, r.URL.Path, must(io.ReadAll(r.Body))))
		}
	}))
	defer server.Close()
	ctx := t.Context()
	connection := new(Pool).Get(Access{URL: server.URL, Username: "u", Password: "p"})

	system := must(connection.Systems(ctx))[0]
	reading.System = fmt.Sprint(system.UUID, " ", system.PowerState, " ", system.BootsFromNetwork())
	reading.Firmware = must(connection.Manager(ctx, "")).FirmwareVersion

	var found metalv1.ServerStatus
	check(t, "inventory", connection.Inventory(ctx, system, &found), nil)
	drives := found.Storages[0].Drives
	port := found.NetworkInterfaces[0]
	reading.Hardware = fmt.Sprintln(found.Manufacturer, found.Model, found.TotalSystemMemory, found.Processors[0].TotalCores,
		len(drives), drives[0].Capacity.Value(), port.MACAddress, port.IPs[0])

	check(t, "boot", connection.BootOnce(ctx, system, Network, ""), nil)
	check(t, "reset", connection.Reset(ctx, system, ForceOff), nil)
	return reading
}

// The mockup is DMTF's public-rackmount1, from its Redfish-Mockup-Server, and is not part of this repository.
func TestClientReadsDMTFsMockup(t *testing.T) {
	mockup := cmp.Or(os.Getenv("REDFISH_MOCKUP"), "../../../../../shared/redfish/public-rackmount1")
	if _, err := os.Stat(mockup); err != nil {
		t.Skip("set REDFISH_MOCKUP to the folder of DMTF's public-rackmount1 mockup")
	}
	check(t, "reading", readMockup(t, os.DirFS(mockup)), mockupReading{
		System:   "38947555-7742-3448-3784-823347823834 On true",
		Firmware: "1.45.455b66-rev4",
		Hardware: "Contoso 3500 96Gi 8 2 8000000000000 12:44:6a:3b:04:11 192.168.0.10\n",
		Writes: []string{
			`PATCH /redfish/v1/Systems/437XR1138R2 {"Boot":{"BootSourceOverrideEnabled":"Once","BootSourceOverrideTarget":"Pxe"}}`,
			`POST /redfish/v1/Systems/437XR1138R2/Actions/ComputerSystem.Reset {"ResetType":"ForceOff"}`,
		},
	})
}

// This tree has what DMTF's has and the simulator lacks: SimpleStorage, absent parts, IP addresses, and no ETags.
func TestClientReadsASmallMockup(t *testing.T) {
	link := func(uri string) string { return fmt.Sprintf(`{"@odata.id": "/redfish/v1/%s"}`, uri) }
	tree := fstest.MapFS{}
	add := func(uri, fields string) {
		content := fmt.Sprintf(`{"@odata.id": %q, "Id": %q, %s}`, path.Join("/redfish/v1", uri), path.Base(uri), fields)
		tree[path.Join(uri, "index.json")] = &fstest.MapFile{Data: []byte(content)}
	}
	addCollection := func(uri string, members ...string) {
		var links []string
		for i, fields := range members {
			member := fmt.Sprintf("%s/%d", uri, i)
			add(member, fields)
			links = append(links, link(member))
		}
		add(uri, fmt.Sprintf(`"Members@odata.count": %d, "Members": [%s]`, len(links), strings.Join(links, ", ")))
	}
	add(".", `"Managers": `+link("Managers")+`, "Links": {"Sessions": `+link("SessionService/Sessions")+`}`)
	addCollection("Managers",
		`"FirmwareVersion": "enclosure"`,
		`"FirmwareVersion": "2.7", "GraphicalConsole": {"ServiceEnabled": true}`)
	addCollection("Systems", `
		"UUID": "0A0B0C0D-0102-0304-0506-0708090A0B0C", "PowerState": "On", "Manufacturer": "Example", "Model": "R1",
		"MemorySummary": {"TotalSystemMemoryGiB": 48},
		"Boot": {"BootSourceOverrideEnabled": "Once", "BootSourceOverrideTarget": "Pxe", "BootSourceOverrideMode": "UEFI"},
		"Actions": {"#ComputerSystem.Reset": {"target": "/redfish/v1/Power/0"}},
		"Processors": `+link("Processors")+`, "SimpleStorage": `+link("Disks")+`, "EthernetInterfaces": `+link("Ports"))
	addCollection("Processors", `"Status": {"State": "Absent"}`, `"TotalCores": 12`)
	addCollection("Disks", `"Devices": [{"Status": {"State": "Absent"}}, {"CapacityBytes": 4000}, {"CapacityBytes": 2000}]`)
	addCollection("Ports", `"PermanentMACAddress": "02:00:00:00:00:0A", "IPv4Addresses": [{"Address": "0.0.0.0"}, {"Address": "192.0.2.7"}]`)

	check(t, "reading", readMockup(t, tree), mockupReading{
		System:   "0a0b0c0d-0102-0304-0506-0708090a0b0c On true",
		Firmware: "2.7",
		Hardware: "Example R1 48Gi 12 2 4000 02:00:00:00:00:0a 192.0.2.7\n",
		Writes: []string{
			`PATCH /redfish/v1/Systems/0 {"Boot":{"BootSourceOverrideEnabled":"Once","BootSourceOverrideTarget":"Pxe"}}`,
			`POST /redfish/v1/Power/0 {"ResetType":"ForceOff"}`,
		},
	})
}
