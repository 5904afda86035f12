package simulator

import (
	"cmp"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	root        = "/redfish/v1"
	sessionsURI = root + "/SessionService/Sessions"
	systemsURI  = root + "/Systems"
	managerURI  = root + "/Managers/BMC"
	baseboard   = systemsURI + "/HGX_Baseboard_0"
)

// object is written out by hand, so that the simulator shares no types, and no mistakes, with the client.
type object map[string]any

var enabled = object{"State": "Enabled", "Health": "OK"}

// manufactured is the last boot of a machine that has had none here.
var manufactured = time.Date(2020, time.January, 1, 0, 0, 0, 0, time.UTC)

func link(uri string) object { return object{"@odata.id": uri} }

func resource(uri, kind string, fields object) object {
	fields["@odata.id"] = uri
	fields["@odata.type"] = fmt.Sprintf("#%s.v1_0_0.%[1]s", kind)
	fields["Id"] = path.Base(uri)
	fields["Name"] = kind + " " + path.Base(uri)
	return fields
}

func collection(uri, kind string, members ...string) object {
	links := []object{}
	for _, member := range members {
		links = append(links, link(member))
	}
	return object{
		"@odata.id": uri, "@odata.type": fmt.Sprintf("#%sCollection.%[1]sCollection", kind), "Name": kind + " collection",
		"Members": links, "Members@odata.count": len(links),
	}
}

func resetAction(uri, name string, allowed []string) object {
	return object{"#" + name: object{"target": uri + "/Actions/" + name, "ResetType@Redfish.AllowableValues": allowed}}
}

func (b *BMC) newRoutes() *http.ServeMux {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /", b.get)
	routes.HandleFunc("POST "+sessionsURI, b.logIn)
	routes.HandleFunc("DELETE "+sessionsURI+"/{id}", func(w http.ResponseWriter, r *http.Request) {
		delete(b.sessions, r.PathValue("id"))
		w.WriteHeader(http.StatusNoContent)
	})
	routes.HandleFunc("POST "+managerURI+"/Actions/Manager.Reset", func(w http.ResponseWriter, _ *http.Request) {
		b.state.Restarts++
		clear(b.sessions)
		for _, e := range b.erasures {
			e.state = ""
		}
		w.WriteHeader(http.StatusNoContent)
	})
	routes.HandleFunc("PATCH "+systemsURI+"/{id}", b.onMachine(b.patch))
	routes.HandleFunc("POST "+systemsURI+"/{id}/Actions/ComputerSystem.Reset", b.onMachine(b.reset))
	routes.HandleFunc("POST "+systemsURI+"/{id}/VirtualMedia/CD/Actions/{action}", b.onMachine(b.setMedia))
	routes.HandleFunc("PATCH "+managerURI+"/VirtualMedia/CD", func(w http.ResponseWriter, r *http.Request) {
		b.setMedia(w, r, b.machine("1"))
	})
	routes.HandleFunc("POST "+systemsURI+"/{id}/Storage/1/Drives/1/Actions/Drive.SecureErase", b.onMachine(b.erase))
	routes.HandleFunc("GET "+erasesURI+"/{id}", b.getErasure)
	routes.HandleFunc("GET "+root+"/TaskService/Tasks/{id}", b.getTask)
	routes.HandleFunc("GET "+root+"/JobService/Jobs/{id}", b.getJob)
	return routes
}

func (b *BMC) machine(id string) *Machine {
	if number, err := strconv.Atoi(id); err == nil && number >= 1 && number <= len(b.state.Machines) {
		return &b.state.Machines[number-1]
	}
	return nil
}

func (b *BMC) onMachine(handle func(http.ResponseWriter, *http.Request, *Machine)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if m := b.machine(r.PathValue("id")); m != nil {
			handle(w, r, m)
		} else {
			replyError(w, http.StatusNotFound, "no such system")
		}
	}
}

func (b *BMC) get(w http.ResponseWriter, r *http.Request) {
	uri := r.URL.Path
	tree := b.serviceTree()
	id, _, _ := strings.Cut(strings.TrimPrefix(uri, systemsURI+"/"), "/")
	if m := b.machine(id); m != nil {
		tree = b.systemTree(systemsURI+"/"+id, m)
		if tag := m.etag(); b.has(GzipETag) {
			w.Header().Set("ETag", strings.TrimSuffix(tag, `"`)+`-gzip"`)
		} else {
			w.Header().Set("ETag", tag)
			tree[0]["@odata.etag"] = tag
		}
	}
	if i := slices.IndexFunc(tree, func(o object) bool { return o["@odata.id"] == uri }); i >= 0 {
		reply(w, http.StatusOK, tree[i])
	} else if uri == "/redfish" {
		reply(w, http.StatusOK, object{"v1": root + "/"})
	} else {
		replyError(w, http.StatusNotFound, "no such resource")
	}
}

func (b *BMC) serviceTree() []object {
	var systems, sessions []string
	if b.has(GPUBaseboard) {
		systems = append(systems, baseboard)
	}
	for i := range b.state.Machines {
		systems = append(systems, fmt.Sprintf("%s/%d", systemsURI, i+1))
	}
	if b.has(Reversed) {
		slices.Reverse(systems)
	}
	for id := range b.sessions {
		sessions = append(sessions, sessionsURI+"/"+id)
	}
	tree := []object{
		resource(root, "ServiceRoot", object{
			"RedfishVersion": "1.15.0", "UUID": b.uuidOf("service"), "Systems": link(systemsURI), "Managers": link(root + "/Managers"),
			"SessionService": link(root + "/SessionService"), "Links": object{"Sessions": link(sessionsURI)},
		}),
		resource(root+"/SessionService", "SessionService", object{"Sessions": link(sessionsURI)}),
		collection(sessionsURI, "Session", sessions...),
		collection(systemsURI, "ComputerSystem", systems...),
		resource(baseboard, "ComputerSystem", object{"Manufacturer": "NVIDIA", "UUID": b.uuidOf("baseboard"), "PowerState": "On"}),
		collection(root+"/Managers", "Manager", managerURI),
		resource(managerURI, "Manager", object{
			"ManagerType":      "BMC",
			"UUID":             b.uuidOf("manager"),
			"Manufacturer":     b.options.Vendor,
			"Model":            "Simulated BMC",
			"FirmwareVersion":  "1.0",
			"PowerState":       "On",
			"Status":           enabled,
			"GraphicalConsole": object{"ServiceEnabled": true},
			"Actions":          resetAction(managerURI, "Manager.Reset", []string{"GracefulRestart"}),
		}),
	}
	if b.has(ManagerMedia) {
		tree[len(tree)-1]["VirtualMedia"] = link(managerURI + "/VirtualMedia")
		tree = append(tree, b.mediaTree(managerURI, b.machine("1"))...)
	}
	return tree
}

// systemTree has the system itself first.
func (b *BMC) systemTree(uri string, m *Machine) []object {
	id := b.uuidOf(uri)
	boot := object{
		"BootSourceOverrideEnabled": m.bootEnabled, "BootSourceOverrideTarget": m.BootOverride, "BootOrder": m.BootOrder,
		"BootSourceOverrideTarget@Redfish.AllowableValues": bootTargets,
	}
	if !b.has(NoBootMode) {
		boot["BootSourceOverrideMode"] = m.bootMode
	}
	if !b.has(NoBootURI) {
		boot["HttpBootUri"] = m.BootURI
	}
	system := object{
		"Links":              object{"ManagedBy": []object{link(managerURI)}},
		"SystemType":         "Physical",
		"Manufacturer":       b.options.Vendor,
		"Model":              "Simulated server",
		"SKU":                "SIM-1",
		"BiosVersion":        "1.0",
		"PowerState":         m.Power,
		"IndicatorLED":       m.LED,
		"Status":             enabled,
		"Boot":               boot,
		"MemorySummary":      object{"TotalSystemMemoryGiB": 64},
		"LastResetTime":      cmp.Or(m.booted, manufactured).UTC().Format(time.RFC3339Nano),
		"Processors":         link(uri + "/Processors"),
		"Storage":            link(uri + "/Storage"),
		"EthernetInterfaces": link(uri + "/EthernetInterfaces"),
		"Actions":            resetAction(uri, "ComputerSystem.Reset", resetTypes),
	}
	if !b.has(NoUUID) {
		system["UUID"] = strings.ToUpper(id.String())
		system["SerialNumber"] = fmt.Sprintf("SIM%X", id[:4])
	}
	var media []object
	if !b.has(ManagerMedia) {
		system["VirtualMedia"] = link(uri + "/VirtualMedia")
		media = b.mediaTree(uri, m)
	}
	storage := uri + "/Storage/1"
	drive := object{"MediaType": "SSD", "CapacityBytes": 1 << 40, "Status": enabled}
	if !b.has(NoErase) {
		drive["Actions"] = object{"#Drive.SecureErase": object{"target": storage + "/Drives/1/Actions/Drive.SecureErase"}}
	}
	return append([]object{
		resource(uri, "ComputerSystem", system),
		collection(uri+"/Processors", "Processor", uri+"/Processors/1"),
		resource(uri+"/Processors/1", "Processor", object{
			"ProcessorType":         "CPU",
			"ProcessorArchitecture": "x86",
			"InstructionSet":        "x86-64",
			"TotalCores":            16,
			"TotalThreads":          32,
			"MaxSpeedMHz":           3000,
			"Status":                enabled,
		}),
		collection(uri+"/Storage", "Storage", storage),
		resource(storage, "Storage", object{
			"Status":  enabled,
			"Drives":  []object{link(storage + "/Drives/1")},
			"Volumes": link(storage + "/Volumes"),
		}),
		resource(storage+"/Drives/1", "Drive", drive),
		collection(storage+"/Volumes", "Volume", storage+"/Volumes/1"),
		resource(storage+"/Volumes/1", "Volume", object{"RAIDType": "RAID0", "CapacityBytes": 1 << 40, "Status": enabled}),
		collection(uri+"/EthernetInterfaces", "EthernetInterface", uri+"/EthernetInterfaces/1"),
		resource(uri+"/EthernetInterfaces/1", "EthernetInterface", object{
			"MACAddress": b.macOf(uri), "LinkStatus": "LinkUp", "Status": enabled,
		}),
	}, media...)
}
