package progress

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
)

// refusalInterval keeps requests that need no credentials from causing many writes.
const refusalInterval = 5 * time.Second

// Requester is who wants a server's iPXE script.
type Requester struct {
	MAC     string
	Address netip.Addr
}

// Identity is what, beside its UUID, a server is known by. Each list that is not empty must match.
type Identity struct {
	macs     []string
	networks []netip.Prefix
}

// IdentityOf takes the annotation if there is one, and otherwise the ports that the BMC lists.
func IdentityOf(server *metalv1.Server) (Identity, error) {
	var id Identity
	for entry := range strings.FieldsSeq(strings.ReplaceAll(server.Annotations[metalv1.BootFromAnnotation], ",", " ")) {
		if address, err := netip.ParseAddr(entry); err == nil {
			id.networks = append(id.networks, netip.PrefixFrom(address, address.BitLen()))
		} else if network, err := netip.ParsePrefix(entry); err == nil {
			id.networks = append(id.networks, network)
		} else if mac := canonicalMAC(entry); mac != "" {
			id.macs = append(id.macs, mac)
		} else {
			return Identity{}, fmt.Errorf("the annotation %s of server %s has %.60q: list MACs, addresses or networks",
				metalv1.BootFromAnnotation, server.Name, entry)
		}
	}
	if len(id.macs) == 0 {
		for _, port := range server.Status.NetworkInterfaces {
			if mac := canonicalMAC(port.MACAddress); mac != "" {
				id.macs = append(id.macs, mac)
			}
		}
	}
	if len(id.macs)+len(id.networks) == 0 {
		return Identity{}, fmt.Errorf("the BMC of server %s lists no network ports, and its UUID alone proves nothing: "+
			"put its MAC in its annotation %s", server.Name, metalv1.BootFromAnnotation)
	}
	return id, nil
}

// canonicalMAC is empty for text that is no MAC.
func canonicalMAC(text string) string {
	mac, _ := net.ParseMAC(text)
	return mac.String()
}

// Verdict is the answer to a request for the script.
type Verdict int

// The verdicts.
const (
	// Skip sends the machine on to its next boot device.
	Skip Verdict = iota
	// Retry has it ask again, while berth finds out whether it has really restarted.
	Retry
	Grant
)

// Admit decides on a request for the script, and records that in the claim's status. A Grant comes with the boot's new token.
func Admit(server *metalv1.Server, claim *metalv1.ServerClaim, requester Requester, now time.Time) (_ Verdict, token string) {
	verdict, why := authorize(server, claim, requester, now)
	switch verdict {
	case Grant:
		claim.Status.Boot.Address = requester.Address.String()
		token = IssueToken(claim.Status.Boot)
		Advance(claim, metalv1.StageScriptFetched, now)
	case Retry:
		RecordRefusal(claim, why, now)
	}
	return verdict, token
}

// RecordRefusal puts into the claim's status why a request was refused, unless another refusal was recorded just before.
func RecordRefusal(claim *metalv1.ServerClaim, why string, now time.Time) {
	boot := claim.Status.Boot
	if boot != nil && (boot.Refused == nil || now.Sub(boot.Refused.Time.Time) >= refusalInterval) {
		boot.Refused = &metalv1.BootRefusal{Time: metav1.NewTime(now), Message: why}
	}
}

// authorize gives the script, and with it the token, to one requester for each boot. It says why for a Retry.
func authorize(server *metalv1.Server, claim *metalv1.ServerClaim, requester Requester, now time.Time) (_ Verdict, why string) {
	boot := claim.Status.Boot
	if boot == nil || boot.Image == nil || claim.BootsFromDisk() || claim.Spec.Power != metalv1.PowerOn {
		return Skip, ""
	}
	if boot.TokenHash != "" && boot.Address == "" {
		// The token went to the BMC, so this boot needs no script.
		return Skip, ""
	}
	id, err := IdentityOf(server)
	mac := canonicalMAC(requester.MAC)
	refusal := fmt.Sprintf("a request from %s got no script, because ", requester.Address)
	switch {
	case err != nil:
		return Retry, refusal + err.Error()
	case len(id.networks) > 0 && !slices.ContainsFunc(id.networks, func(n netip.Prefix) bool { return n.Contains(requester.Address) }):
		return Retry, refusal + "that address is not in the server's annotation " + metalv1.BootFromAnnotation
	case len(id.macs) > 0 && !slices.Contains(id.macs, mac):
		return Retry, refusal + fmt.Sprintf("its MAC %q is none of the server's, which the annotation %s can list",
			mac, metalv1.BootFromAnnotation)
	case boot.Address != "" && (boot.Address != requester.Address.String() || Reached(boot, metalv1.StageKernelFetched)):
		return Retry, refusal + boot.Address + " has taken this boot, and the BMC shows no restart since"
	case !IsOpen(claim, now):
		return Retry, refusal + "the time for this boot is over"
	}
	return Grant, ""
}
