package boot

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/log"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/boot/image"
	"berth.dev/berth/internal/controller/metal/boot/progress"
	"berth.dev/berth/internal/controller/metal/boot/uki"
)

// Firmware and BMCs go by the ends of these names.
const (
	ukiFile  = "uki.efi"
	discFile = "disc.iso"
)

var errAbsent = errors.New("this boot has no such file")

// handle writes the answer, or returns an error before it has written anything.
type handle func(http.ResponseWriter, *http.Request, *visit) error

func (s *Service) routes() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /ipxe", s.serveEntry)
	routes.HandleFunc("GET /ipxe/{$}", s.serveEntry)
	routes.HandleFunc("GET /ipxe/{uuid}", s.serveScript)
	routes.HandleFunc("GET /files/{name...}", s.serveFile)
	const base = " /boot/{uuid}/{token}/"
	routes.Handle("GET"+base+"{file}", s.guard(s.serveLayer))
	routes.Handle("GET"+base+"ignition", s.guard(s.serveIgnition))
	routes.Handle("GET"+base+"user-data", s.guard(s.serveUserData))
	routes.Handle("GET"+base+"user-data/{key}", s.guard(s.serveUserData))
	routes.Handle("GET"+base+"cloud-init/{key}", s.guard(s.serveCloudInit))
	routes.Handle("POST"+base+"running", s.guard(func(_ http.ResponseWriter, r *http.Request, v *visit) error {
		return s.advance(r, v, metalv1.StageRunning)
	}))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		routes.ServeHTTP(w, r)
	})
}

// guard lets through only the token of the claim's present boot.
func (s *Service) guard(serve handle) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v, err := s.find(r.Context(), r.PathValue("uuid"))
		if errors.Is(err, errNoClaim) || err == nil && !v.allows(r) {
			http.Error(w, "the token is wrong, has expired, or has ended with its boot or its claim", http.StatusForbidden)
			return
		}
		if err == nil {
			v.base = s.baseOf(v.server, r.PathValue("token"))
			err = serve(w, r, v)
		}
		if bad, isBad := errors.AsType[*image.Bad](err); isBad {
			_ = s.note(r.Context(), v, func() { v.refuse(bad.Message, time.Now()) })
		}
		if err != nil {
			fail(w, r, err)
		}
	}
}

func (v *visit) allows(r *http.Request) bool {
	if !progress.Matches(v.claim.Status.Boot, r.PathValue("token")) {
		return false
	}
	// An installer that has run must not be found again by firmware that tries the network or the disc first.
	if file := r.PathValue("file"); v.claim.BootsFromDisk() && progress.Reached(v.claim.Status.Boot, metalv1.StageUserDataFetched) &&
		(file == ukiFile || file == discFile && v.discLayer() == metalv1.LayerUKI) {
		return false
	}
	// A system may run from its own disc for as long as it is on, and that disc has no secret.
	return progress.IsOpen(v.claim, time.Now()) || r.PathValue("file") == discFile && v.discLayer() == metalv1.LayerISO
}

func (v *visit) discLayer() metalv1.LayerType {
	if needed, _ := neededLayers(v.claim, v.image()); slices.Contains(needed, metalv1.LayerISO) {
		return metalv1.LayerISO
	}
	return metalv1.LayerUKI
}

// fail logs no path, which may have a token. Ignition tries again after a 5xx.
func fail(w http.ResponseWriter, r *http.Request, err error) {
	if errors.Is(err, errAbsent) {
		http.Error(w, err.Error(), http.StatusNotFound)
	} else if bad, isBad := errors.AsType[*image.Bad](err); isBad {
		http.Error(w, bad.Message, http.StatusServiceUnavailable)
	} else if r.Context().Err() == nil {
		log.FromContext(r.Context()).Error(err, "Cannot serve a booting machine", "address", r.RemoteAddr)
		http.Error(w, "berth cannot answer for now: its log says why", http.StatusServiceUnavailable)
	}
}

func (s *Service) advance(r *http.Request, v *visit, stage metalv1.BootStage) error {
	if r.Method == http.MethodHead {
		return nil
	}
	return s.note(r.Context(), v, func() {
		if progress.Matches(v.claim.Status.Boot, r.PathValue("token")) {
			progress.Advance(v.claim, stage)
		}
	})
}

func (s *Service) serveLayer(w http.ResponseWriter, r *http.Request, v *visit) error {
	name := r.PathValue("file")
	layerType, known := map[string]metalv1.LayerType{
		"kernel": metalv1.LayerKernel, "initramfs": metalv1.LayerInitramfs, "squashfs": metalv1.LayerSquashfs, ukiFile: metalv1.LayerUKI, discFile: v.discLayer(),
	}[name]
	resolved := v.image()
	if !known || resolved.Layer(layerType) == nil {
		return errAbsent
	}
	file, err := s.open(r.Context(), v.claim, resolved, layerType)
	if err != nil {
		return err
	}
	defer file.Close()
	// The bare file lets the kernel do the copying.
	var content io.ReadSeeker = file.File
	if layerType == metalv1.LayerUKI {
		program, err := v.ukiFor(file)
		if err != nil {
			return err
		}
		content = program
		if name == discFile {
			content = uki.Disc(program, resolved.Architecture)
		}
	}
	// Each is noted before it is sent, so that no installer can start unrecorded.
	stage := metalv1.StageImageFetched
	if layerType == metalv1.LayerKernel {
		stage = metalv1.StageKernelFetched
	}
	if name != discFile {
		if err := s.advance(r, v, stage); err != nil {
			return err
		}
	}
	sendContent(w, r, name, content)
	return nil
}

func (s *Service) sendSecret(w http.ResponseWriter, r *http.Request, v *visit, stage metalv1.BootStage, contentType string, content []byte) error {
	if err := s.advance(r, v, stage); err != nil {
		return err
	}
	w.Header().Set("Content-Type", contentType)
	_, _ = w.Write(content)
	return nil
}

func (s *Service) serveIgnition(w http.ResponseWriter, r *http.Request, v *visit) error {
	content, err := s.ignition(r.Context(), v.claim)
	if err != nil {
		return err
	} else if content == nil {
		return errAbsent
	}
	return s.sendSecret(w, r, v, metalv1.StageIgnitionFetched, "application/json", content)
}

// serveUserData gives one key's value, or all as a JSON object.
func (s *Service) serveUserData(w http.ResponseWriter, r *http.Request, v *visit) error {
	data, err := s.userData(r.Context(), v.claim)
	if err != nil {
		return err
	}
	key := r.PathValue("key")
	if value, found := data[key]; found {
		return s.sendSecret(w, r, v, metalv1.StageUserDataFetched, "application/octet-stream", value)
	} else if key != "" || v.claim.Spec.UserDataRef == nil {
		return errAbsent
	}
	texts := map[string]string{}
	for key, value := range data {
		texts[key] = string(value)
	}
	content, err := json.Marshal(texts)
	if err != nil {
		return err
	}
	return s.sendSecret(w, r, v, metalv1.StageUserDataFetched, "application/json", content)
}

// serveCloudInit is a NoCloud source, which must have meta-data and user-data even if the Secret lacks them.
func (s *Service) serveCloudInit(w http.ResponseWriter, r *http.Request, v *visit) error {
	err := s.serveUserData(w, r, v)
	if key := r.PathValue("key"); !errors.Is(err, errAbsent) || !slices.Contains([]string{"meta-data", "user-data", "vendor-data"}, key) {
		return err
	} else if key == "meta-data" {
		fmt.Fprintf(w, "instance-id: %q\nlocal-hostname: %q\n", v.claim.UID, v.claim.Name)
	}
	return nil
}
