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
		status.Manufacturer = s.Manufacturer
		status.Model = s.Model
		status.SKU = s.SKU
		status.SerialNumber = s.SerialNumber
		status.BIOSVersion = s.BIOSVersion
		status.TotalSystemMemory = size(int64(s.MemorySummary.TotalSystemMemoryGiB * (1 << 30)))
		if err := refreshIfShown(&status.Processors, processors, s); err != nil {
			return err
		}
		if err := refreshIfShown(&status.Storages, storages, s); err != nil {
			return err
		}
		return refreshIfShown(&status.NetworkInterfaces, interfaces, s)
	})
}

// refreshIfShown replaces one part of the inventory if the BMC shows it. Only a session that has expired is an error.
func refreshIfShown[T any](known *[]T, read func(*schemas.ComputerSystem) ([]T, error), s *schemas.ComputerSystem) error {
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
				ID:             p.ID,
				Type:           string(p.ProcessorType),
				Architecture:   string(p.ProcessorArchitecture),
				InstructionSet: string(p.InstructionSet),
				Manufacturer:   p.Manufacturer,
				Model:          p.Model,
				MaxSpeedMHz:    int32(p.MaxSpeedMHz),
				TotalCores:     int32(p.TotalCores),
				TotalThreads:   int32(p.TotalThreads),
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
				Name:      d.Name,
				MediaType: string(d.MediaType),
				Type:      string(d.DriveFormFactor),
				Capacity:  size(d.CapacityBytes),
				Vendor:    d.Manufacturer,
				Model:     d.Model,
				State:     string(d.Status.State),
			})
		}
		volumes, volumesErr := controller.Volumes()
		for _, v := range sorted(volumes, func(v *schemas.Volume) string { return v.ODataID }) {
			storage.Volumes = append(storage.Volumes, metalv1.Volume{
				Name:        v.Name,
				Capacity:    size(int64(v.CapacityBytes)),
				State:       string(v.Status.State),
				RAIDType:    string(v.RAIDType),
				VolumeUsage: v.VolumeUsage,
			})
		}
		all = append(all, storage)
		err = errors.Join(err, drivesErr, volumesErr)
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
					Name:     d.Name,
					Capacity: size(d.CapacityBytes),
					Vendor:   d.Manufacturer,
					Model:    d.Model,
					State:    string(d.Status.State),
				})
			}
		}
		all = append(all, storage)
	}
	return all, err
}

var carrierStatuses = map[schemas.LinkStatus]string{"LinkUp": "up", "LinkDown": "down", "NoLink": "down"}

func interfaces(s *schemas.ComputerSystem) (all []metalv1.NetworkInterface, err error) {
	found, err := s.EthernetInterfaces()
	for _, e := range found {
		port := metalv1.NetworkInterface{
			Name:          e.ID,
			MACAddress:    strings.ToLower(cmp.Or(e.MACAddress, e.PermanentMACAddress)),
			CarrierStatus: carrierStatuses[e.LinkStatus],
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
