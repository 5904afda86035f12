package harness

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const ownNetworkVariable = "BERTH_TEST_OWN_NETWORK"

// InOwnNetwork runs the test again in a new network namespace, and reports whether this is that run. It needs root.
// There a test has every port, and can reach nothing but what it starts.
func InOwnNetwork(t *testing.T) bool {
	t.Helper()
	if os.Getenv(ownNetworkVariable) != "" {
		MustRun(t, "ip", "link", "set", "lo", "up")
		return true
	}
	Berth()
	cmd := exec.Command("unshare", "--net", os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), ownNetworkVariable+"=1"), diesWithParent()
	output, err := cmd.CombinedOutput()
	t.Logf("%s", output)
	if err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Fatal("the run in a network namespace failed: ", err)
	}
	return false
}

// MustRun runs a program to its end, and returns what it wrote. The test ends if that fails.
func MustRun(t testing.TB, line ...string) string {
	t.Helper()
	output, err := exec.Command(line[0], line[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(line, " "), err, output)
	}
	return string(output)
}

// Host is a further network namespace, with a link of its own to the test's.
type Host struct {
	// Address is its end of that link.
	Address string
	// Enter, put before a command line, runs that in the host.
	Enter []string

	pid string
}

// NewHost is for a test that is InOwnNetwork. Each host needs another number.
func NewHost(t testing.TB, number int) *Host {
	t.Helper()
	holder := MustStart(t, "unshare", "--net", "sh", "-c", "echo ready; exec sleep infinity")
	Must(t, holder.AwaitOutput("ready"))
	h := &Host{Address: fmt.Sprintf("10.250.%d.2", number), pid: strconv.Itoa(holder.Cmd.Process.Pid)}
	h.Enter = []string{"nsenter", "--net", "--target", h.pid}
	link := fmt.Sprint("host", number)
	const script = "ip link add %[1]s type veth peer name test netns %s; ip address add 10.250.%d.1/24 dev %[1]s; ip link set %[1]s up"
	MustRun(t, "sh", "-ec", fmt.Sprintf(script, link, h.pid, number))
	h.Shell(t, "ip link set lo up; ip address add "+h.Address+"/24 dev test; ip link set test up")
	return h
}

// Shell runs a script in the host.
func (h *Host) Shell(t testing.TB, script string) string {
	t.Helper()
	return MustRun(t, slices.Concat(h.Enter, []string{"sh", "-ec", script})...)
}

// Connect joins two hosts by a link named wan, on which this one is 10.251.0.1 and the other 10.251.0.2.
func (h *Host) Connect(t testing.TB, other *Host) {
	t.Helper()
	h.Shell(t, "ip link add wan type veth peer name wan netns "+other.pid+"; ip address add 10.251.0.1/24 dev wan; ip link set wan up")
	other.Shell(t, "ip address add 10.251.0.2/24 dev wan; ip link set wan up")
}

// Lose drops that percentage of the packets that come in over wan, and counts them.
func (h *Host) Lose(t testing.TB, percent int) {
	t.Helper()
	chance := fmt.Sprint("numgen random mod 100 < ", percent)
	if percent == 100 {
		chance = ""
	}
	h.Shell(t, fmt.Sprintf(`nft -f - <<END
flush ruleset
table ip wan {
  chain in { type filter hook input priority 0; iifname wan %s counter drop; }
}
END`, chance))
}
