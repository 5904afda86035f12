package simulator

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

var (
	resetTypes  = []string{"On", "ForceOn", "ForceOff", "GracefulShutdown", "GracefulRestart", "ForceRestart", "PowerCycle", "PushPowerButton"}
	bootTargets = []string{"None", "Pxe", "Hdd", "Cd", "UefiHttp"}
)

func (m *Machine) etag() string { return fmt.Sprintf(`"%d"`, m.version) }

// advance ends the power changes whose time has come.
func (b *BMC) advance() {
	b.advanceErasures()
	for i := range b.state.Machines {
		if m := &b.state.Machines[i]; m.next != "" && !time.Now().Before(m.at) {
			m.Power = m.next
			m.next = ""
			if m.Power == "On" {
				b.boot(m)
			}
			m.version++
		}
	}
}

// PressPower starts or restarts a machine as a person at the rack would. They are numbered from 0.
func (b *BMC) PressPower(machine int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.state.Machines[machine].next = "On"
	b.state.Machines[machine].at = time.Now()
}

func (b *BMC) boot(m *Machine) {
	source := "Hdd"
	if m.bootEnabled != "Disabled" && m.BootOverride != "None" {
		source = m.BootOverride
	}
	m.History = append(m.History, "boot "+source+" "+m.bootMode)
	m.booted = time.Now()
	if m.bootEnabled == "Once" {
		m.bootEnabled = "Disabled"
		m.BootOverride = "None"
	}
	if m.guest != nil {
		m.guest.start(boot{source, m.Media, m.BootURI}, func(ended *run, restarts bool) {
			b.mu.Lock()
			defer b.mu.Unlock()
			if m.guest.run != ended {
				return
			}
			m.version++
			if restarts {
				b.boot(m)
			} else {
				m.Power = "Off"
				m.guest.run = nil
			}
		})
	}
}

func (b *BMC) reset(w http.ResponseWriter, r *http.Request, m *Machine) {
	var request struct{ ResetType string }
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil || !slices.Contains(resetTypes, request.ResetType) ||
		request.ResetType == "PushPowerButton" && b.options.Vendor == "Lenovo" {
		replyError(w, http.StatusBadRequest, "that ResetType is not supported")
		return
	}
	b.perform(w, func() { b.changePower(m, request.ResetType) })
}

func (b *BMC) changePower(m *Machine, reset string) {
	m.History = append(m.History, reset)
	running := m.Power != "Off"
	switch {
	case reset == "ForceOff":
		m.Power = "Off"
		m.next = ""
		if m.guest != nil {
			m.guest.stop()
		}
	case reset == "GracefulShutdown" || (reset == "PushPowerButton" && running):
		switch {
		case !running || b.state.Fault == IgnoreShutdown:
		case m.guest == nil || m.guest.run == nil:
			b.beginTransition(m, "PoweringOff", "Off")
		default:
			m.guest.pressButton()
		}
	case !running || !strings.HasSuffix(reset, "On"):
		b.beginTransition(m, "PoweringOn", "On")
	}
}

func (b *BMC) beginTransition(m *Machine, during, next string) {
	m.Power = during
	m.next = next
	m.at = time.Now().Add(b.options.PowerDelay)
	// A guest must start even if nobody asks about it.
	time.AfterFunc(b.options.PowerDelay, func() { b.State() })
}

type bootChange struct {
	BootSourceOverrideEnabled, BootSourceOverrideTarget, BootSourceOverrideMode string
	BootOrder                                                                   []string
	URI                                                                         string `json:"HttpBootUri"`
}

func (b *BMC) patch(w http.ResponseWriter, r *http.Request, m *Machine) {
	var change struct {
		IndicatorLED string
		Boot         bootChange
	}
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&change); err != nil {
		replyError(w, http.StatusBadRequest, err.Error())
		return
	}
	wanted := m.etag()
	if b.has(UnquotedETag) {
		wanted = strings.Trim(wanted, `"`)
	} else if b.has(NoIfMatch) {
		wanted = ""
	}
	boot := change.Boot
	given := r.Header.Get("If-Match")
	problem := b.validateBootChange(m, boot)
	switch {
	case given == "" && wanted != "":
		replyError(w, http.StatusPreconditionRequired, "If-Match is required")
	case given != wanted:
		replyError(w, http.StatusPreconditionFailed, "If-Match is not the ETag")
	case !slices.Contains([]string{"", "Lit", "Blinking", "Off"}, change.IndicatorLED):
		replyError(w, http.StatusBadRequest, "IndicatorLED must be Lit, Blinking or Off")
	case problem != "":
		replyError(w, http.StatusBadRequest, problem)
	default:
		b.perform(w, func() {
			m.LED = cmp.Or(change.IndicatorLED, m.LED)
			b.changeBoot(m, boot)
		})
	}
}

func (b *BMC) validateBootChange(m *Machine, boot bootChange) string {
	switch target, mode := boot.BootSourceOverrideTarget, boot.BootSourceOverrideMode; {
	case target != "" && !slices.Contains(bootTargets, target):
		return "that BootSourceOverrideTarget is not supported"
	case boot.URI != "" && b.has(NoBootURI):
		return "there is no HttpBootUri"
	case mode != "" && b.has(NoBootMode):
		return "there is no BootSourceOverrideMode"
	case b.options.Vendor == "HPE" && (mode == m.bootMode || target == "None" && boot.BootSourceOverrideEnabled != ""):
		return "the change is redundant"
	}
	return ""
}

func (b *BMC) changeBoot(m *Machine, boot bootChange) {
	mode := boot.BootSourceOverrideMode
	if b.options.Vendor == "Dell Inc." && mode == m.bootMode {
		m.History = append(m.History, "lifecycle job")
	}
	if b.options.Vendor == "Supermicro" && boot.BootSourceOverrideTarget != "" {
		m.bootMode = "Legacy"
	}
	m.bootMode = cmp.Or(mode, m.bootMode)
	m.bootEnabled = cmp.Or(boot.BootSourceOverrideEnabled, m.bootEnabled)
	m.BootOverride = cmp.Or(boot.BootSourceOverrideTarget, m.BootOverride)
	m.BootURI = cmp.Or(boot.URI, m.BootURI)
	if boot.BootOrder != nil {
		m.BootOrder = boot.BootOrder
	}
	m.version++
}

// perform makes a change at once or, as a task, only when that is followed to its end.
func (b *BMC) perform(w http.ResponseWriter, change func()) {
	if !b.has(Tasks) {
		change()
		w.WriteHeader(http.StatusNoContent)
		return
	}
	b.tasks = append(b.tasks, change)
	uri := fmt.Sprintf("%s/TaskService/Tasks/%d", root, len(b.tasks)-1)
	w.Header().Set("Location", uri)
	reply(w, http.StatusAccepted, resource(uri, "Task", object{"TaskState": "Running"}))
}

func (b *BMC) getTask(w http.ResponseWriter, r *http.Request) {
	task := object{"TaskState": "Completed"}
	if b.options.Vendor == "Lenovo" {
		job := root + "/JobService/Jobs/" + r.PathValue("id")
		task["Messages"] = []object{{"MessageId": "Update.1.0.OperationTransitionedToJob", "MessageArgs": []string{job}}}
	} else {
		b.finish(r.PathValue("id"))
	}
	reply(w, http.StatusOK, resource(r.URL.Path, "Task", task))
}

func (b *BMC) getJob(w http.ResponseWriter, r *http.Request) {
	b.finish(r.PathValue("id"))
	reply(w, http.StatusOK, resource(r.URL.Path, "Job", object{"JobState": "Completed"}))
}

func (b *BMC) finish(id string) {
	if i, err := strconv.ParseUint(id, 10, 31); err == nil && int(i) < len(b.tasks) && b.tasks[i] != nil {
		b.tasks[i]()
		b.tasks[i] = nil
	}
}
