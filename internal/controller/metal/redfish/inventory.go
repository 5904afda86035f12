package redfish

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/stmcginnis/gofish"
	schemas "github.com/stmcginnis/gofish/redfish"
	"k8s.io/apimachinery/pkg/api/resource"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
)

// Inventory fills in the machine's hardware. A part that the BMC will not show, as
// many will not while the host is off, keeps what was known of it.
func (c *Connection) Inventory(ctx context.Context, system *System, status *metalv1.ServerStatus) error {
	return c.call(ctx, func(client *gofish.APIClient) error {
		s, err := schemas.GetComputerSystem(client, system.URI)
		if err != nil {
			return err
		}
		status.Manufacturer, status.Model, status.SKU = s.Manufacturer, s.Model, s.SKU
		status.SerialNumber, status.BIOSVersion = s.SerialNumber, s.BIOSVersion
		status.TotalSystemMemory = size(int64(s.MemorySummary.TotalSystemMemoryGiB * (1 << 30)))
		return cmp.Or(
			keepIfHidden(&status.Processors, processors, s),
			keepIfHidden(&status.Storages, storages, s),
			keepIfHidden(&status.NetworkInterfaces, interfaces, s),
		)
	})
}

func keepIfHidden[T any](known *[]T, read func(*schemas.ComputerSystem) ([]T, error), s *schemas.ComputerSystem) error {
	found, err := read(s)
	if err == nil && len(found) > 0 {
		*known = found
	}
	if StatusOf(err) == http.StatusUnauthorized {
		return err
	}
	return nil
}

func size(bytes int64) *resource.Quantity {
	if bytes <= 0 {
		return nil
	}
	return resource.NewQuantity(bytes, resource.BinarySI)
}

// sorted orders what gofish fetched concurrently, so that an unchanged machine gives an unchanged status.
func sorted[T any](items []T, key func(T) string) []T {
	slices.SortFunc(items, func(a, b T) int { return strings.Compare(key(a), key(b)) })
	return items
}

func processors(s *schemas.ComputerSystem) (all []metalv1.Processor, err error) {
	found, err := s.Processors()
	for _, p := range found {
		if p.Status.State != "Absent" {
			all = append(all, metalv1.Processor{
				ID: p.ID, Type: string(p.ProcessorType), Architecture: string(p.ProcessorArchitecture), InstructionSet: string(p.InstructionSet),
				Manufacturer: p.Manufacturer, Model: p.Model, MaxSpeedMHz: int32(p.MaxSpeedMHz), TotalCores: int32(p.TotalCores), TotalThreads: int32(p.TotalThreads),
			})
		}
	}
	return sorted(all, func(p metalv1.Processor) string { return p.ID }), err
}

func storages(s *schemas.ComputerSystem) (all []metalv1.Storage, err error) {
	found, err := s.Storage()
	if len(found) == 0 {
		return simpleStorages(s)
	}
	for _, controller := range sorted(found, func(c *schemas.Storage) string { return c.ODataID }) {
		storage := metalv1.Storage{Name: controller.Name, State: string(controller.Status.State)}
		drives, drivesErr := controller.Drives()
		for _, d := range sorted(drives, func(d *schemas.Drive) string { return d.ODataID }) {
			storage.Drives = append(storage.Drives, metalv1.Drive{
				Name: d.Name, MediaType: string(d.MediaType), Type: string(d.DriveFormFactor), Capacity: size(d.CapacityBytes),
				Vendor: d.Manufacturer, Model: d.Model, State: string(d.Status.State),
			})
		}
		volumes, volumesErr := controller.Volumes()
		for _, v := range sorted(volumes, func(v *schemas.Volume) string { return v.ODataID }) {
			storage.Volumes = append(storage.Volumes, metalv1.Volume{
				Name: v.Name, Capacity: size(int64(v.CapacityBytes)), State: string(v.Status.State), RAIDType: string(v.RAIDType), VolumeUsage: v.VolumeUsage,
			})
		}
		all, err = append(all, storage), errors.Join(err, drivesErr, volumesErr)
	}
	return all, err
}

func simpleStorages(s *schemas.ComputerSystem) (all []metalv1.Storage, err error) {
	found, err := s.SimpleStorages()
	for _, controller := range sorted(found, func(c *schemas.SimpleStorage) string { return c.ODataID }) {
		storage := metalv1.Storage{Name: controller.Name, State: string(controller.Status.State)}
		for _, d := range controller.Devices {
			if d.Status.State != "Absent" {
				storage.Drives = append(storage.Drives, metalv1.Drive{
					Name: d.Name, Capacity: size(d.CapacityBytes), Vendor: d.Manufacturer, Model: d.Model, State: string(d.Status.State),
				})
			}
		}
		all = append(all, storage)
	}
	return all, err
}

func interfaces(s *schemas.ComputerSystem) (all []metalv1.NetworkInterface, err error) {
	found, err := s.EthernetInterfaces()
	for _, e := range found {
		port := metalv1.NetworkInterface{
			Name: e.ID, MACAddress: strings.ToLower(cmp.Or(e.MACAddress, e.PermanentMACAddress)),
			CarrierStatus: map[schemas.LinkStatus]string{"LinkUp": "up", "LinkDown": "down", "NoLink": "down"}[e.LinkStatus],
		}
		for _, address := range e.IPv4Addresses {
			port.IPs = append(port.IPs, address.Address)
		}
		for _, address := range e.IPv6Addresses {
			port.IPs = append(port.IPs, address.Address)
		}
		port.IPs = slices.DeleteFunc(port.IPs, func(ip string) bool { return ip == "" || ip == "0.0.0.0" || ip == "::" })
		all = append(all, port)
	}
	return sorted(all, func(n metalv1.NetworkInterface) string { return n.Name }), err
}

// Manager is the BMC itself.
type Manager = schemas.Manager

// ErrNoManager means that the BMC answers, and has no such manager.
var ErrNoManager = errors.New("the BMC has no manager with that bmcUUID")

// Manager returns the one with the UUID or, with none given, the first that has a graphical console.
func (c *Connection) Manager(ctx context.Context, id string) (*Manager, error) {
	var managers []*Manager
	err := c.call(ctx, func(client *gofish.APIClient) (err error) {
		managers, err = client.Service.Managers()
		return err
	})
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(sorted(managers, func(m *Manager) string { return m.ODataID }), func(m *Manager) bool {
		return id == "" && m.GraphicalConsole.ServiceEnabled || id != "" && strings.EqualFold(m.UUID, id)
	})
	if len(managers) == 0 || i < 0 && id != "" {
		return nil, ErrNoManager
	}
	return managers[max(i, 0)], nil
}

// RestartManager restarts the BMC, which leaves its machines running.
func (c *Connection) RestartManager(ctx context.Context, manager *Manager) error {
	return c.change(ctx, func(client *gofish.APIClient) (*http.Response, error) {
		return client.Post(strings.TrimSuffix(manager.ODataID, "/")+"/Actions/Manager.Reset", resetRequest{GracefulRestart})
	})
}
