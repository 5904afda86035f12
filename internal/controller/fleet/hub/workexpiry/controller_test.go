package workexpiry

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/internal/controller/fleet/protocol"
)

func TestExpiryOf(t *testing.T) {
	completed := time.Unix(1e9, 0)
	setTTL := func(seconds *int64) func(*workv1.ManifestWork) {
		return func(w *workv1.ManifestWork) { w.Spec.DeleteOption.TTLSecondsAfterFinished = seconds }
	}
	for name, c := range map[string]struct {
		edit func(*workv1.ManifestWork)
		// want is zero for a work that never expires.
		want time.Duration
	}{
		"a completed work": {func(*workv1.ManifestWork) {}, time.Minute},
		"a huge TTL":       {setTTL(new(int64(1 << 62))), maxTTLSeconds * time.Second},
		"no TTL":           {setTTL(nil), 0},
		"a running one":    {func(w *workv1.ManifestWork) { w.Status.Conditions[0].Status = metav1.ConditionFalse }, 0},
		"an edited one":    {func(w *workv1.ManifestWork) { w.Generation++ }, 0},
		"a set's":          {func(w *workv1.ManifestWork) { w.Annotations = map[string]string{protocol.SetAnnotation: "shop.web"} }, 0},
	} {
		work := &workv1.ManifestWork{}
		work.Spec.DeleteOption = &workv1.DeleteOption{TTLSecondsAfterFinished: new(int64(60))}
		work.Status.Conditions = []metav1.Condition{
			{Type: workv1.WorkComplete, Status: metav1.ConditionTrue, LastTransitionTime: metav1.NewTime(completed)},
		}
		c.edit(work)
		expiry, expires := expiryOf(work)
		if expires != (c.want > 0) || (expires && expiry.Sub(completed) != c.want) {
			t.Errorf("%s: got %s, %t, want %s after its completion", name, expiry, expires, c.want)
		}
	}
}
