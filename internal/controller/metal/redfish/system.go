package redfish

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/stmcginnis/gofish"
)

// System is what a BMC says of one machine now. gofish's own type hides whether a
// property is absent, and how the ETag came, and the vendors' differences depend on both.
type System struct {
	URI string `json:"-"`
	// UUID is in lower case. Where the firmware has none it is made from the serial number, or else empty.
	UUID                       string
	Manufacturer, SerialNumber string
	PowerState                 string
	LastResetTime              string
	IndicatorLED               string
	LocationIndicatorActive    *bool
	Boot                       Boot
	Storage, VirtualMedia      link
	Links                      struct{ ManagedBy []link }
	Actions                    struct {
		Reset action `json:"#ComputerSystem.Reset"`
	}
	ETag string `json:"@odata.etag"`
}

// LastReset is when the host last started. A BMC that does not know leaves that out, or gives zeros or 1970.
func (s *System) LastReset() (at time.Time, known bool) {
	at, err := time.Parse(time.RFC3339, s.LastResetTime)
	return at, err == nil && at.Year() > 2000
}

// Boot is a system's boot settings, or a change to them.
type Boot struct {
	Enabled string   `json:"BootSourceOverrideEnabled,omitempty"`
	Target  string   `json:"BootSourceOverrideTarget,omitempty"`
	Mode    string   `json:"BootSourceOverrideMode,omitempty"`
	Order   []string `json:"BootOrder,omitempty"`
	// URI is nil if the BMC has no such setting, and may be a JSON null if it has.
	URI json.RawMessage `json:"HttpBootUri,omitempty"`
	// Targets is only read. Some BMCs report it, and a null Target, until an override is set.
	Targets []string `json:"BootSourceOverrideTarget@Redfish.AllowableValues,omitempty"`
}

type link struct {
	URI string `json:"@odata.id"`
}

// placeholderUUIDs are what firmware reports when nobody has set one. Many machines share them.
var placeholderUUIDs = []string{"", uuid.Nil.String(), uuid.Max.String(), "03000200-0400-0500-0006-000700080009"}

// ErrNoSystem means that the BMC answers, and has no such machine.
var ErrNoSystem = errors.New("the BMC has no system with that UUID")

func get[T any](client *gofish.APIClient, uri string) (value T, header http.Header, err error) {
	response, err := client.Get(uri)
	if err != nil {
		return value, nil, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&value)
	return value, response.Header, err
}

func readSystem(client *gofish.APIClient, uri string) (*System, error) {
	system, header, err := get[System](client, uri)
	if err != nil {
		return nil, err
	}
	system.URI = uri
	system.UUID = strings.ToLower(system.UUID)
	// A web server in front of the BMC adds the suffix when it compresses, and the BMC does not know it.
	system.ETag = cmp.Or(system.ETag, strings.Replace(header.Get("ETag"), "-gzip", "", 1))
	if slices.Contains(placeholderUUIDs, system.UUID) {
		system.UUID = ""
		if !isPlaceholderSerial(system.SerialNumber) {
			system.UUID = NameUUID(system.Manufacturer + "/" + system.SerialNumber)
		}
	}
	if active := system.LocationIndicatorActive; system.IndicatorLED == "" && active != nil {
		system.IndicatorLED = "Off"
		if *active {
			system.IndicatorLED = "Lit"
		}
	}
	return &system, nil
}

// isPlaceholderSerial matches what firmware reports when nobody has set a number: words, zeros, or the digits in order.
func isPlaceholderSerial(serial string) bool {
	const digits = "123456789"
	return !strings.ContainsAny(serial, digits) || strings.Contains(serial, digits)
}

// NameUUID makes the same UUID from the same name.
func NameUUID(name string) string { return uuid.NewSHA1(uuid.NameSpaceURL, []byte(name)).String() }

// members returns the URIs in a collection, from all its pages. An empty URI has none.
func members(client *gofish.APIClient, uri string) ([]string, error) {
	type collection struct {
		Members []link
		Next    string `json:"Members@odata.nextLink"`
	}
	const maxPages = 1000
	var uris []string
	for pages := 0; uri != "" && pages < maxPages; pages++ {
		page, _, err := get[collection](client, uri)
		if err != nil {
			return nil, err
		}
		for _, member := range page.Members {
			uris = append(uris, member.URI)
		}
		uri = page.Next
	}
	return uris, nil
}

func listSystems(client *gofish.APIClient) ([]*System, error) {
	uris, err := members(client, "/redfish/v1/Systems")
	if err != nil {
		return nil, err
	}
	var systems []*System
	for _, uri := range uris {
		system, err := readSystem(client, uri)
		if err != nil {
			return nil, err
		}
		systems = append(systems, system)
	}
	slices.SortFunc(systems, func(a, b *System) int { return cmp.Or(len(a.URI)-len(b.URI), strings.Compare(a.URI, b.URI)) })
	// A GPU baseboard is listed as a system, but cannot boot.
	return slices.DeleteFunc(systems, func(s *System) bool { return s.Boot.Target == "" && len(s.Boot.Targets) == 0 }), nil
}

// Systems returns the machines that can boot, by URI, whatever order the BMC lists them in.
func (c *Connection) Systems(ctx context.Context) (systems []*System, err error) {
	err = c.call(ctx, func(client *gofish.APIClient) (err error) {
		systems, err = listSystems(client)
		return err
	})
	return systems, err
}

// System finds a machine by its UUID, trying the URI first. It never returns one that has another UUID.
func (c *Connection) System(ctx context.Context, uri, id string) (*System, error) {
	var found *System
	err := c.call(ctx, func(client *gofish.APIClient) (err error) {
		found, err = findSystem(client, uri, id)
		return err
	})
	if err != nil {
		return nil, err
	}
	// This is not returned inside the call, where it would count against the BMC.
	if found == nil {
		return nil, ErrNoSystem
	}
	return found, nil
}

// findSystem returns nil if there is none.
func findSystem(client *gofish.APIClient, uri, id string) (*System, error) {
	if uri != "" {
		system, err := readSystem(client, uri)
		if err != nil && StatusOf(err) != http.StatusNotFound {
			return nil, err
		}
		if err == nil && (system.UUID == "" || strings.EqualFold(system.UUID, id)) {
			return system, nil
		}
	}
	systems, err := listSystems(client)
	if err != nil {
		return nil, err
	}
	for _, system := range systems {
		if system.UUID != "" && strings.EqualFold(system.UUID, id) {
			return system, nil
		}
	}
	return nil, nil
}
