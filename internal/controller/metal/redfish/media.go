package redfish

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/stmcginnis/gofish"
)

// ErrNoMedia means that the BMC answers, and offers the machine no virtual disc drive.
var ErrNoMedia = errors.New("the BMC has no virtual CD or DVD drive, which some sell under a licence")

type mediaDrive struct {
	URI        string `json:"-"`
	MediaTypes []string
	Image      string
	Inserted   bool
	Actions    struct {
		Insert action `json:"#VirtualMedia.InsertMedia"`
		Eject  action `json:"#VirtualMedia.EjectMedia"`
	}
}

// mediaChange ejects if Image is null.
type mediaChange struct {
	Image    *string
	Inserted bool
}

// findMediaDrive looks under the system, and then under its manager, where BMCs before 2021 have them. It returns nil if there is none.
func findMediaDrive(client *gofish.APIClient, system *System) (*mediaDrive, error) {
	drives := system.VirtualMedia.URI
	if drives == "" && len(system.Links.ManagedBy) > 0 {
		manager, _, err := get[struct{ VirtualMedia link }](client, system.Links.ManagedBy[0].URI)
		if err != nil {
			return nil, err
		}
		drives = manager.VirtualMedia.URI
	}
	uris, err := members(client, drives)
	if err != nil {
		return nil, err
	}
	for _, uri := range uris {
		drive, _, err := get[mediaDrive](client, uri)
		if err != nil {
			return nil, err
		}
		if slices.Contains(drive.MediaTypes, "CD") || slices.Contains(drive.MediaTypes, "DVD") {
			drive.URI = uri
			return &drive, nil
		}
	}
	return nil, nil
}

// SetMedia ejects what is in the machine's virtual drive, and inserts the disc at the address, if one is given.
func (c *Connection) SetMedia(ctx context.Context, system *System, address string) error {
	var drive *mediaDrive
	err := c.call(ctx, func(client *gofish.APIClient) (err error) {
		drive, err = findMediaDrive(client, system)
		return err
	})
	switch {
	case err != nil:
		return err
	case drive == nil && address == "":
		return nil
	case drive == nil:
		return ErrNoMedia
	case drive.Inserted || drive.Image != "":
		err = c.change(ctx, func(client *gofish.APIClient) (*http.Response, error) {
			if target := drive.Actions.Eject.Target; target != "" {
				return client.Post(target, struct{}{})
			}
			return client.Patch(drive.URI, mediaChange{})
		})
	}
	if err != nil || address == "" {
		return err
	}
	return c.change(ctx, func(client *gofish.APIClient) (*http.Response, error) {
		// The other parameters have the right defaults, and some BMCs refuse them.
		if target := drive.Actions.Insert.Target; target != "" {
			return client.Post(target, struct{ Image string }{address})
		}
		return client.Patch(drive.URI, mediaChange{&address, true})
	})
}
