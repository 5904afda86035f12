package lifecycle

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
)

func usedBy(namespace string) edit { return func(s *Snapshot) { s.Server.Status.UsedBy = namespace } }
func neverErased(s *Snapshot)      { s.Server.Spec.ErasePolicy = metalv1.EraseNever }
func wasBooted(s *Snapshot)        { RecordPowerAction(s.Server, PowerOn, true) }

func operation(operation metalv1.Operation) edit {
	return func(s *Snapshot) { ApplyEraseOperation(s.Server, operation) }
}

// startedWhileHeld ends the hold of a server that was off in the snapshot.
func startedWhileHeld(s *Snapshot) {
	s.Server.Status.Restored = &metalv1.RestoredStatus{PowerState: "Off"}
	s.Server.Status.PowerState = "On"
	EndHold(s.Server, s.Claim)
	s.Server.Status.PowerState = "Off"
}

// heldWithNoLastStart ends the hold of a server whose BMC does not say when it last started.
func heldWithNoLastStart(s *Snapshot) {
	s.Server.Status.Restored = &metalv1.RestoredStatus{PowerState: "Off"}
	EndHold(s.Server, s.Claim)
}

func TestDrivesBetweenNamespaces(t *testing.T) {
	retry, skip := operation(metalv1.OperationRetryErase), operation(metalv1.OperationSkipErase)
	for name, test := range map[string]struct {
		edits []edit
		// want is STATE/REASON, and then status.usedBy.
		want   string
		action Action
	}{
		"a boot is recorded":             {[]edit{claimed}, "Reserved/PoweringOn shop", PowerOn},
		"a claim that never boots":       {[]edit{claimed, noBoot}, "Reserved/WaitingForBootConfiguration ", Nothing},
		"running since an older release": {[]edit{claimed, on}, "Reserved/Reserved shop", Nothing},
		"stopped since an older release": {[]edit{claimed, wasBooted, noBoot}, "Reserved/WaitingForBootConfiguration shop", Nothing},
		"a release erases nothing":       {[]edit{claimed, usedBy("shop"), claimGone}, "Available/Available shop", Nothing},
		"the same namespace":             {[]edit{usedBy("shop"), claimed}, "Reserved/PoweringOn shop", PowerOn},
		"reserved by hand for another":   {[]edit{usedBy("blog"), claimed}, "Reserved/DrivesNotErased blog", Nothing},
		"and then erased":                {[]edit{usedBy("blog"), claimed, retry}, "Erasing/Erasing blog", Erase},
		"and then vouched for":           {[]edit{usedBy("blog"), claimed, skip}, "Reserved/PoweringOn shop", PowerOn},
		"turned off":                     {[]edit{usedBy("blog"), neverErased, claimed}, "Reserved/PoweringOn shop", PowerOn},
		"no erase under its own claim":   {[]edit{usedBy("shop"), claimed, on, retry}, "Reserved/Reserved shop", Nothing},
		"no erase of a retained server":  {[]edit{usedBy("shop"), claimed, retains, claimGone, retry}, "Released/Retained shop", Nothing},
		"asked for":                      {[]edit{usedBy("shop"), drives(ReasonRequested)}, "Erasing/Erasing shop", Erase},
		"asked for, and turned off":      {[]edit{usedBy("shop"), drives(ReasonRequested), neverErased}, "Available/Available shop", Nothing},
		"asked for, and then reserved":   {[]edit{usedBy("shop"), drives(ReasonRequested), claimed}, "Reserved/PoweringOn shop", PowerOn},
		"failed, and kept":               {[]edit{usedBy("shop"), drives(ReasonEraseFailed)}, "Available/Available shop", Nothing},
		"failed, and tried again":        {[]edit{usedBy("shop"), drives(ReasonEraseFailed), retry}, "Erasing/Erasing shop", Erase},
		"perhaps started after it":       {[]edit{heldWithNoLastStart}, "Available/DrivesUnknown (unknown)", Nothing},
		"started after the snapshot":     {[]edit{startedWhileHeld}, "Available/DrivesUnknown (unknown)", Nothing},
	} {
		s := factsWith(test.edits...)
		TrackDriveUse(s.Server, s.Claim)
		step := Next(s)
		RecordBoot(s.Server, step)
		got := fmt.Sprintf("%s/%s %s", step.State, step.Outcome.Reason, s.Server.Status.UsedBy)
		if got != test.want || step.Action != test.action {
			t.Errorf("%s: got %q and %v, want %q and %v", name, got, step.Action, test.want, test.action)
		}
	}
}

func TestAServerWhoseOwnListIsRemovedFollowsItsBMCAgain(t *testing.T) {
	server := &metalv1.Server{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{metalv1.NamespacesAnnotation: "own"}}}
	bmc := &metalv1.BMC{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{metalv1.NamespacesAnnotation: "a"}}}
	InheritNamespaces(server, bmc)
	delete(server.Annotations, metalv1.NamespacesAnnotation)
	InheritNamespaces(server, bmc)
	if got := server.Annotations[metalv1.NamespacesAnnotation]; got != "a" {
		t.Errorf("got %q", got)
	}
}

func TestInheritNamespaces(t *testing.T) {
	const none = "(none)"
	annotations := func(list string) map[string]string {
		if list == none {
			return nil
		}
		return map[string]string{metalv1.NamespacesAnnotation: list}
	}
	for _, test := range []struct {
		own   string
		ofBMC []string
		want  string
	}{
		{none, []string{"a"}, "a"},
		{none, []string{"a", "b"}, "b"},
		{none, []string{"a", ""}, ""},
		{none, []string{"a", none}, none},
		{"a", []string{"a", "b"}, "b"},
		{"own", []string{"a", "b", none}, "own"},
		{"own", []string{none, "a"}, "own"},
	} {
		server := &metalv1.Server{ObjectMeta: metav1.ObjectMeta{Annotations: annotations(test.own)}}
		for _, list := range test.ofBMC {
			InheritNamespaces(server, &metalv1.BMC{ObjectMeta: metav1.ObjectMeta{Annotations: annotations(list)}})
		}
		got, found := server.Annotations[metalv1.NamespacesAnnotation]
		if !found {
			got = none
		}
		if got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}
