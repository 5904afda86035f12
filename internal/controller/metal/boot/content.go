package boot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/boot/image"
	"berth.dev/berth/internal/controller/metal/boot/layers"
	"berth.dev/berth/internal/controller/metal/boot/uki"
)

func hasSecrets(claim *metalv1.ServerClaim) bool {
	return claim.Spec.IgnitionSecretRef != nil || claim.Spec.UserDataRef != nil
}

// neededLayers lists what the claim's method boots of the image, with the one that starts first.
func neededLayers(claim *metalv1.ServerClaim, resolved *metalv1.ResolvedImage) ([]metalv1.LayerType, error) {
	has := func(layerType metalv1.LayerType) bool { return resolved.Layer(layerType) != nil }
	var needed []metalv1.LayerType
	switch method := claim.BootMethod(); {
	case method == metalv1.BootPXE && has(metalv1.LayerKernel) && has(metalv1.LayerInitramfs):
		needed = []metalv1.LayerType{metalv1.LayerKernel, metalv1.LayerInitramfs}
	case method == metalv1.BootVirtualMedia && has(metalv1.LayerISO) && !hasSecrets(claim):
		return []metalv1.LayerType{metalv1.LayerISO}, nil
	case has(metalv1.LayerUKI):
		needed = []metalv1.LayerType{metalv1.LayerUKI}
	default:
		wanted := map[metalv1.BootMethod]string{
			metalv1.BootPXE:          "a kernel and an initramfs, or a uki",
			metalv1.BootUEFIHTTP:     "a uki",
			metalv1.BootVirtualMedia: "a uki, or an iso if the claim has no Ignition and no user data",
		}[method]
		var offered []metalv1.LayerType
		for _, layer := range resolved.Layers {
			offered = append(offered, layer.Type)
		}
		return nil, image.Badf("MissingLayer", "the method %s needs %s, and %s has %v: name another image, or change spec.boot.method", method, wanted, resolved.Name, offered)
	}
	if has(metalv1.LayerSquashfs) {
		needed = append(needed, metalv1.LayerSquashfs)
	}
	return needed, nil
}

// open fetches the layer if the cache lacks it, with the claim's own credentials.
func (s *Service) open(ctx context.Context, claim *metalv1.ServerClaim, resolved *metalv1.ResolvedImage, layerType metalv1.LayerType) (*layers.File, error) {
	layer, claim := resolved.Layer(layerType), claim.DeepCopy()
	file, err := s.Cache.Get(ctx, layers.Layer{
		Digest: layer.Digest, Size: layer.Size, Source: fmt.Sprint(resolved.Name, claim.Namespace, claim.Spec.ImagePullSecrets),
		Fetch: func(ctx context.Context) (io.ReadCloser, error) {
			login, err := s.login(ctx, claim, resolved.Name)
			if err != nil {
				return nil, err
			}
			return s.Registries.Open(ctx, resolved.Name, layer.Digest, login)
		},
	})
	if errors.Is(err, layers.ErrCorrupt) {
		err = image.Badf("CorruptLayer", "the %s of %s is damaged, so push the image again: %v", layerType, resolved.Name, err)
	}
	return file, err
}

// fetch brings what the claim needs into the cache, and checks that it can boot.
func (s *Service) fetch(ctx context.Context, claim *metalv1.ServerClaim, resolved *metalv1.ResolvedImage) error {
	needed, err := neededLayers(claim, resolved)
	if err != nil {
		return err
	}
	room := s.Cache.Limit()
	for _, layerType := range needed {
		room -= max(resolved.Layer(layerType).Size, 0)
		if room < 0 {
			return image.Badf("ImageTooLarge", "%s does not fit into the cache of %d MiB: raise --boot-cache-size", resolved.Name, s.Cache.Limit()>>20)
		}
	}
	if err := checkArguments(resolved.CommandLine); err != nil {
		return err
	}
	for _, layerType := range needed {
		file, err := s.open(ctx, claim, resolved, layerType)
		if err == nil {
			// Holding each keeps the next from evicting it.
			defer file.Close()
			if layerType == metalv1.LayerUKI {
				_, err = parseUKI(file, resolved)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func whole(file *layers.File, layer *metalv1.ImageLayer) uki.Content {
	return io.NewSectionReader(file, 0, layer.Size)
}

func parseUKI(file *layers.File, resolved *metalv1.ResolvedImage) (*uki.Image, error) {
	program, err := uki.Parse(whole(file, resolved.Layer(metalv1.LayerUKI)))
	if err != nil {
		return nil, image.Badf("NotBootable", "the uki of %s cannot boot: %v", resolved.Name, err)
	} else if program.Architecture != resolved.Architecture {
		return nil, image.Badf("WrongArchitecture", "the server needs %s, and the uki of %s is for another processor", resolved.Architecture, resolved.Name)
	}
	return program, checkArguments(program.CommandLine)
}

// ukiFor returns the UKI with this boot's addresses. A signed one that needs none stays as it is, for Secure Boot.
func (v *visit) ukiFor(file *layers.File) (uki.Content, error) {
	program, err := parseUKI(file, v.image())
	if err != nil {
		return nil, err
	}
	if needed, _ := neededLayers(v.claim, v.image()); program.Signed && !hasSecrets(v.claim) && !slices.Contains(needed, metalv1.LayerSquashfs) {
		return whole(file, v.image().Layer(metalv1.LayerUKI)), nil
	}
	return program.WithCommandLine(v.commandLine(program.CommandLine)), nil
}
