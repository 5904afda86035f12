package redfish

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stmcginnis/gofish"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
)

func TestADriveIsErasedOnlyOnceItsTaskHasEndedWell(t *testing.T) {
	const toJob = `"Messages": [{"MessageId": "Base.OperationTransitionedToJob", "MessageArgs": ["/job"]}]`
	for name, c := range map[string]struct {
		status int
		body   string
		want   metalv1.EraseState
	}{
		"completed":       {http.StatusOK, `{"TaskState": "Completed"}`, metalv1.EraseDone},
		"running":         {http.StatusAccepted, "", metalv1.EraseRunning},
		"killed":          {http.StatusOK, `{"TaskState": "Killed"}`, metalv1.EraseFailed},
		"with a warning":  {http.StatusOK, `{"TaskState": "Completed", "TaskStatus": "Warning"}`, metalv1.EraseFailed},
		"passed to a job": {http.StatusOK, `{"TaskState": "Completed", ` + toJob + `}`, metalv1.EraseRunning},
		"forgotten":       {http.StatusNotFound, "{}", metalv1.ErasePending},
	} {
		bmc := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/task" {
				fmt.Fprint(w, "{}")
				return
			}
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
		}))
		t.Cleanup(bmc.Close)
		erase := &metalv1.DriveErase{State: metalv1.EraseRunning, Task: "/task", Starts: 1}
		check(t, name, pollErase(must(gofish.ConnectDefault(bmc.URL)), erase), nil)
		check(t, name, erase.State, c.want)
	}
}
