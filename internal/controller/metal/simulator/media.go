package simulator

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path"
)

// mediaTree puts the drive under the system or, as older BMCs do, under the manager.
func (b *BMC) mediaTree(parent string, m *Machine) []object {
	drives := parent + "/VirtualMedia"
	disc := object{"MediaTypes": []string{"CD", "DVD"}, "Image": m.Media, "Inserted": m.Media != ""}
	if !b.has(ManagerMedia) {
		disc["Actions"] = object{
			"#VirtualMedia.InsertMedia": object{"target": drives + "/CD/Actions/VirtualMedia.InsertMedia"},
			"#VirtualMedia.EjectMedia":  object{"target": drives + "/CD/Actions/VirtualMedia.EjectMedia"},
		}
	}
	return []object{
		collection(drives, "VirtualMedia", drives+"/Floppy", drives+"/CD"),
		resource(drives+"/Floppy", "VirtualMedia", object{"MediaTypes": []string{"Floppy", "USBStick"}, "Inserted": false}),
		resource(drives+"/CD", "VirtualMedia", disc),
	}
}

// setMedia serves both actions and the PATCH, which all eject unless they name an image.
func (b *BMC) setMedia(w http.ResponseWriter, r *http.Request, m *Machine) {
	var request struct{ Image string }
	err := json.NewDecoder(r.Body).Decode(&request)
	address, _ := url.Parse(request.Image)
	switch {
	case err != nil:
		replyError(w, http.StatusBadRequest, err.Error())
	case request.Image != "" && m.Media != "":
		replyError(w, http.StatusConflict, "eject the disc first")
	case request.Image != "" && (address == nil || path.Ext(address.Path) != ".iso" || b.state.Fault == RefuseMedia):
		replyError(w, http.StatusBadRequest, fmt.Sprintf("%s cannot be mounted", request.Image))
	default:
		b.perform(w, func() { m.Media = request.Image })
	}
}
