package server

import (
	"net/http"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/hardware"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/controller/metal/redfish"
	"berth.dev/berth/internal/runtime/reconcile"
)

func TestNeedsRequest(t *testing.T) {
	actedAt := time.Unix(1e9, 0)
	for name, test := range map[string]struct {
		last, action lifecycle.Action
		elapsed      time.Duration
		want         bool
	}{
		"a new action":             {lifecycle.Nothing, lifecycle.PowerOn, 0, true},
		"the same, soon after":     {lifecycle.PowerOn, lifecycle.PowerOn, repeatInterval - time.Second, false},
		"the same, with no effect": {lifecycle.PowerOn, lifecycle.PowerOn, repeatInterval, true},
		"an erase is polled":       {lifecycle.Erase, lifecycle.Erase, 0, true},
		"the grace period":         {lifecycle.ShutDown, lifecycle.AwaitShutdown, time.Minute, false},
	} {
		h := &host{system: &redfish.System{}, state: &hostState{lastAction: test.last, actedAt: actedAt}}
		if got := h.needsRequest(test.action, actedAt.Add(test.elapsed)); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAnEraseSucceedsOnlyIfEveryKnownDriveIsDone(t *testing.T) {
	const done, running, failed = metalv1.EraseDone, metalv1.EraseRunning, metalv1.EraseFailed
	for name, test := range map[string]struct {
		known    int
		shown    []metalv1.EraseState
		timedOut bool
		want     string
	}{
		"all done":          {known: 2, shown: []metalv1.EraseState{done, done}, want: lifecycle.ReasonErased},
		"one hidden":        {known: 2, shown: []metalv1.EraseState{done}, want: lifecycle.ReasonEraseFailed},
		"none at all":       {want: lifecycle.ReasonEraseFailed},
		"one failed":        {known: 2, shown: []metalv1.EraseState{done, failed}, want: lifecycle.ReasonEraseFailed},
		"one still running": {known: 2, shown: []metalv1.EraseState{failed, running}, want: lifecycle.ReasonErasing},
		"too slow":          {known: 1, shown: []metalv1.EraseState{running}, timedOut: true, want: lifecycle.ReasonEraseFailed},
	} {
		server := &metalv1.Server{}
		server.Status.Storages = []metalv1.Storage{{Drives: append(make([]metalv1.Drive, test.known), metalv1.Drive{State: "Absent"})}}
		var drives []metalv1.DriveErase
		for _, state := range test.shown {
			drives = append(drives, metalv1.DriveErase{State: state})
		}
		beginErase(server, drives, time.Time{})
		if lifecycle.IsErasing(server) {
			concludeErase(server, test.timedOut)
		}
		if got := lifecycle.Conditions(server).Current(lifecycle.ConditionErased).Reason; got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestAResetWaitsForTheBMCUnlessItIsDiscarded(t *testing.T) {
	for name, test := range map[string]struct {
		operation               metalv1.Operation
		erasing, runs, discards bool
	}{
		"a reset":                 {operation: metalv1.OperationForceOff},
		"a reset during an erase": {operation: metalv1.OperationForceOff, erasing: true, runs: true, discards: true},
		"an unknown operation":    {operation: "dance", runs: true, discards: true},
	} {
		server := &metalv1.Server{}
		server.Annotations = map[string]string{metalv1.OperationAnnotation: string(test.operation)}
		if test.erasing {
			lifecycle.Conditions(server).Set(lifecycle.ConditionErased, false, lifecycle.ReasonErasing, "")
		}
		runs := hasOperationToRun(server, false)
		if why := whyNoReset(server); runs != test.runs || (why != "") != test.discards {
			t.Errorf("%s: it runs: %t, and is discarded because %q", name, runs, why)
		}
	}
}

func TestOfTwoServersForOneMachineTheClaimedOneIsDriven(t *testing.T) {
	older := &metalv1.Server{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Spec: metalv1.ServerSpec{BMC: &metalv1.BMCAccess{}}}
	newer := older.DeepCopy()
	newer.Name = "b"
	both := []*metalv1.Server{older, newer}
	if checkUnique(older, both) != nil || checkUnique(newer, both) == nil {
		t.Error("with no claim, it is not the older one")
	}
	newer.Spec.ServerClaimRef = &metalv1.ClaimReference{}
	if checkUnique(older, both) == nil || checkUnique(newer, both) != nil {
		t.Error("it is not the claimed one")
	}
}

func TestARefusalDoesNotQuoteTheToken(t *testing.T) {
	refusal := &redfish.StatusError{Status: http.StatusBadRequest, Detail: ": cannot mount /boot/id/SECRET/disc.iso"}
	outcome := reconcile.OutcomeOf(redactToken(hardware.WaitForBMC(t.Context(), refusal), "SECRET"))
	if outcome.Reason != "UnknownError" || !strings.HasSuffix(outcome.Message, "/boot/id/TOKEN/disc.iso") {
		t.Errorf("got %+v", outcome)
	}
}
