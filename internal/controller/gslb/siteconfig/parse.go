package siteconfig

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/delegation"
	"berth.dev/berth/internal/controller/gslb/source"
)

const (
	dnsPort            = "53"
	defaultNegativeTTL = "30"
)

func parseBool(text string) (bool, error) {
	value, err := strconv.ParseBool(text)
	if err != nil {
		return false, errors.New("give true or false")
	}
	return value, nil
}

func parseTag(text string) (string, error) { return strings.ToLower(text), source.CheckTag(text) }

func parseAddress(text string) (netip.Addr, error) {
	addresses, err := source.ParseAddresses([]string{text})
	if err != nil {
		return netip.Addr{}, err
	}
	return addresses[0], nil
}

// parseServer returns HOST:PORT, where the port is 53 unless one is given.
func parseServer(text string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host = strings.Trim(text, "[]")
		port = dnsPort
	}
	if !isHost(host) || !isPort(port) {
		return "", fmt.Errorf("%q is not HOST or HOST:PORT, such as 192.0.2.53 or [2001:db8::53]:5353", text)
	}
	return net.JoinHostPort(host, port), nil
}

func isHost(text string) bool {
	_, err := netip.ParseAddr(text)
	return err == nil || source.IsName(delegation.Canonical(text))
}

func isPort(text string) bool {
	number, err := strconv.ParseUint(text, 10, 16)
	return err == nil && number > 0
}

type peerServer struct{ tag, server string }

func parsePeer(text string) (peerServer, error) {
	tag, server, found := strings.Cut(text, "=")
	if !found {
		return peerServer{}, fmt.Errorf("%q is not TAG=ADDR, such as us=192.0.2.53:53", text)
	}
	tag, err := parseTag(tag)
	if err != nil {
		return peerServer{}, err
	}
	server, err = parseServer(server)
	if err != nil {
		return peerServer{}, err
	}
	return peerServer{tag: tag, server: server}, nil
}

func parseZone(text string) (k8gbv1.ZoneDelegationSpec, error) {
	parent, rest, _ := strings.Cut(text, ":")
	name, ttl, _ := strings.Cut(rest, ":")
	parent = delegation.Canonical(parent)
	name = delegation.Canonical(name)
	negativeTTL, err := strconv.ParseUint(cmp.Or(ttl, defaultNegativeTTL), 10, 31)
	if err != nil || !source.IsName(name) || !strings.HasSuffix(name, "."+parent) {
		return k8gbv1.ZoneDelegationSpec{}, fmt.Errorf(
			"%q is not PARENT:ZONE[:NEGTTL] with the zone below its parent, such as example.com:cloud.example.com:30", text)
	}
	return k8gbv1.ZoneDelegationSpec{
		LoadBalancedZone: k8gbv1.ZoneName(name),
		ParentZone:       k8gbv1.ZoneName(parent),
		DNSZoneNegTTL:    int32(negativeTTL),
	}, nil
}
