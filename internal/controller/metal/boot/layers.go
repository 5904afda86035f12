package boot

import (
	"io"
	"net/http"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/boot/layers"
	"berth.dev/berth/internal/controller/metal/boot/payload"
	"berth.dev/berth/internal/controller/metal/boot/uki"
)

// Firmware and BMCs go by the ends of these names.
const (
	ukiFile  = "uki.efi"
	discFile = "disc.iso"
)

// layerOf returns the layer that a file is made of. It is empty for any other name.
func (m *machine) layerOf(file string) metalv1.LayerType {
	switch file {
	case "kernel":
		return metalv1.LayerKernel
	case "initramfs":
		return metalv1.LayerInitramfs
	case "squashfs":
		return metalv1.LayerSquashfs
	case ukiFile:
		return metalv1.LayerUKI
	case discFile:
		if payload.NeedsLayer(m.claim, m.image(), metalv1.LayerISO) {
			return metalv1.LayerISO
		}
		return metalv1.LayerUKI
	}
	return ""
}

func (s *Service) serveLayer(w http.ResponseWriter, r *http.Request, m *machine) error {
	name := r.PathValue("file")
	layerType := m.layerOf(name)
	resolved := m.image()
	if layerType == "" || resolved.Layer(layerType) == nil {
		return errNotInBoot
	}
	file, err := s.Payloads.Open(r.Context(), m.claim, resolved, layerType)
	if err != nil {
		return err
	}
	defer file.Close()
	// The bare file lets the kernel do the copying.
	var content io.ReadSeeker = file.File
	if layerType == metalv1.LayerUKI {
		program, err := m.personalizeUKI(file)
		if err != nil {
			return err
		}
		content = program
		if name == discFile {
			content = uki.Disc(program, resolved.Architecture)
		}
	}
	stage := metalv1.StageImageFetched
	if layerType == metalv1.LayerKernel {
		stage = metalv1.StageKernelFetched
	}
	// The stage is stored before the file is sent, so that no installer can start unrecorded. A BMC may read a disc long before that.
	if name != discFile {
		if err := s.recordStage(r, m, stage); err != nil {
			return err
		}
	}
	sendContent(w, r, name, content)
	return nil
}

// personalizeUKI returns the UKI with this boot's addresses. A signed one that needs none stays as it is, for Secure Boot.
func (m *machine) personalizeUKI(file *layers.File) (uki.Content, error) {
	program, err := payload.ParseUKI(file, m.image())
	if err != nil {
		return nil, err
	}
	needsAddresses := payload.HasSecrets(m.claim) || payload.NeedsLayer(m.claim, m.image(), metalv1.LayerSquashfs)
	if program.Signed && !needsAddresses {
		return payload.UKIContent(file, m.image()), nil
	}
	return program.WithCommandLine(m.commandLine(program.CommandLine)), nil
}
