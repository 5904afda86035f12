package conditions

import (
	"errors"
	"fmt"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
)

func TestAResultReadsBackUntilTheSpecChanges(t *testing.T) {
	for name, c := range map[string]struct {
		err  error
		want status.Outcome
	}{
		"success":         {nil, status.Outcome{}},
		"a wait":          {reconcile.Waiting("Slow", "soon"), status.Waiting("Slow", "soon")},
		"an invalid spec": {Invalid("edit it"), status.Stalled(ReasonInvalid, "edit it")},
		"a refused image": {reconcile.Stalled(ReasonVersionRefused, "too old"), status.Stalled(ReasonVersionRefused, "too old")},
		"a failure":       {errors.New("no route"), status.Waiting("Error", "no route")},
	} {
		cluster := specs.Cluster{PerconaServerMySQL: &perconav1.PerconaServerMySQL{}}
		SetResult(cluster, Applied, c.err)
		if got := Result(cluster, Applied); got != c.want {
			t.Errorf("%s: got %+v", name, got)
		}
		cluster.Generation++
		if got := Result(cluster, Applied); got != status.NotReconciled {
			t.Errorf("%s, after an edit: got %+v", name, got)
		}
	}
}

func TestClassify(t *testing.T) {
	notOwned := Classify(fmt.Errorf("Service db: %w", kube.ErrNotOwned), time.Minute)
	if wait, ok := errors.AsType[reconcile.WaitingError](notOwned); !ok || wait.Reason != kube.ReasonNotOwned || wait.Delay != time.Minute {
		t.Errorf("an object of another owner: got %#v", notOwned)
	}
	refused := &apierrors.StatusError{ErrStatus: metav1.Status{Reason: metav1.StatusReasonInvalid}}
	if got := reconcile.OutcomeOf(Classify(refused, 0)); got.State != status.StateStalled {
		t.Errorf("an object that the API server refuses: got %+v", got)
	}
	if !reconcile.IsFailure(Classify(errors.New("no route"), 0)) {
		t.Error("another failure is not retried")
	}
}
