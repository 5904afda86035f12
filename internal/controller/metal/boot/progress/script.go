package progress

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
)

// Asker is who wants a server's iPXE script.
type Asker struct {
	MAC     string
	Address netip.Addr
}

// Identity is what, beside its UUID, a server is known by. Each list that is not empty must match.
type Identity struct {
	macs     []string
	networks []netip.Prefix
}

// IdentityOf takes the annotation if there is one, and otherwise the ports that the BMC lists.
func IdentityOf(server *metalv1.Server) (id Identity, _ error) {
	for entry := range strings.FieldsSeq(strings.ReplaceAll(server.Annotations[metalv1.BootFromAnnotation], ",", " ")) {
		if address, err := netip.ParseAddr(entry); err == nil {
			id.networks = append(id.networks, netip.PrefixFrom(address, address.BitLen()))
		} else if network, err := netip.ParsePrefix(entry); err == nil {
			id.networks = append(id.networks, network)
		} else if mac := plainMAC(entry); mac != "" {
			id.macs = append(id.macs, mac)
		} else {
			return id, fmt.Errorf("the annotation %s of server %s has %.60q: list MACs, addresses or networks", metalv1.BootFromAnnotation, server.Name, entry)
		}
	}
	if len(id.macs) == 0 {
		for _, port := range server.Status.NetworkInterfaces {
			if mac := plainMAC(port.MACAddress); mac != "" {
				id.macs = append(id.macs, mac)
			}
		}
	}
	if len(id.macs)+len(id.networks) == 0 {
		return id, fmt.Errorf("the BMC of server %s lists no network ports, and its UUID alone proves nothing: put its MAC in its annotation %s", server.Name, metalv1.BootFromAnnotation)
	}
	return id, nil
}

func plainMAC(text string) string {
	mac, _ := net.ParseMAC(text)
	return mac.String()
}

// Verdict is the answer to a request for the script.
type Verdict int

// The verdicts.
const (
	// Pass sends the machine on to its next boot device.
	Pass Verdict = iota
	// Retry has it ask again, while berth finds out whether it has really restarted.
	Retry
	Grant
)

// Judge gives the script, and with it the token, to one asker for each boot. Why is empty if a refusal is not worth noting.
func Judge(server *metalv1.Server, claim *metalv1.ServerClaim, asker Asker, now time.Time) (_ Verdict, why string) {
	boot := claim.Status.Boot
	if boot == nil || claim.BootsFromDisk() || claim.Spec.Power != metalv1.PowerOn || boot.Image == nil || boot.TokenHash != "" && boot.Address == "" {
		return Pass, ""
	}
	id, err := IdentityOf(server)
	mac := plainMAC(asker.MAC)
	refusal := fmt.Sprintf("a request from %s got no script, because ", asker.Address)
	switch {
	case err != nil:
		return Retry, refusal + err.Error()
	case len(id.networks) > 0 && !slices.ContainsFunc(id.networks, func(n netip.Prefix) bool { return n.Contains(asker.Address) }):
		return Retry, refusal + "that address is not in the server's annotation " + metalv1.BootFromAnnotation
	case len(id.macs) > 0 && !slices.Contains(id.macs, mac):
		return Retry, fmt.Sprintf("%sits MAC %q is none of the server's, which the annotation %s can list", refusal, mac, metalv1.BootFromAnnotation)
	case boot.Address != "" && (boot.Address != asker.Address.String() || Reached(boot, metalv1.StageKernelFetched)):
		return Retry, refusal + boot.Address + " has taken this boot, and the BMC shows no restart since"
	case !IsOpen(claim, now):
		return Retry, refusal + "the time for this boot is over"
	}
	return Grant, ""
}
