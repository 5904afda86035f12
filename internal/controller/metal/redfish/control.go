package redfish

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/stmcginnis/gofish"
)

// Reset is a Redfish ResetType.
type Reset string

// The resets that berth asks for.
const (
	On               Reset = "On"
	ForceOn          Reset = "ForceOn"
	GracefulShutdown Reset = "GracefulShutdown"
	ForceOff         Reset = "ForceOff"
	GracefulRestart  Reset = "GracefulRestart"
	ForceRestart     Reset = "ForceRestart"
	PowerCycle       Reset = "PowerCycle"
	pushPowerButton  Reset = "PushPowerButton"
)

type action struct {
	Target  string  `json:"target"`
	Allowed []Reset `json:"ResetType@Redfish.AllowableValues"`
}

type resetRequest struct{ ResetType Reset }

// Reset changes the machine's power, with an equal reset if the BMC lacks that one.
func (c *Connection) Reset(ctx context.Context, system *System, reset Reset) error {
	equals := map[Reset]Reset{On: ForceOn, ForceOn: On}
	// Lenovo lists the button, and refuses it.
	if system.Manufacturer != "Lenovo" && system.PowerState == "On" {
		equals[GracefulShutdown] = pushPowerButton
	}
	if allowed := system.Actions.Reset.Allowed; !slices.Contains(allowed, reset) && slices.Contains(allowed, equals[reset]) {
		reset = equals[reset]
	}
	target := cmp.Or(system.Actions.Reset.Target, system.URI+"/Actions/ComputerSystem.Reset")
	return c.change(ctx, func(client *gofish.APIClient) (*http.Response, error) {
		return client.Post(target, resetRequest{reset})
	})
}

// Target is a Redfish BootSourceOverrideTarget.
type Target string

// The targets that berth asks for.
const (
	Network  Target = "Pxe"
	UEFIHTTP Target = "UefiHttp"
	Disc     Target = "Cd"
	Disk     Target = "Hdd"
	usbDisc  Target = "UsbCd"
)

// BootsFromNetwork reports whether the next boot, and only that, is by PXE.
func (s *System) BootsFromNetwork() bool {
	return s.Boot.Enabled == "Once" && s.Boot.Target == string(Network)
}

type systemChange struct {
	Boot                    *Boot  `json:",omitempty"`
	IndicatorLED            string `json:",omitempty"`
	LocationIndicatorActive *bool  `json:",omitempty"`
}

// TakesBootURI reports whether the firmware can be told what to fetch for UEFI HTTP boot. Otherwise DHCP tells it.
func (s *System) TakesBootURI() bool { return s.Boot.URI != nil }

// BootOnce sets where the next boot is from, in UEFI mode. The address is for UEFIHTTP, and may be empty.
func (c *Connection) BootOnce(ctx context.Context, system *System, target Target, address string) error {
	if target == Disc && system.hasUSBDisc() {
		target = usbDisc
	}
	boot := &Boot{Enabled: "Once", Target: string(target)}
	if address != "" {
		boot.URI, _ = json.Marshal(address)
	}
	// HPE refuses a mode that is set already, and on Dell it starts a job that upsets the boot.
	// Supermicro forgets a mode that is left out, but its X10 boards have none and refuse it.
	if mode := system.Boot.Mode; mode != "" && (mode != "UEFI" || system.Manufacturer == "Supermicro") {
		boot.Mode = "UEFI"
	}
	return c.patch(ctx, system, systemChange{Boot: boot})
}

// hasUSBDisc reports whether the virtual drive is the target UsbCd. On Supermicro's machines, Cd is a real drive.
func (s *System) hasUSBDisc() bool {
	offers := func(target Target) bool { return slices.Contains(s.Boot.Targets, string(target)) }
	return offers(usbDisc) && (s.Manufacturer == "Supermicro" || !offers(Disc))
}

// Configure sets the locator light and the boot order, where they are given and differ.
func (c *Connection) Configure(ctx context.Context, system *System, led string, bootOrder []string) error {
	var change systemChange
	if active := system.LocationIndicatorActive; led != "" && active != nil && *active != (led != "Off") {
		change.LocationIndicatorActive = new(led != "Off")
	} else if active == nil && led != system.IndicatorLED {
		change.IndicatorLED = led
	}
	// A BMC keeps the devices that were not named, after those that were.
	if known := system.Boot.Order; !slices.Equal(bootOrder, known[:min(len(bootOrder), len(known))]) {
		change.Boot = &Boot{Order: bootOrder}
	}
	if change == (systemChange{}) {
		return nil
	}
	err := c.patch(ctx, system, change)
	if err == nil && led != "" {
		system.IndicatorLED = led
	}
	return err
}

// patch tries the ETag as it was given, then unquoted, then not at all: there are BMCs that need each.
func (c *Connection) patch(ctx context.Context, system *System, change systemChange) error {
	return c.change(ctx, func(client *gofish.APIClient) (response *http.Response, err error) {
		// Any earlier change has made the caller's ETag stale.
		current, err := readSystem(client, system.URI)
		if err != nil {
			return nil, err
		}
		for _, tag := range slices.Compact([]string{current.ETag, strings.Trim(current.ETag, `"`), ""}) {
			headers := map[string]string{}
			if tag != "" {
				headers["If-Match"] = tag
			}
			response, err = client.PatchWithHeaders(system.URI, change, headers)
			if StatusOf(err) != http.StatusPreconditionFailed {
				break
			}
		}
		return response, err
	})
}
