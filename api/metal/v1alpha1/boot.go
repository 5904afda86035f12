package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// BootSpec says how the image gets to the machine, and how often. Added by berth.
type BootSpec struct {
	// PXE boots from the network, into iPXE. UEFIHTTP has the firmware fetch the image, and VirtualMedia the BMC.
	// +kubebuilder:default=PXE
	Method BootMethod `json:"method,omitempty"`
	// Always boots the image at each power-on. Once boots it one time, as for an installer, and the disk from then on.
	// +kubebuilder:default=Always
	Policy BootPolicy `json:"policy,omitempty"`
}

// BootMethod is where a machine boots from.
// +kubebuilder:validation:Enum=PXE;UEFIHTTP;VirtualMedia
type BootMethod string

// The boot methods.
const (
	BootPXE          BootMethod = "PXE"
	BootUEFIHTTP     BootMethod = "UEFIHTTP"
	BootVirtualMedia BootMethod = "VirtualMedia"
)

// BootPolicy says how often the image is booted.
// +kubebuilder:validation:Enum=Always;Once
type BootPolicy string

// The boot policies.
const (
	BootAlways BootPolicy = "Always"
	BootOnce   BootPolicy = "Once"
)

// BootStage is how far a boot has got.
type BootStage string

// The stages, in their order.
const (
	StagePrepared        BootStage = "Prepared"
	StagePoweredOn       BootStage = "PoweredOn"
	StageScriptFetched   BootStage = "ScriptFetched"
	StageKernelFetched   BootStage = "KernelFetched"
	StageImageFetched    BootStage = "ImageFetched"
	StageUserDataFetched BootStage = "UserDataFetched"
	StageIgnitionFetched BootStage = "IgnitionFetched"
	StageRunning         BootStage = "Running"
)

// BootStatus is the machine's latest boot. Added by berth.
type BootStatus struct {
	// What it boots from: the claim's method, or Disk.
	Source string `json:"source"`
	// How far it has got: Prepared, PoweredOn, ScriptFetched, KernelFetched, ImageFetched, UserDataFetched, IgnitionFetched or Running.
	Stage BootStage `json:"stage"`
	// The stage from which it counts as booted.
	Goal BootStage `json:"goal"`
	// When it began.
	StartedAt metav1.Time `json:"startedAt"`
	// When its token stops working.
	ExpiresAt metav1.Time `json:"expiresAt"`
	// The image, if berth serves it.
	Image *ResolvedImage `json:"image,omitempty"`
	// The SHA-256 of its token. The token itself is stored nowhere.
	TokenHash string `json:"tokenHash,omitempty"`
	// The address that took the iPXE script.
	Address string `json:"address,omitempty"`
	// The latest request that got nothing.
	Refused *BootRefusal `json:"refused,omitempty"`
	// The BMC's one-time override: Set for this boot, then seen Used, then Renewed. If it then goes, the machine has restarted.
	Override OverrideState `json:"override,omitempty"`
	// Whether the one boot of the policy Once has been had.
	Installed bool `json:"installed,omitempty"`
}

// OverrideState is what has been seen of the BMC's boot override.
type OverrideState string

// The states of an override.
const (
	OverrideSet     OverrideState = "Set"
	OverrideUsed    OverrideState = "Used"
	OverrideRenewed OverrideState = "Renewed"
)

// BootRefusal is a request for a script or a file that got nothing.
type BootRefusal struct {
	// When it came.
	Time metav1.Time `json:"time"`
	// Why.
	Message string `json:"message"`
}

// ResolvedImage is what an image's name stood for. Added by berth.
type ResolvedImage struct {
	// The name, as the claim gave it.
	Name string `json:"name"`
	// The processor that it was chosen for: amd64 or arm64.
	Architecture string `json:"architecture"`
	// The digest of its manifest.
	Digest string `json:"digest"`
	// The kernel arguments that it comes with.
	CommandLine string `json:"commandLine,omitempty"`
	// The layers that a machine can boot.
	Layers []ImageLayer `json:"layers"`
}

// LayerType says what a layer holds.
type LayerType string

// The layer types.
const (
	LayerKernel    LayerType = "kernel"
	LayerInitramfs LayerType = "initramfs"
	LayerSquashfs  LayerType = "squashfs"
	LayerUKI       LayerType = "uki"
	LayerISO       LayerType = "iso"
)

// ImageLayer is one file of an image.
type ImageLayer struct {
	// kernel, initramfs, squashfs, uki or iso.
	Type LayerType `json:"type"`
	// Its digest.
	Digest string `json:"digest"`
	// Its size in bytes.
	Size int64 `json:"size"`
}

// Layer returns nil if the image has none of that type.
func (i *ResolvedImage) Layer(layerType LayerType) *ImageLayer {
	for n := range i.Layers {
		if i.Layers[n].Type == layerType {
			return &i.Layers[n]
		}
	}
	return nil
}

// BootMethod returns the claim's method, or the default.
func (c *ServerClaim) BootMethod() BootMethod {
	if c.Spec.Boot == nil || c.Spec.Boot.Method == "" {
		return BootPXE
	}
	return c.Spec.Boot.Method
}

// BootsOnce reports whether the claim has the policy Once.
func (c *ServerClaim) BootsOnce() bool { return c.Spec.Boot != nil && c.Spec.Boot.Policy == BootOnce }

// BootsFromDisk reports whether the claim has had its one boot of the image. That is noted in two
// places, because an installer that ran again would wipe the disk: backups drop a status, and kubectl replace annotations.
func (c *ServerClaim) BootsFromDisk() bool {
	return c.BootsOnce() && (c.Annotations[InstalledAnnotation] != "" || c.Status.Boot != nil && c.Status.Boot.Installed)
}
