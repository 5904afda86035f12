package boot

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
)

func (s *Service) serveIgnition(w http.ResponseWriter, r *http.Request, m *machine) error {
	content, err := s.Payloads.Ignition(r.Context(), m.claim)
	if err != nil {
		return err
	}
	if content == nil {
		return errNotInBoot
	}
	return s.sendSecret(w, r, m, metalv1.StageIgnitionFetched, "application/json", content)
}

// serveUserData gives one key's value, or all as a JSON object.
func (s *Service) serveUserData(w http.ResponseWriter, r *http.Request, m *machine) error {
	data, err := s.Payloads.UserData(r.Context(), m.claim)
	if err != nil {
		return err
	}
	key := r.PathValue("key")
	if value, found := data[key]; found {
		return s.sendSecret(w, r, m, metalv1.StageUserDataFetched, "application/octet-stream", value)
	}
	if key != "" || m.claim.Spec.UserDataRef == nil {
		return errNotInBoot
	}
	texts := map[string]string{}
	for key, value := range data {
		texts[key] = string(value)
	}
	content, err := json.Marshal(texts)
	if err != nil {
		return err
	}
	return s.sendSecret(w, r, m, metalv1.StageUserDataFetched, "application/json", content)
}

// serveCloudInit is a NoCloud source, which must have some files even if the Secret lacks them.
func (s *Service) serveCloudInit(w http.ResponseWriter, r *http.Request, m *machine) error {
	err := s.serveUserData(w, r, m)
	if !errors.Is(err, errNotInBoot) {
		return err
	}
	switch r.PathValue("key") {
	case "meta-data":
		fmt.Fprintf(w, "instance-id: %q\nlocal-hostname: %q\n", m.claim.UID, m.claim.Name)
		return nil
	case "user-data", "vendor-data":
		return nil
	}
	return err
}

func (s *Service) sendSecret(w http.ResponseWriter, r *http.Request, m *machine, stage metalv1.BootStage, mime string, body []byte) error {
	if err := s.recordStage(r, m, stage); err != nil {
		return err
	}
	w.Header().Set("Content-Type", mime)
	_, _ = w.Write(body)
	return nil
}
