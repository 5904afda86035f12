// Package simulator simulates BMCs that speak Redfish, for tests and for people without hardware.
package simulator

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
)

// Fault is a way for a BMC to misbehave.
type Fault string

// The faults.
const (
	NoFault        Fault = "none"
	Hang           Fault = "hang"
	Unauthorized   Fault = "401"
	ServerError    Fault = "500"
	IgnoreShutdown Fault = "ignore-shutdown"
	FailErase      Fault = "fail-erase"
	SlowErase      Fault = "slow-erase" // no erase ends while it lasts
	RefuseMedia    Fault = "refuse-media"
)

// Faults lists them all.
var Faults = []Fault{NoFault, Hang, Unauthorized, ServerError, IgnoreShutdown, FailErase, SlowErase, RefuseMedia}

// Quirk is a way in which real BMCs differ.
type Quirk string

// The quirks.
const (
	NoSessions   Quirk = "no-sessions"
	NoUUID       Quirk = "no-uuid"
	GPUBaseboard Quirk = "gpu-baseboard"
	Reversed     Quirk = "reversed" // lists its systems last first
	NoBootMode   Quirk = "no-boot-mode"
	UnquotedETag Quirk = "unquoted-etag"
	NoIfMatch    Quirk = "no-if-match"
	GzipETag     Quirk = "gzip-etag"
	Tasks        Quirk = "tasks"
	NoErase      Quirk = "no-erase"
	NoBootURI    Quirk = "no-boot-uri"
	ManagerMedia Quirk = "manager-media" // has the first machine's virtual drive under the manager, and takes PATCH for it
)

// Quirks lists them all.
var Quirks = []Quirk{
	NoSessions, NoUUID, GPUBaseboard, Reversed, NoBootMode, UnquotedETag, NoIfMatch, GzipETag, Tasks, NoErase, NoBootURI, ManagerMedia,
}

// Options describe a BMC.
type Options struct {
	// Name makes its UUIDs and serial numbers.
	Name               string
	Username, Password string
	// Vendor is the manufacturer. Dell Inc., HPE, Lenovo and Supermicro behave as theirs do.
	Vendor  string
	Systems int
	Running bool
	// PowerDelay is how long powering on and shutting down take.
	PowerDelay time.Duration
	Quirks     []Quirk
}

// Machine is one simulated system.
type Machine struct {
	Power        string   `json:"power"`
	LED          string   `json:"indicatorLED"`
	BootOverride string   `json:"bootOverride"`
	BootOrder    []string `json:"bootOrder"`
	// BootURI is for UEFI HTTP boot, and Media is the disc in its virtual drive.
	BootURI string `json:"bootURI,omitempty"`
	Media   string `json:"media,omitempty"`
	// History lists each reset and erase that was asked for, and each boot with its source.
	History []string `json:"history"`

	bootMode, bootEnabled string
	version               int
	// booted is zero until its first boot.
	booted time.Time
	// next is the power state that it reaches at the given time.
	next string
	at   time.Time
	// guest is nil unless QEMU runs it.
	guest *guest
}

// State is what GET /sim returns.
type State struct {
	Fault    Fault `json:"fault"`
	Logins   int   `json:"logins"`
	Sessions int   `json:"sessions"`
	Restarts int   `json:"restarts"`
	// Hung counts the requests that have been made to hang.
	Hung     int       `json:"hung"`
	Machines []Machine `json:"machines"`
}

// BMC is an http.Handler. Beside Redfish it serves GET /sim and PUT /sim/fault, with no credentials.
type BMC struct {
	options Options
	routes  *http.ServeMux

	mu    sync.Mutex
	state State
	// changed is closed when the fault changes, to end a hang.
	changed chan struct{}
	// sessions holds each session's token by its ID.
	sessions map[string]string
	tasks    []func()
	erasures []*erasure
}

// New returns a BMC with no fault.
func New(options Options) *BMC {
	b := &BMC{options: options, state: State{Fault: NoFault}, changed: make(chan struct{}), sessions: map[string]string{}}
	for range options.Systems {
		m := Machine{
			Power:        "Off",
			LED:          "Off",
			BootOverride: "None",
			BootOrder:    []string{"Disk", "Network"},
			bootMode:     "Legacy",
			bootEnabled:  "Disabled",
		}
		if options.Running {
			m.Power = "On"
		}
		b.state.Machines = append(b.state.Machines, m)
	}
	b.routes = b.newRoutes()
	return b
}

func (b *BMC) has(quirk Quirk) bool { return slices.Contains(b.options.Quirks, quirk) }

func (b *BMC) uuidOf(part string) uuid.UUID {
	return uuid.NewSHA1(uuid.NameSpaceOID, []byte(b.options.Name+"/"+part))
}

func (b *BMC) macOf(system string) string {
	id := b.uuidOf(system)
	return "02:" + strings.ReplaceAll(fmt.Sprintf("% X", id[:5]), " ", ":")
}

// SetFault takes effect at once, also for requests that hang.
func (b *BMC) SetFault(fault Fault) {
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.changed)
	b.state.Fault = fault
	b.changed = make(chan struct{})
}

// State returns a copy.
func (b *BMC) State() State {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.advance()
	state := b.state
	state.Sessions = len(b.sessions)
	state.Machines = slices.Clone(state.Machines)
	return state
}

func (b *BMC) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Reading the body first also lets the server notice a client that gives up on a hang.
	body, _ := io.ReadAll(io.LimitReader(r.Body, 1<<20))
	r.Body = io.NopCloser(strings.NewReader(string(body)))
	r.URL.Path = strings.TrimSuffix(r.URL.Path, "/")
	switch r.Method + " " + r.URL.Path {
	case "GET /sim":
		reply(w, http.StatusOK, b.State())
	case "PUT /sim/fault":
		fault := Fault(strings.TrimSpace(string(body)))
		if !slices.Contains(Faults, fault) {
			replyError(w, http.StatusBadRequest, fmt.Sprint("the fault must be one of ", Faults))
			return
		}
		b.SetFault(fault)
	default:
		b.serveRedfish(w, r)
	}
}

func (b *BMC) serveRedfish(w http.ResponseWriter, r *http.Request) {
	b.mu.Lock()
	for b.state.Fault == Hang {
		changed := b.changed
		b.state.Hung++
		b.mu.Unlock()
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
		b.mu.Lock()
	}
	defer b.mu.Unlock()
	b.advance()
	public := r.URL.Path == "/redfish" || r.URL.Path == root
	switch login := r.Method == http.MethodPost && r.URL.Path == sessionsURI; {
	case b.state.Fault == ServerError:
		replyError(w, http.StatusInternalServerError, "a simulated fault")
	case !public && (b.state.Fault == Unauthorized || !login && !b.isAuthenticated(r)):
		w.Header().Set("WWW-Authenticate", "Basic")
		replyError(w, http.StatusUnauthorized, "not logged in")
	default:
		b.routes.ServeHTTP(w, r)
	}
}

func (b *BMC) isAuthenticated(r *http.Request) bool {
	for _, token := range b.sessions {
		if token == r.Header.Get("X-Auth-Token") {
			return true
		}
	}
	username, password, _ := r.BasicAuth()
	return username == b.options.Username && password == b.options.Password
}

func (b *BMC) logIn(w http.ResponseWriter, r *http.Request) {
	var login struct{ UserName, Password string }
	switch err := json.NewDecoder(r.Body).Decode(&login); {
	case b.has(NoSessions):
		replyError(w, http.StatusMethodNotAllowed, "there are no sessions")
	case err != nil || login.UserName != b.options.Username || login.Password != b.options.Password:
		replyError(w, http.StatusUnauthorized, "wrong user name or password")
	default:
		b.state.Logins++
		id := fmt.Sprint(b.state.Logins)
		b.sessions[id] = rand.Text()
		w.Header().Set("X-Auth-Token", b.sessions[id])
		w.Header().Set("Location", sessionsURI+"/"+id)
		reply(w, http.StatusCreated, resource(sessionsURI+"/"+id, "Session", object{"UserName": login.UserName}))
	}
}

func reply[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value)
}

func replyError(w http.ResponseWriter, status int, message string) {
	reply(w, status, object{"error": object{"code": "Base.1.0.GeneralError", "message": message}})
}
