package redfish

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/stmcginnis/gofish"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
)

// maxEraseStarts ends the erase on a BMC that keeps forgetting its tasks.
const maxEraseStarts = 3

type drive struct {
	Status  struct{ State string }
	Actions struct {
		Erase action `json:"#Drive.SecureErase"`
	}
}

// Drives lists the machine's drives. Unlike the inventory, it fails if any part cannot be read.
func (c *Connection) Drives(ctx context.Context, system *System) ([]metalv1.DriveErase, error) {
	var drives []metalv1.DriveErase
	err := c.call(ctx, func(client *gofish.APIClient) (err error) {
		drives, err = listDrives(client, system)
		return err
	})
	return drives, err
}

func listDrives(client *gofish.APIClient, system *System) ([]metalv1.DriveErase, error) {
	controllers, err := members(client, system.Storage.URI)
	if err != nil {
		return nil, err
	}
	var drives []metalv1.DriveErase
	for _, uri := range controllers {
		controller, _, err := get[struct{ Drives []link }](client, uri)
		if err != nil {
			return nil, err
		}
		for _, member := range controller.Drives {
			found, _, err := get[drive](client, member.URI)
			if err != nil {
				return nil, err
			}
			if found.Status.State != "Absent" {
				drives = append(drives, metalv1.DriveErase{URI: member.URI, State: metalv1.ErasePending})
			}
		}
	}
	slices.SortFunc(drives, func(a, b metalv1.DriveErase) int { return strings.Compare(a.URI, b.URI) })
	return slices.Compact(drives), nil
}

// Erase takes one drive's erase a step further, and never waits for it. An error leaves it as it was.
func (c *Connection) Erase(ctx context.Context, erase *metalv1.DriveErase) error {
	var err error
	switch erase.State {
	case metalv1.ErasePending:
		err = c.call(ctx, func(client *gofish.APIClient) error { return startErase(client, erase) })
	case metalv1.EraseRunning:
		err = c.call(ctx, func(client *gofish.APIClient) error { return pollErase(client, erase) })
	}
	switch status := StatusOf(err); {
	case status == http.StatusConflict:
		// It is busy, perhaps with an erase that berth began just before it was killed.
		return nil
	case status == http.StatusNotImplemented || (isRequestError(status) && status != http.StatusTooManyRequests):
		failErase(erase, err.Error())
		return nil
	}
	return err
}

func failErase(erase *metalv1.DriveErase, message string) {
	erase.State = metalv1.EraseFailed
	erase.Message = message
}

func startErase(client *gofish.APIClient, erase *metalv1.DriveErase) error {
	found, _, err := get[drive](client, erase.URI)
	if err != nil {
		return err
	}
	if found.Actions.Erase.Target == "" {
		failErase(erase, "the BMC offers no SecureErase for it")
		return nil
	}
	response, err := client.Post(found.Actions.Erase.Target, struct{}{})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	erase.Starts++
	if response.StatusCode != http.StatusAccepted {
		erase.State = metalv1.EraseDone
		return nil
	}
	// The task outlives its monitor.
	var started link
	_ = json.NewDecoder(response.Body).Decode(&started)
	monitor, err := url.Parse(cmp.Or(started.URI, response.Header.Get("Location")))
	if err != nil || monitor.Path == "" {
		failErase(erase, "the BMC accepted the erase, and named no task that would tell its end")
		return nil
	}
	erase.State = metalv1.EraseRunning
	erase.Task = monitor.Path
	return nil
}

// pollErase counts a drive as erased only if the BMC says so. A task that the BMC has forgotten is started again.
func pollErase(client *gofish.APIClient, erase *metalv1.DriveErase) error {
	response, err := client.Get(erase.Task)
	if status := StatusOf(err); status == http.StatusNotFound || status == http.StatusGone {
		erase.State = metalv1.ErasePending
		erase.Task = ""
		if erase.Starts >= maxEraseStarts {
			failErase(erase, fmt.Sprintf("the BMC forgot its task %d times", erase.Starts))
		}
		return nil
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var t task
	if err := json.NewDecoder(response.Body).Decode(&t); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	isCompleted := t.state() == "Completed"
	switch {
	case t.hasFailed() || (isCompleted && cmp.Or(t.health(), "OK") != "OK"):
		failErase(erase, t.failure().Error())
		erase.Task = ""
	case isCompleted && t.job() != "":
		erase.Task = t.job()
	case isCompleted || (t.state() == "" && response.StatusCode != http.StatusAccepted):
		erase.State = metalv1.EraseDone
		erase.Task = ""
	}
	return nil
}
