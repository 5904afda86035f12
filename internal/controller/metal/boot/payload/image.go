package payload

import (
	"io"
	"regexp"
	"slices"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/boot/layers"
	"berth.dev/berth/internal/controller/metal/boot/uki"
	"berth.dev/berth/internal/runtime/reconcile"
)

// maxArguments leaves room for berth's own in the 2,048 bytes that Linux reads.
const maxArguments = 1200

// scriptSyntax is what iPXE would run or expand in place of passing it on. It has no way to quote.
var scriptSyntax = regexp.MustCompile(`[^ -~]|\$\{|(^| )(\|\||&&|;)( |$)|(^| )#`)

// requirements say in words what NeededLayers looks for.
var requirements = map[metalv1.BootMethod]string{
	metalv1.BootPXE:          "a kernel and an initramfs, or a uki",
	metalv1.BootUEFIHTTP:     "a uki",
	metalv1.BootVirtualMedia: "a uki, or an iso if the claim has no Ignition and no user data",
}

// NeededLayers lists what the claim's method boots of the image. The layer that starts is the first.
func NeededLayers(claim *metalv1.ServerClaim, resolved *metalv1.ResolvedImage) ([]metalv1.LayerType, error) {
	has := func(layerType metalv1.LayerType) bool { return resolved.Layer(layerType) != nil }
	method := claim.BootMethod()
	var needed []metalv1.LayerType
	switch {
	case method == metalv1.BootPXE && has(metalv1.LayerKernel) && has(metalv1.LayerInitramfs):
		needed = []metalv1.LayerType{metalv1.LayerKernel, metalv1.LayerInitramfs}
	case method == metalv1.BootVirtualMedia && has(metalv1.LayerISO) && !HasSecrets(claim):
		return []metalv1.LayerType{metalv1.LayerISO}, nil
	case has(metalv1.LayerUKI):
		needed = []metalv1.LayerType{metalv1.LayerUKI}
	default:
		var offered []metalv1.LayerType
		for _, layer := range resolved.Layers {
			offered = append(offered, layer.Type)
		}
		return nil, reconcile.Stalled("MissingLayer", "the method %s needs %s, and %s has %v: name another image, or change spec.boot.method",
			method, requirements[method], resolved.Name, offered)
	}
	if has(metalv1.LayerSquashfs) {
		needed = append(needed, metalv1.LayerSquashfs)
	}
	return needed, nil
}

// NeedsLayer reports whether NeededLayers has the layer.
func NeedsLayer(claim *metalv1.ServerClaim, resolved *metalv1.ResolvedImage, layerType metalv1.LayerType) bool {
	needed, err := NeededLayers(claim, resolved)
	return err == nil && slices.Contains(needed, layerType)
}

// UKIContent returns the image's open UKI as it is.
func UKIContent(file *layers.File, resolved *metalv1.ResolvedImage) uki.Content {
	return io.NewSectionReader(file, 0, resolved.Layer(metalv1.LayerUKI).Size)
}

// ParseUKI reads the image's open UKI, and checks that the machine can boot it.
func ParseUKI(file *layers.File, resolved *metalv1.ResolvedImage) (*uki.Image, error) {
	program, err := uki.Parse(UKIContent(file, resolved))
	if err != nil {
		return nil, reconcile.Stalled("NotBootable", "the uki of %s cannot boot: %v", resolved.Name, err)
	}
	if program.Architecture != resolved.Architecture {
		return nil, reconcile.Stalled("WrongArchitecture", "the server needs %s, and the uki of %s is for another processor",
			resolved.Architecture, resolved.Name)
	}
	if err := checkArguments(program.CommandLine); err != nil {
		return nil, err
	}
	return program, nil
}

func checkArguments(arguments string) error {
	if found := scriptSyntax.FindString(arguments); found != "" {
		return reconcile.Stalled("BadCommandLine", "the image's kernel command line has %q, which iPXE cannot pass on: build it without", found)
	}
	if len(arguments) > maxArguments {
		return reconcile.Stalled("BadCommandLine", "the image's kernel command line is longer than %d bytes: shorten it", maxArguments)
	}
	return nil
}
