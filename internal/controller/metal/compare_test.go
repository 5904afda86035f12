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
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/runtime/restorehold"
)

func TestCompareSaysWhatFollowsAHold(t *testing.T) {
	saved := time.Date(2030, time.March, 4, 5, 6, 7, 0, time.UTC)
	type edit = func(*metalv1.Server, *metalv1.ServerClaim)
	power := func(then, now string) edit {
		return func(s *metalv1.Server, _ *metalv1.ServerClaim) {
			s.Status.Restored.PowerState, s.Status.PowerState = then, now
		}
	}
	erases := func(holds bool, reason string) edit {
		return func(s *metalv1.Server, _ *metalv1.ServerClaim) {
			s.Spec.ErasePolicy = metalv1.EraseBetweenClaims
			serverConditions(s).Set(lifecycle.ConditionErased, holds, reason, "")
		}
	}
	claimed := func(s *metalv1.Server, c *metalv1.ServerClaim) {
		s.Spec.ServerClaimRef, s.Status.State, c.Spec.ServerRef = referenceTo(c), metalv1.ServerReserved, &corev1.LocalObjectReference{Name: s.Name}
	}
	deleted := func(_ *metalv1.Server, c *metalv1.ServerClaim) { c.DeletionTimestamp = &metav1.Time{Time: saved} }
	started := func(s *metalv1.Server, _ *metalv1.ServerClaim) {
		s.Status.Restored.LastResetTime.Time = saved.Add(time.Hour)
	}
	untold := func(s *metalv1.Server, _ *metalv1.ServerClaim) { s.Status.Restored.LastResetTime = nil }

	for name, c := range map[string]struct {
		edits []edit
		want  string
	}{
		"as it was":                 {[]edit{claimed, power("On", "On")}, ""},
		"free, and a claim waits":   {[]edit{power("Off", "Off")}, "false it gets one"},
		"handed out since":          {[]edit{power("Off", "On")}, "false nothing is done: it was found running"},
		"perhaps another's now":     {[]edit{claimed, power("On", "On"), started}, "false it is left as it is, and taken to be that claim's"},
		"released since":            {[]edit{claimed, power("On", "Off")}, "true it is powered on, and boots that claim's image"},
		"being released":            {[]edit{claimed, deleted, power("On", "On")}, "true it is shut down"},
		"to be erased":              {[]edit{claimed, deleted, power("On", "On"), erases(false, lifecycle.ReasonInUse)}, "true it is shut down, and its drives are erased"},
		"to be erased, and started": {[]edit{claimed, deleted, power("On", "On"), erases(false, lifecycle.ReasonInUse), started}, "false it may have had a claim"},
		"erasing, and running now":  {[]edit{claimed, deleted, power("Off", "On"), erases(false, lifecycle.ReasonErasing)}, "false it may have had a claim"},
		"erased, and untouched":     {[]edit{power("Off", "Off"), erases(true, lifecycle.ReasonErased)}, "false it gets one"},
		"erased, and used since":    {[]edit{power("Off", "Off"), erases(true, lifecycle.ReasonErased), started}, "false it may have had a claim"},
		"erased, and who knows":     {[]edit{power("Off", "Off"), erases(true, lifecycle.ReasonErased), untold}, "false it may have had a claim"},
		"switched on since": {[]edit{claimed, power("Off", "On"), func(_ *metalv1.Server, c *metalv1.ServerClaim) {
			c.Spec.Power = metalv1.PowerOff
		}}, "true it is shut down"},
		"installed, and off since": {[]edit{claimed, power("On", "Off"), func(_ *metalv1.Server, c *metalv1.ServerClaim) {
			c.Spec.Boot, c.Annotations = &metalv1.BootSpec{Policy: metalv1.BootOnce}, map[string]string{metalv1.InstalledAnnotation: "true"}
		}}, "false it is powered on, and starts from its disk"},
		"installed since": {[]edit{claimed, power("On", "On"), func(_ *metalv1.Server, c *metalv1.ServerClaim) {
			c.Spec.Boot = &metalv1.BootSpec{Policy: metalv1.BootOnce}
		}}, "true its next start runs the installer"},
		"with an operation": {[]edit{claimed, power("On", "On"), func(s *metalv1.Server, _ *metalv1.ServerClaim) {
			s.Annotations = map[string]string{metalv1.OperationAnnotation: string(metalv1.OperationForceOff)}
		}}, "true it is carried out"},
	} {
		t.Run(name, func(t *testing.T) {
			claim := &metalv1.ServerClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "web"}, Spec: metalv1.ServerClaimSpec{Power: metalv1.PowerOn}}
			server := &metalv1.Server{
				ObjectMeta: metav1.ObjectMeta{Name: "one"}, Spec: metalv1.ServerSpec{BMCRef: &corev1.LocalObjectReference{Name: "bmc"}},
				Status: metalv1.ServerStatus{State: metalv1.ServerAvailable, Restored: &metalv1.RestoredStatus{
					SavedAt: metav1.NewMicroTime(saved), LastResetTime: &metav1.MicroTime{Time: saved.Add(-time.Hour)},
				}},
			}
			for _, change := range c.edits {
				change(server, claim)
			}
			if step := lifecycle.Next(lifecycle.Facts{Server: server, Claim: claim}); step.Action != lifecycle.Nothing || step.Release || step.State != server.Status.State {
				t.Errorf("while it is held: %+v", step)
			}
			diff := &restorehold.Diff{}
			inventory{servers: map[string]*metalv1.Server{server.Name: server}, claims: []*metalv1.ServerClaim{claim}}.compare(&berthv1.HubRestore{}, diff)
			var got []string
			for _, difference := range diff.Differences {
				got = append(got, fmt.Sprint(difference.Destructive, " ", difference.Then))
			}
			if diff.Servers != 1 || len(got) != min(len(c.want), 1) || !strings.HasPrefix(strings.Join(got, ""), c.want) {
				t.Errorf("%d servers with %q, want %q", diff.Servers, got, c.want)
			}
		})
	}
}
