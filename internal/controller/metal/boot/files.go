package boot

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path"
	"strings"
	"time"

	"github.com/pin/tftp/v3"
)

var errNoFile = errors.New("there is no such file")

// openFile reaches nothing outside the folder, through links or otherwise.
func openFile(folder *os.Root, name string) (*os.File, error) {
	name = strings.TrimPrefix(path.Clean("/"+name), "/")
	if folder == nil {
		return nil, errNoFile
	}
	if info, err := folder.Stat(name); err != nil || !info.Mode().IsRegular() {
		return nil, errNoFile
	}
	return folder.Open(name)
}

func (s *Service) serveFile(w http.ResponseWriter, r *http.Request) {
	file, err := openFile(s.Files, r.PathValue("name"))
	if err != nil {
		http.Error(w, "--boot-files has no such file, or only a link that leads out of it", http.StatusNotFound)
		return
	}
	defer file.Close()
	sendContent(w, r, r.PathValue("name"), file)
}

// sendContent gives the types by which UEFI firmware knows what it can boot.
func sendContent(w http.ResponseWriter, r *http.Request, name string, content io.ReadSeeker) {
	contentType := "application/octet-stream"
	switch path.Ext(name) {
	case ".efi":
		contentType = "application/efi"
	case ".iso":
		contentType = "application/vnd.efi-iso"
	}
	w.Header().Set("Content-Type", contentType)
	// A client that stops reading would keep its layer in the cache for ever.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Hour))
	http.ServeContent(w, r, "", time.Time{}, content)
}

// serveTFTP is for firmware that needs it to load iPXE, at sites whose DHCP server has none.
func serveTFTP(ctx context.Context, connection net.PacketConn, folder *os.Root) error {
	server := tftp.NewServer(func(name string, to io.ReaderFrom) error {
		file, err := openFile(folder, name)
		if err != nil {
			return errNoFile
		}
		defer file.Close()
		_, err = to.ReadFrom(file)
		return err
	}, nil)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(connection) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		// Shutdown would wait for each transfer to time out.
		go server.Shutdown()
		return nil
	}
}
