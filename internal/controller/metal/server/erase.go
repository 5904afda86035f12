package server

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/runtime/kube"
)

// eraseTimeout allows for overwriting the largest disks.
const eraseTimeout = 72 * time.Hour

// erase takes every drive a step further, and notes that in the server's status. The list of drives is
// stored before any is touched, so that no claim can be given a machine whose erase is unrecorded.
func (h *host) erase(ctx context.Context, server *metalv1.Server, now time.Time) error {
	erase := server.Status.Erase
	if !lifecycle.IsErasing(server) || erase == nil {
		drives, err := h.bmc.Drives(ctx, h.system)
		if err != nil {
			return err
		}
		beginErase(server, drives, now)
		return nil
	}
	timedOut := now.Sub(erase.StartedAt.Time) >= eraseTimeout
	for _, drive := range kube.Pointers(erase.Drives) {
		if err := h.bmc.Erase(ctx, drive); err != nil && !timedOut {
			return err
		}
	}
	concludeErase(server, timedOut)
	noteEnd(server, now)
	return nil
}

func beginErase(server *metalv1.Server, drives []metalv1.DriveErase, now time.Time) {
	server.Status.Erase = &metalv1.EraseStatus{StartedAt: metav1.NewTime(now), UsedBy: server.Status.UsedBy, Drives: drives}
	// Many BMCs hide drives while the host is off, and what is hidden is not erased.
	if known := countDrives(server.Status.Storages); len(drives) < max(known, 1) {
		failErase(server, "the BMC shows %d drives to erase, and the inventory has %d", len(drives), known)
		noteEnd(server, now)
		return
	}
	lifecycle.Conditions(server).Set(lifecycle.ConditionErased, false, lifecycle.ReasonErasing, "the BMC is erasing them")
}

// concludeErase sets the result once every drive has one, or the time is up.
func concludeErase(server *metalv1.Server, timedOut bool) {
	drives := server.Status.Erase.Drives
	if unfinished := findDrive(drives, metalv1.ErasePending, metalv1.EraseRunning); unfinished != nil {
		if timedOut {
			failErase(server, "%s was not erased within %s", unfinished.URI, eraseTimeout)
		}
		return
	}
	if failed := findDrive(drives, metalv1.EraseFailed); failed != nil {
		failErase(server, "%s was not erased: %s", failed.URI, failed.Message)
		return
	}
	lifecycle.MarkErased(server, lifecycle.ReasonErased, "the BMC erased every drive after the last claim")
}

func noteEnd(server *metalv1.Server, now time.Time) {
	if !lifecycle.IsErasing(server) {
		server.Status.Erase.FinishedAt = new(metav1.NewTime(now))
	}
}

func failErase(server *metalv1.Server, format string, args ...any) {
	lifecycle.Conditions(server).Set(lifecycle.ConditionErased, false, lifecycle.ReasonEraseFailed, fmt.Sprintf(format, args...))
}

// findDrive returns the first drive that is in one of the states, or nil.
func findDrive(drives []metalv1.DriveErase, states ...metalv1.EraseState) *metalv1.DriveErase {
	for i := range drives {
		if slices.Contains(states, drives[i].State) {
			return &drives[i]
		}
	}
	return nil
}

func countDrives(storages []metalv1.Storage) int {
	count := 0
	for _, storage := range storages {
		for _, drive := range storage.Drives {
			if drive.State != "Absent" {
				count++
			}
		}
	}
	return count
}
