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

// mostStarts ends the erase on a BMC that keeps forgetting its tasks.
const mostStarts = 3

type drive struct {
	Status  struct{ State string }
	Actions struct {
		Erase action `json:"#Drive.SecureErase"`
	}
}

// Drives lists the machine's drives. Unlike the inventory, it fails if any part cannot be read.
func (c *Connection) Drives(ctx context.Context, system *System) (drives []metalv1.DriveErase, err error) {
	err = c.call(ctx, func(client *gofish.APIClient) error {
		drives = nil
		controllers, err := members(client, system.Storage.URI)
		for _, uri := range controllers {
			controller, _, err := get[struct{ Drives []link }](client, uri)
			if err != nil {
				return err
			}
			for _, member := range controller.Drives {
				if found, _, err := get[drive](client, member.URI); err != nil {
					return err
				} else if found.Status.State != "Absent" {
					drives = append(drives, metalv1.DriveErase{URI: member.URI, State: metalv1.ErasePending})
				}
			}
		}
		return err
	})
	slices.SortFunc(drives, func(a, b metalv1.DriveErase) int { return strings.Compare(a.URI, b.URI) })
	return slices.Compact(drives), err
}

// Erase takes one drive's erase a step further, and never waits for it. An error leaves it as it was.
func (c *Connection) Erase(ctx context.Context, erase *metalv1.DriveErase) error {
	step := map[metalv1.EraseState]func(*gofish.APIClient, *metalv1.DriveErase) error{metalv1.ErasePending: startErase, metalv1.EraseRunning: pollErase}[erase.State]
	if step == nil {
		return nil
	}
	err := c.call(ctx, func(client *gofish.APIClient) error { return step(client, erase) })
	switch status := StatusOf(err); {
	case status == http.StatusConflict:
		// It is busy, perhaps with an erase that berth began just before it was killed.
		return nil
	case status == http.StatusBadRequest || status > http.StatusForbidden && status < 500 && status != http.StatusTooManyRequests || status == http.StatusNotImplemented:
		erase.State, erase.Message = metalv1.EraseFailed, err.Error()
		return nil
	}
	return err
}

func startErase(client *gofish.APIClient, erase *metalv1.DriveErase) error {
	found, _, err := get[drive](client, erase.URI)
	if err != nil {
		return err
	} else if found.Actions.Erase.Target == "" {
		erase.State, erase.Message = metalv1.EraseFailed, "the BMC offers no SecureErase for it"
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
	if monitor, err := url.Parse(cmp.Or(started.URI, response.Header.Get("Location"))); err == nil && monitor.Path != "" {
		erase.State, erase.Task = metalv1.EraseRunning, monitor.Path
	} else {
		erase.State, erase.Message = metalv1.EraseFailed, "the BMC accepted the erase, and named no task that would tell its end"
	}
	return nil
}

// pollErase takes nothing but the BMC's word for success.
func pollErase(client *gofish.APIClient, erase *metalv1.DriveErase) error {
	response, err := client.Get(erase.Task)
	if status := StatusOf(err); status == http.StatusNotFound || status == http.StatusGone {
		erase.State, erase.Task = metalv1.ErasePending, ""
		if erase.Starts >= mostStarts {
			erase.State, erase.Message = metalv1.EraseFailed, fmt.Sprintf("the BMC forgot its task %d times", erase.Starts)
		}
		return nil
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	var t task
	if err := json.NewDecoder(response.Body).Decode(&t); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	state := cmp.Or(t.TaskState, t.JobState)
	switch {
	case t.hasFailed() || state == "Completed" && cmp.Or(t.TaskStatus, t.JobStatus, "OK") != "OK":
		erase.State, erase.Task, erase.Message = metalv1.EraseFailed, "", t.failure().Error()
	case state == "Completed" && t.job() != "":
		erase.Task = t.job()
	case state == "Completed" || state == "" && response.StatusCode != http.StatusAccepted:
		erase.State, erase.Task = metalv1.EraseDone, ""
	}
	return nil
}
