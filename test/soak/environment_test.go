package soak

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/simulator"
	"berth.dev/berth/test/harness"
)

// The processes that can be killed.
const (
	hub         = "hub"
	agent       = "agent"
	controllers = "controllers"
)

const (
	memberName = "paris"
	bmcCount   = 4
	// settleTimeout allows for clients that have backed off for a minute, after many kills.
	settleTimeout = 3 * time.Minute
)

// environment is a hub with a member, its agent, simulated BMCs and a registry to boot them from.
type environment struct {
	*processes

	// hub and member are only connections, which outlast any kill.
	hub, member *harness.Hub
	dnsAddress  string
	image       string

	ledger    ledger
	history   *history
	passwords map[string]string
}

// newEnvironment runs the controllers in the hub. If a command is given, that runs them apart, and the agent and BMCs too.
func newEnvironment(t testing.TB, apart ...string) *environment {
	t.Helper()
	w := &environment{processes: newProcesses(t), dnsAddress: harness.FreeDNSAddress(t), ledger: newLedger(), passwords: map[string]string{}}
	registry := harness.NewRegistry(t, nil)
	w.image = registry.Host + "/os/small:1"
	harness.PushBootImage(t, w.image, map[string]harness.Layers{"amd64": {"iso": "a disc"}})

	dir, berth := w.hubDir, []string{harness.Berth()}
	up := slices.Concat(berth, harness.UpArgs(dir, "--listen", harness.FreeDNSAddress(t)))
	serving := []string{
		"--dns-listen", w.dnsAddress, "--dns-zone=test:z.test", "--shutdown-grace=1s",
		"--boot-listen", harness.FreeDNSAddress(t), "--boot-registry", registry.Host + "/os", "--boot-cache-dir", t.TempDir(),
	}
	w.lines[hub] = append(up, serving...)
	if len(apart) > 0 {
		berth = apart
		w.lines[hub] = append(up, "--controllers=none")
	}
	w.start(hub)
	w.member = harness.MustUp(t, t.TempDir(), "--controllers=none")
	w.awaitStart(hub)
	var err error
	w.hub, err = harness.Connect(dir)
	harness.Must(w, err)
	w.history = newHistory(followStore(t, dir))
	if len(apart) > 0 {
		installed, err := w.hub.AsInstalled("all")
		harness.Must(w, err)
		run := []string{"run", "--kubeconfig", installed, "--leader-elect", "-n", "berth-system"}
		w.lines[controllers] = slices.Concat(berth, run, harness.FreePorts, serving)
		w.start(controllers)
	}

	w.lines[agent] = slices.Concat(berth, []string{"agent", "--kubeconfig", w.member.Kubeconfig()})
	harness.RunBerth(w, "join", "--kubeconfig", w.member.Kubeconfig(), "--hub", w.hub.Kubeconfig(), "--name", memberName, "--lease=10s",
		"--label", "member=true").Succeeded(w)
	w.start(agent)
	harness.RunBerth(w, "accept", memberName, "--kubeconfig", w.hub.Kubeconfig(), "--timeout=1m").Succeeded(w)

	const bmcs = "BMCs"
	w.lines[bmcs] = slices.Concat(berth, []string{"sim", "bmc", "--http", fmt.Sprint("--count=", bmcCount), "--power-delay=100ms"})
	simulator := w.start(bmcs)
	harness.Must(w, simulator.Await("it served", func() bool {
		return strings.Contains(simulator.Stderr.String(), "Serving") && strings.Count(simulator.Stdout.String(), "kind: BMC\n") == bmcCount
	}))
	w.hub.MustApply(t, simulator.Stdout.String(), baseObjects)
	return w
}

// list reads a kind from the hub or the member.
func list[L any, P interface {
	*L
	client.ObjectList
}](w *environment, from *harness.Hub, options ...client.ListOption) P {
	w.Helper()
	objects := P(new(L))
	harness.Must(w, from.Client.List(w.Context(), objects, options...))
	return objects
}

// bmcs has the simulator's address by the name of each BMC's Server.
func (w *environment) bmcs() map[string]string {
	addresses := map[string]string{}
	for _, bmc := range list[metalv1.BMCList](w, w.hub).Items {
		addresses[bmc.Name+"-system-0"] = fmt.Sprintf("http://127.0.0.1:%d/sim", bmc.Spec.Protocol.Port)
	}
	return addresses
}

func (w *environment) setFault(bmc string, fault simulator.Fault) {
	w.Helper()
	_, err := httpRequest(http.DefaultClient, http.MethodPut, bmc+"/fault", string(fault))
	harness.Must(w, err)
}

func (w *environment) clearBMCFaults() {
	w.Helper()
	for _, bmc := range w.bmcs() {
		w.setFault(bmc, simulator.NoFault)
	}
}

func (w *environment) machine(bmc string) simulator.Machine {
	w.Helper()
	var state simulator.State
	answer, err := httpRequest(http.DefaultClient, http.MethodGet, bmc, "")
	harness.Must(w, err, json.Unmarshal(answer, &state))
	return state.Machines[0]
}

func httpRequest(c *http.Client, method, address, body string) ([]byte, error) {
	request, err := http.NewRequest(method, address, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := c.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, errors.New(address + " answers " + response.Status)
	}
	return io.ReadAll(response.Body)
}
