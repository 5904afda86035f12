package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Server is one physical machine, which at most one ServerClaim holds at a time.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=srv
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="State",type=string,JSONPath=`.status.state`
// +kubebuilder:printcolumn:name="Power",type=string,JSONPath=`.status.powerState`
// +kubebuilder:printcolumn:name="Claim-Namespace",type=string,JSONPath=`.spec.serverClaimRef.namespace`
// +kubebuilder:printcolumn:name="Claim",type=string,JSONPath=`.spec.serverClaimRef.name`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="UUID",type=string,JSONPath=`.spec.systemUUID`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Server struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ServerSpec   `json:"spec,omitempty"`
	Status ServerStatus `json:"status,omitempty"`
}

// ServerList is a list of Servers.
// +kubebuilder:object:root=true
type ServerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Server `json:"items"`
}

// ServerSpec identifies a machine and says who may have it.
type ServerSpec struct {
	// The UUID that the machine's firmware reports.
	SystemUUID string `json:"systemUUID"`
	// The path of the machine in its BMC's Redfish tree.
	SystemURI string `json:"systemURI,omitempty"`
	// The BMC object that controls the machine.
	BMCRef *corev1.LocalObjectReference `json:"bmcRef,omitempty"`
	// How to reach the machine's BMC, in place of bmcRef.
	BMC *BMCAccess `json:"bmc,omitempty"`
	// The claim that holds the machine. berth sets it; it can be removed but not redirected.
	// +kubebuilder:validation:XValidation:rule="self.name == oldSelf.name && self.__namespace__ == oldSelf.__namespace__ && (!has(oldSelf.uid) || has(self.uid) && self.uid == oldSelf.uid)",message="serverClaimRef is immutable: delete the claim, or remove the whole field, before another claim takes this server"
	ServerClaimRef *ClaimReference `json:"serverClaimRef,omitempty"`
	// The ServerBootConfiguration that the machine boots with.
	BootConfigurationRef *ObjectReference `json:"bootConfigurationRef,omitempty"`
	// What happens when the claim goes: Recycle returns the machine to the pool,
	// and Retain keeps it Released until someone removes serverClaimRef.
	// +kubebuilder:default=Recycle
	ReclaimPolicy ReclaimPolicy `json:"reclaimPolicy,omitempty"`
	// When the BMC erases every drive: before the machine goes to another namespace (BetweenNamespaces, the default),
	// after each claim (BetweenClaims), or Never. Added by berth.
	ErasePolicy ErasePolicy `json:"erasePolicy,omitempty"`
	// Marks that keep away new claims which do not tolerate them.
	Taints []Taint `json:"taints,omitempty"`
	// Keeps away all new claims. A claim that holds the machine stays.
	// +kubebuilder:default=false
	Unclaimable bool `json:"unclaimable,omitempty"`
	// The wanted state of the locator light: Lit, Blinking or Off.
	IndicatorLED string `json:"indicatorLED,omitempty"`
	// The devices to boot from.
	BootOrder []BootDevice `json:"bootOrder,omitempty"`
	// Has no effect: the claim says whether the machine is on.
	Power Power `json:"power,omitempty"`
}

// BMCAccess is the address of a baseboard management controller, with its credentials.
type BMCAccess struct {
	// The BMC's host name or IP address.
	Address string `json:"address"`
	// The BMCSecret that holds the user name and password.
	BMCSecretRef corev1.LocalObjectReference `json:"bmcSecretRef"`
	Protocol     Protocol                    `json:"protocol"`
}

// Protocol says how to talk to a BMC.
type Protocol struct {
	// Redfish. RedfishLocal and RedfishWithRegistryPatch are the same, but default to http.
	Name string `json:"name"`
	// The TCP port.
	Port int32 `json:"port"`
	// Either https, the default, or http, which sends the password unencrypted.
	Scheme string `json:"scheme,omitempty"`
	// The PEM certificates that the BMC's is checked against, in place of the system's. Added by berth.
	CABundle string `json:"caBundle,omitempty"`
	// Accepts any certificate. Added by berth.
	InsecureSkipVerify bool `json:"insecureSkipVerify,omitempty"`
}

// ObjectReference names a namespaced object.
type ObjectReference struct {
	// The object's namespace.
	Namespace string `json:"namespace"`
	// The object's name.
	Name string `json:"name"`
}

// ClaimReference names a ServerClaim.
type ClaimReference struct {
	ObjectReference `json:",inline"`

	// Tells the claim from a later one of the same name. Added by berth.
	UID types.UID `json:"uid,omitempty"`
}

// ReclaimPolicy says what happens to a server when its claim goes.
// +kubebuilder:validation:Enum=Recycle;Retain
type ReclaimPolicy string

// The reclaim policies.
const (
	ReclaimRecycle ReclaimPolicy = "Recycle"
	ReclaimRetain  ReclaimPolicy = "Retain"
)

// Taint keeps claims away from a server.
type Taint struct {
	// What a toleration must name.
	Key string `json:"key"`
	// What a toleration with operator Equal must match.
	Value string `json:"value,omitempty"`
	// NoBind keeps new claims away. Evict has no effect.
	// +kubebuilder:default=NoBind
	Effect TaintEffect `json:"effect,omitempty"`
}

// TaintEffect is what a taint does to claims.
// +kubebuilder:validation:Enum=NoBind;Evict
type TaintEffect string

// The taint effects.
const (
	TaintNoBind TaintEffect = "NoBind"
	TaintEvict  TaintEffect = "Evict"
)

// BootDevice is an entry in the boot order.
type BootDevice struct {
	// A label for the entry.
	Name string `json:"name"`
	// Lower numbers are tried first.
	Priority int32 `json:"priority"`
	// The firmware's name for the device.
	Device string `json:"device"`
}

// Power is a wanted power state.
type Power string

// The power states that can be asked for.
const (
	PowerOn  Power = "On"
	PowerOff Power = "Off"
)

// ServerState is where a server is in its life.
type ServerState string

// The states of a server.
const (
	ServerInitial   ServerState = "Initial"
	ServerAvailable ServerState = "Available"
	ServerReserved  ServerState = "Reserved"
	ServerReleased  ServerState = "Released"
	ServerParked    ServerState = "Parked"
	ServerErasing   ServerState = "Erasing"
	ServerError     ServerState = "Error"
)

// ServerStatus is the machine's state and hardware.
type ServerStatus struct {
	// Initial, Available, Reserved, Released, Parked, Erasing, or Error after a failed erase.
	State ServerState `json:"state,omitempty"`
	// The power state that the BMC last reported.
	PowerState string `json:"powerState,omitempty"`
	// The state of the locator light that the BMC last reported.
	IndicatorLED string `json:"indicatorLED,omitempty"`
	// Who made the machine.
	Manufacturer string `json:"manufacturer,omitempty"`
	// The maker's model name.
	Model string `json:"model,omitempty"`
	// The maker's stock-keeping unit.
	SKU string `json:"sku,omitempty"`
	// The maker's serial number.
	SerialNumber string `json:"serialNumber,omitempty"`
	// The version of the system firmware.
	BIOSVersion string `json:"biosVersion,omitempty"`
	// The installed memory.
	TotalSystemMemory *resource.Quantity `json:"totalSystemMemory,omitempty"`
	// The installed processors.
	Processors []Processor `json:"processors,omitempty"`
	// The storage controllers.
	Storages []Storage `json:"storages,omitempty"`
	// The network ports.
	NetworkInterfaces []NetworkInterface `json:"networkInterfaces,omitempty"`
	// The namespace for which it was last booted, until its drives are erased. Added by berth.
	UsedBy   string          `json:"usedBy,omitempty"`
	Erase    *EraseStatus    `json:"erase,omitempty"`
	Restored *RestoredStatus `json:"restored,omitempty"`
	// Ready, Stalled, Unsupported, PowerUnchecked, PoweringOn, WaitingForPowerOff, MediaInserted, DrivesErased and SettingsApplied,
	// and any that other programs add.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// RestoredStatus is there while the server is held, after the hub was restored from a snapshot.
type RestoredStatus struct {
	// When the snapshot was taken.
	SavedAt metav1.MicroTime `json:"savedAt"`
	// The power state in the snapshot. It is empty for a server that the snapshot does not have.
	PowerState string `json:"powerState,omitempty"`
	// When the host last started, if its BMC tells.
	LastResetTime *metav1.MicroTime `json:"lastResetTime,omitempty"`
}
