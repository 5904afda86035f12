package simulator

import (
	"fmt"
	"net/http"
	"strconv"
	"time"
)

const erasesURI = root + "/TaskService/Erases"

// erasure is a task that takes as long as a change of power.
type erasure struct {
	machine *Machine
	ends    time.Time
	// state is empty once the BMC has forgotten the task.
	state string
}

func (b *BMC) erase(w http.ResponseWriter, _ *http.Request, m *Machine) {
	for _, e := range b.erasures {
		if e.machine == m && e.state == "Running" {
			replyError(w, http.StatusConflict, "the drive is being erased")
			return
		}
	}
	b.erasures = append(b.erasures, &erasure{m, time.Now().Add(b.options.PowerDelay), "Running"})
	m.History = append(m.History, "SecureErase")
	uri := fmt.Sprintf("%s/%d", erasesURI, len(b.erasures)-1)
	w.Header().Set("Location", uri)
	reply(w, http.StatusAccepted, resource(uri, "Task", object{"TaskState": "Running"}))
}

func (b *BMC) advanceErasures() {
	for _, e := range b.erasures {
		if e.state != "Running" || time.Now().Before(e.ends) || b.state.Fault == SlowErase {
			continue
		}
		e.state = "Exception"
		if b.state.Fault != FailErase && (e.machine.guest == nil || e.machine.guest.wipe() == nil) {
			e.state = "Completed"
			e.machine.History = append(e.machine.History, "erased")
		}
	}
}

func (b *BMC) getErasure(w http.ResponseWriter, r *http.Request) {
	i, err := strconv.ParseUint(r.PathValue("id"), 10, 31)
	if err != nil || int(i) >= len(b.erasures) || b.erasures[i].state == "" {
		replyError(w, http.StatusNotFound, "no such task")
		return
	}
	task := object{"TaskState": b.erasures[i].state}
	if b.erasures[i].state == "Exception" {
		task["Messages"] = []object{{"Message": "the drive is frozen"}}
	}
	reply(w, http.StatusOK, resource(r.URL.Path, "Task", task))
}
