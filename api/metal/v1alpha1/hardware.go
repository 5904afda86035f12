package v1alpha1

import "k8s.io/apimachinery/pkg/api/resource"

// Processor is one installed processor.
type Processor struct {
	// The BMC's identifier for it.
	ID string `json:"id"`
	// Its kind, such as CPU or GPU.
	Type string `json:"type,omitempty"`
	// Its architecture, such as x86.
	Architecture string `json:"architecture,omitempty"`
	// Its instruction set, such as x86-64.
	InstructionSet string `json:"instructionSet,omitempty"`
	// Who made it.
	Manufacturer string `json:"manufacturer,omitempty"`
	// The maker's model name.
	Model string `json:"model,omitempty"`
	// Its highest clock rate.
	MaxSpeedMHz int32 `json:"maxSpeedMHz,omitempty"`
	// How many cores it has.
	TotalCores int32 `json:"totalCores,omitempty"`
	// How many hardware threads it has.
	TotalThreads int32 `json:"totalThreads,omitempty"`
}

// Storage is a storage controller.
type Storage struct {
	// The BMC's name for it.
	Name string `json:"name,omitempty"`
	// Its Redfish state, such as Enabled.
	State string `json:"state,omitempty"`
	// The drives attached to it.
	Drives []Drive `json:"drives,omitempty"`
	// The volumes that it presents.
	Volumes []Volume `json:"volumes,omitempty"`
}

// Drive is a physical disk.
type Drive struct {
	// The BMC's name for it.
	Name string `json:"name,omitempty"`
	// Its medium, such as SSD.
	MediaType string `json:"mediaType,omitempty"`
	// Its form factor.
	Type string `json:"type,omitempty"`
	// Its size.
	Capacity *resource.Quantity `json:"capacity,omitempty"`
	// Who made it.
	Vendor string `json:"vendor,omitempty"`
	// The maker's model name.
	Model string `json:"model,omitempty"`
	// Its Redfish state, such as Enabled.
	State string `json:"state,omitempty"`
}

// Volume is a logical disk.
type Volume struct {
	// The BMC's name for it.
	Name string `json:"name,omitempty"`
	// Its size.
	Capacity *resource.Quantity `json:"capacity,omitempty"`
	// Its Redfish state, such as Enabled.
	State string `json:"state,omitempty"`
	// Its RAID level.
	RAIDType string `json:"raidType,omitempty"`
	// What it is meant for, such as Data.
	VolumeUsage string `json:"volumeUsage,omitempty"`
}

// NetworkInterface is a network port.
type NetworkInterface struct {
	// The port's name.
	Name string `json:"name"`
	// Its hardware address.
	MACAddress string `json:"macAddress"`
	// One of its addresses; ips has them all.
	IP string `json:"ip,omitempty"`
	// Its addresses.
	IPs []string `json:"ips,omitempty"`
	// Whether the link is up.
	CarrierStatus string `json:"carrierStatus,omitempty"`
	// The devices that announced themselves on the link through LLDP.
	Neighbors []Neighbor `json:"neighbors,omitempty"`
}

// Neighbor is a device at the other end of a link.
type Neighbor struct {
	// Its hardware address.
	MACAddress string `json:"macAddress,omitempty"`
	// The identifier of its port.
	PortID string `json:"portID,omitempty"`
	// The description of its port.
	PortDescription string `json:"portDescription,omitempty"`
	// Its name.
	SystemName string `json:"systemName,omitempty"`
	// How it describes itself.
	SystemDescription string `json:"systemDescription,omitempty"`
}
