package metal

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/assign"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/controller/metal/pool"
	"berth.dev/berth/internal/runtime/restorehold"
)

func TestCompareSaysWhatFollowsAHold(t *testing.T) {
	saved := time.Date(2030, time.March, 4, 5, 6, 7, 0, time.UTC)
	type edit = func(*metalv1.Server, *metalv1.ServerClaim)
	power := func(then, now string) edit {
		return func(s *metalv1.Server, _ *metalv1.ServerClaim) {
			s.Status.Restored.PowerState = then
			s.Status.PowerState = now
		}
	}
	stillOn := power("On", "On")
	stillOff := power("Off", "Off")
	drives := func(reason string) edit {
		return func(s *metalv1.Server, _ *metalv1.ServerClaim) {
			s.Spec.ErasePolicy = metalv1.EraseBetweenClaims
			lifecycle.Conditions(s).Set(lifecycle.ConditionErased, reason == lifecycle.ReasonErased, reason, "")
		}
	}
	used := drives(lifecycle.ReasonInUse)
	erasing := drives(lifecycle.ReasonErasing)
	erased := drives(lifecycle.ReasonErased)
	claimed := func(s *metalv1.Server, c *metalv1.ServerClaim) {
		s.Spec.ServerClaimRef = assign.ReferenceTo(c)
		s.Status.State = metalv1.ServerReserved
		c.Spec.ServerRef = &corev1.LocalObjectReference{Name: s.Name}
	}
	deleted := func(_ *metalv1.Server, c *metalv1.ServerClaim) { c.DeletionTimestamp = &metav1.Time{Time: saved} }
	started := func(s *metalv1.Server, _ *metalv1.ServerClaim) {
		s.Status.Restored.LastResetTime.Time = saved.Add(time.Hour)
	}
	noResetTime := func(s *metalv1.Server, _ *metalv1.ServerClaim) { s.Status.Restored.LastResetTime = nil }
	wantsOff := func(_ *metalv1.Server, c *metalv1.ServerClaim) { c.Spec.Power = metalv1.PowerOff }
	bootsOnce := func(_ *metalv1.Server, c *metalv1.ServerClaim) {
		c.Spec.Boot = &metalv1.BootSpec{Policy: metalv1.BootOnce}
	}
	installed := func(_ *metalv1.Server, c *metalv1.ServerClaim) {
		c.Annotations = map[string]string{metalv1.InstalledAnnotation: "true"}
	}
	forceOff := func(s *metalv1.Server, _ *metalv1.ServerClaim) {
		s.Annotations = map[string]string{metalv1.OperationAnnotation: string(metalv1.OperationForceOff)}
	}

	for name, test := range map[string]struct {
		edits []edit
		// want is whether the one difference is destructive, and the start of what follows from it.
		want string
	}{
		"as it was":                 {[]edit{claimed, stillOn}, ""},
		"free, and a claim waits":   {[]edit{stillOff}, "false it gets one"},
		"handed out since":          {[]edit{power("Off", "On")}, "false nothing is done: it was found running"},
		"perhaps another's now":     {[]edit{claimed, stillOn, started}, "false it is left as it is, and taken to be that claim's"},
		"released since":            {[]edit{claimed, power("On", "Off")}, "true it is powered on, and boots that claim's image"},
		"being released":            {[]edit{claimed, deleted, stillOn}, "true it is shut down"},
		"to be erased":              {[]edit{claimed, deleted, stillOn, used}, "true it is shut down, and its drives are erased"},
		"to be erased, and started": {[]edit{claimed, deleted, stillOn, used, started}, "false it may have had a claim"},
		"erasing, and running now":  {[]edit{claimed, deleted, power("Off", "On"), erasing}, "false it may have had a claim"},
		"to be erased, and off":     {[]edit{claimed, deleted, stillOff, used}, "true its drives are erased"},
		"erased, and untouched":     {[]edit{stillOff, erased}, "false it gets one"},
		"erased, and used since":    {[]edit{stillOff, erased, started}, "false it may have had a claim"},
		"erased, and who knows":     {[]edit{stillOff, erased, noResetTime}, "false it may have had a claim"},
		"switched on since":         {[]edit{claimed, power("Off", "On"), wantsOff}, "true it is shut down"},
		"installed, and off since": {
			[]edit{claimed, power("On", "Off"), bootsOnce, installed},
			"false it is powered on, and starts from its disk",
		},
		"installed since":   {[]edit{claimed, stillOn, bootsOnce}, "true its next start runs the installer"},
		"with an operation": {[]edit{claimed, stillOn, forceOff}, "true it is carried out"},
	} {
		t.Run(name, func(t *testing.T) {
			claim := &metalv1.ServerClaim{
				ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "web"},
				Spec:       metalv1.ServerClaimSpec{Power: metalv1.PowerOn},
			}
			mark := &metalv1.RestoredStatus{SavedAt: metav1.NewMicroTime(saved), LastResetTime: &metav1.MicroTime{Time: saved.Add(-time.Hour)}}
			server := &metalv1.Server{
				ObjectMeta: metav1.ObjectMeta{Name: "one"},
				Spec:       metalv1.ServerSpec{BMCRef: &corev1.LocalObjectReference{Name: "bmc"}},
				Status:     metalv1.ServerStatus{State: metalv1.ServerAvailable, Restored: mark},
			}
			for _, change := range test.edits {
				change(server, claim)
			}
			step := lifecycle.Next(lifecycle.Snapshot{Server: server, Claim: claim})
			if step.Action != lifecycle.Nothing || step.Release || step.State != server.Status.State {
				t.Errorf("while it is held: %+v", step)
			}
			diff := &restorehold.Diff{}
			state := pool.Snapshot{Servers: map[string]*metalv1.Server{server.Name: server}, Claims: []*metalv1.ServerClaim{claim}}
			comparePool(state, &berthv1.HubRestore{}, diff, saved.Add(2*time.Hour))
			var got []string
			for _, difference := range diff.Differences {
				got = append(got, fmt.Sprint(difference.Destructive, " ", difference.Then))
			}
			if diff.Servers != 1 || len(got) != min(len(test.want), 1) || !strings.HasPrefix(strings.Join(got, ""), test.want) {
				t.Errorf("%d servers with %q, want %q", diff.Servers, got, test.want)
			}
		})
	}
}

func TestAServerWhoseBMCIsSilentIsNotTakenAsUnchanged(t *testing.T) {
	server := &metalv1.Server{
		Spec:   metalv1.ServerSpec{BMCRef: &corev1.LocalObjectReference{Name: "bmc"}},
		Status: metalv1.ServerStatus{PowerState: lifecycle.PowerUnknown, Restored: &metalv1.RestoredStatus{}},
	}
	if whyUnseen(server) == nil {
		t.Error("it counts as seen")
	}
}
