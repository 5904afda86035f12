package lifecycle

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/runtime/status"
)

var now = time.Date(2030, time.March, 4, 5, 6, 7, 0, time.UTC)

// edit changes the snapshot, which begin as those of a server that is Available and off.
type edit func(*Snapshot)

func factsWith(edits ...edit) Snapshot {
	server := &metalv1.Server{
		ObjectMeta: metav1.ObjectMeta{Name: "one", Annotations: map[string]string{}},
		Spec:       metalv1.ServerSpec{BMCRef: &corev1.LocalObjectReference{Name: "bmc"}},
		Status:     metalv1.ServerStatus{State: metalv1.ServerAvailable, PowerState: "Off"},
	}
	snapshot := Snapshot{Server: server, Now: now, ShutdownGrace: time.Minute}
	for _, change := range edits {
		change(&snapshot)
	}
	return snapshot
}

func claimed(s *Snapshot) {
	s.Claim = &metalv1.ServerClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "first"},
		Spec:       metalv1.ServerClaimSpec{Power: metalv1.PowerOn},
	}
	s.Boot = &metalv1.ServerBootConfiguration{Status: metalv1.ServerBootConfigurationStatus{State: metalv1.BootReady}}
	s.Server.Spec.ServerClaimRef = &metalv1.ClaimReference{
		ObjectReference: metalv1.ObjectReference{Namespace: s.Claim.Namespace, Name: s.Claim.Name},
		UID:             s.Claim.UID,
	}
	s.Server.Status.State = metalv1.ServerReserved
}

func on(s *Snapshot)             { s.Server.Status.PowerState = "On" }
func seenOff(s *Snapshot)        { s.SeenOff = true }
func claimGone(s *Snapshot)      { s.Claim = nil }
func claimRecreated(s *Snapshot) { s.Claim.UID = "second" }
func wantsOff(s *Snapshot)       { s.Claim.Spec.Power = metalv1.PowerOff }
func noUID(s *Snapshot)          { s.Server.Spec.ServerClaimRef.UID = "" }
func initial(s *Snapshot)        { s.Server.Status.State = "" }
func retains(s *Snapshot)        { s.Server.Spec.ReclaimPolicy = metalv1.ReclaimRetain }
func erasePolicy(s *Snapshot)    { s.Server.Spec.ErasePolicy = metalv1.EraseBetweenClaims }
func parking(s *Snapshot)        { s.Server.Annotations[metalv1.ParkedAnnotation] = "true" }
func unreachable(s *Snapshot)    { s.Unreachable = new(status.Waiting("ConnectionFailed", "")) }
func held(s *Snapshot)           { s.Server.Status.Restored = &metalv1.RestoredStatus{} }
func noBoot(s *Snapshot)         { s.Boot = nil }
func justReserved(s *Snapshot)   { MarkReserved(s.Server) }

// ownProvider has checked that generation of the claim, which is at 2.
func ownProvider(generation int64) edit {
	return func(s *Snapshot) {
		s.IsBootProvider = true
		s.Claim.Generation = 2
		s.Boot.Status.ClaimGeneration = generation
		s.Boot.Status.Image = &metalv1.ResolvedImage{}
	}
}

func drives(reason string) edit {
	return func(s *Snapshot) { Conditions(s.Server).Set(ConditionErased, reason == ReasonErased, reason, "") }
}

func stoppingFor(elapsed time.Duration) edit {
	return func(s *Snapshot) {
		RecordPowerAction(s.Server, ShutDown, false)
		meta.FindStatusCondition(s.Server.Status.Conditions, conditionPowerOff).LastTransitionTime = metav1.NewTime(now.Add(-elapsed))
	}
}

func TestNext(t *testing.T) {
	for name, test := range map[string]struct {
		edits []edit
		// want is STATE/REASON.
		want    string
		action  Action
		release bool
	}{
		"free and off":           {want: "Available/Available"},
		"found running":          {edits: []edit{on}, want: "Available/FoundRunning"},
		"started by itself":      {edits: []edit{on, seenOff}, want: "Available/WaitingForPowerOff", action: ShutDown},
		"new and unreachable":    {edits: []edit{initial, unreachable}, want: "Initial/ConnectionFailed"},
		"being parked":           {edits: []edit{claimed, on, parking}, want: "Reserved/WaitingForPowerOff", action: ShutDown},
		"parked once off":        {edits: []edit{claimed, parking}, want: "Parked/Parked"},
		"claimed and off":        {edits: []edit{claimed}, want: "Reserved/PoweringOn", action: PowerOn},
		"claimed and on":         {edits: []edit{claimed, on}, want: "Reserved/Reserved"},
		"on since the last poll": {edits: []edit{claimed, justReserved, on}, want: "Reserved/FoundRunning"},
		"adopted while on":       {edits: []edit{claimed, on, justReserved}, want: "Reserved/Reserved"},
		"no boot configuration":  {edits: []edit{claimed, noBoot}, want: "Reserved/WaitingForBootConfiguration"},
		"an unchecked edit":      {edits: []edit{claimed, ownProvider(1)}, want: "Reserved/WaitingForBootConfiguration"},
		"a checked edit":         {edits: []edit{claimed, ownProvider(2)}, want: "Reserved/PoweringOn", action: PowerOn},
		"wanted off":             {edits: []edit{claimed, wantsOff}, want: "Reserved/Reserved", action: SetNetworkBoot},
		"claim not yet made":     {edits: []edit{claimed, on, noUID, claimGone}, want: "Reserved/ClaimNotFound"},
		"claim from a backup":    {edits: []edit{claimed, on, claimGone, initial}, want: "Initial/UnknownClaim"},
		"held after a restore":   {edits: []edit{claimed, on, claimGone, held}, want: "Reserved/Restored"},
		"claim gone":             {edits: []edit{claimed, on, claimGone}, want: "Reserved/WaitingForPowerOff", action: ShutDown},
		"claim made again":       {edits: []edit{claimed, on, claimRecreated}, want: "Reserved/WaitingForPowerOff", action: ShutDown},
		"claim gone, no answer":  {edits: []edit{claimed, claimGone, unreachable}, want: "Reserved/ConnectionFailed"},
		"claim gone, and off":    {edits: []edit{claimed, claimGone}, want: "Available/Available", release: true},
		"retained":               {edits: []edit{claimed, claimGone, retains}, want: "Released/Retained"},
		"to be erased":           {edits: []edit{claimed, claimGone, drives(ReasonInUse)}, want: "Erasing/Erasing", action: Erase},
		"erasing, though on":     {edits: []edit{on, drives(ReasonErasing)}, want: "Erasing/Erasing", action: Erase},
		"erase failed":           {edits: []edit{erasePolicy, claimed, claimGone, drives(ReasonEraseFailed)}, want: "Error/EraseFailed"},
		"drives unknown":         {edits: []edit{initial, drives(ReasonUnknown)}, want: "Error/DrivesUnknown"},
		"erased":                 {edits: []edit{claimed, claimGone, drives(ReasonErased)}, want: "Available/Available", release: true},
		"within the grace period": {
			edits: []edit{claimed, on, claimGone, stoppingFor(time.Minute)},
			want:  "Reserved/WaitingForPowerOff", action: AwaitShutdown,
		},
		"past the grace period": {
			edits: []edit{claimed, on, claimGone, stoppingFor(time.Minute + time.Second)},
			want:  "Reserved/WaitingForPowerOff", action: ForceOff,
		},
	} {
		t.Run(name, func(t *testing.T) {
			step := Next(factsWith(test.edits...))
			got := string(step.State) + "/" + step.Outcome.Reason
			if got != test.want || step.Action != test.action || step.Release != test.release {
				t.Errorf("got %+v, want %s with action %d and release %t", step, test.want, test.action, test.release)
			}
		})
	}
}

func TestTrackDriveUse(t *testing.T) {
	for name, test := range map[string]struct {
		edits []edit
		want  string
	}{
		"no policy":                 {[]edit{claimed, drives(ReasonInUse)}, ""},
		"no policy, but under way":  {[]edit{drives(ReasonErasing)}, ReasonErasing},
		"new":                       {[]edit{erasePolicy, initial}, ReasonUnknown},
		"free":                      {[]edit{erasePolicy}, ""},
		"claimed after an erase":    {[]edit{erasePolicy, claimed, drives(ReasonErased)}, ReasonInUse},
		"erased after its claim":    {[]edit{erasePolicy, claimed, claimGone, drives(ReasonErased)}, ReasonErased},
		"policy set during release": {[]edit{erasePolicy, claimed, claimGone}, ReasonInUse},
	} {
		snapshot := factsWith(test.edits...)
		TrackDriveUse(snapshot.Server, snapshot.Claim)
		if got := eraseReason(snapshot.Server); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestEndHoldTrustsOnlyDrivesThatCannotHaveBeenUsed(t *testing.T) {
	lastReset := func(sinceSnapshot time.Duration) edit {
		return func(s *Snapshot) {
			s.Server.Status.Restored.SavedAt = metav1.NewMicroTime(now)
			s.Server.Status.Restored.LastResetTime = new(metav1.NewMicroTime(now.Add(sinceSnapshot)))
		}
	}
	for name, test := range map[string]struct {
		edit edit
		want string
	}{
		"not started since":    {lastReset(-time.Hour), ReasonErased},
		"started since":        {lastReset(time.Hour), ReasonUnknown},
		"the BMC does not say": {on, ReasonUnknown},
		"its claim has it":     {claimed, ReasonErased},
	} {
		snapshot := factsWith(erasePolicy, held, drives(ReasonErased), test.edit)
		EndHold(snapshot.Server, snapshot.Claim)
		if got := eraseReason(snapshot.Server); got != test.want || snapshot.Server.Status.Restored != nil {
			t.Errorf("%s: got %q with the mark %v, want %q", name, got, snapshot.Server.Status.Restored, test.want)
		}
	}
}

func TestParkingWaitsForAnErase(t *testing.T) {
	for state, want := range map[metalv1.ServerState]bool{metalv1.ServerReserved: true, metalv1.ServerErasing: false} {
		server := factsWith().Server
		server.Status.State = state
		server.Annotations[metalv1.OperationAnnotation] = string(metalv1.OperationPark)
		ApplyParking(server)
		isConsumed := metalv1.OperationOf(server) == ""
		if server.IsParked() != want || isConsumed != want {
			t.Errorf("%s: the annotations are %v", state, server.Annotations)
		}
	}
}

func TestApplyRules(t *testing.T) {
	for _, isBootstrapOnly := range []bool{false, true} {
		rule := &metalv1.ServerReadinessRule{ObjectMeta: metav1.ObjectMeta{Name: "burn-in"}}
		rule.Spec.Conditions = []metalv1.RequiredCondition{{Type: "BurntIn", RequiredStatus: metav1.ConditionTrue}}
		rule.Spec.Taint = metalv1.Taint{Key: "unproven"}
		afterFailure := "own unproven"
		if isBootstrapOnly {
			rule.Spec.EnforcementMode = metalv1.BootstrapOnly
			afterFailure = "own"
		}
		rules := CompileRules([]*metalv1.ServerReadinessRule{rule})
		server := factsWith().Server
		server.Spec.Taints = []metalv1.Taint{{Key: "own"}}
		for i, step := range []struct {
			rules   []Rule
			burntIn bool
			want    string
		}{
			{rules, false, "own unproven"},
			{rules, true, "own"},
			{rules, false, afterFailure},
			{nil, false, "own"},
		} {
			Conditions(server).Set("BurntIn", step.burntIn, "Test", "")
			ApplyRules(step.rules, server)
			var keys []string
			for _, taint := range server.Spec.Taints {
				keys = append(keys, taint.Key)
			}
			if got := strings.Join(keys, " "); got != step.want {
				t.Errorf("bootstrap only %t, step %d: got %q, want %q", isBootstrapOnly, i, got, step.want)
			}
		}
	}
}
