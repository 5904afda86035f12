package gslb

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/delegation"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/gslb/tsig"
)

// settings reads flags and environment variables, and keeps the first mistake.
type settings struct {
	lookup func(name string) (string, bool)
	err    error
}

// given is values, with the flag or variable that they came from.
type given struct {
	origin string
	values []string
}

func (s *settings) check(origin string, err error) {
	if err != nil {
		s.err = cmp.Or(s.err, fmt.Errorf("%s: %w", origin, err))
	}
}

func (s *settings) text(variable string) string {
	value, _ := s.lookup(variable)
	return strings.TrimSpace(value)
}

// list returns a flag's values if it has any, and otherwise the variable's.
func (s *settings) list(flag string, values []string, variable string) given {
	if len(values) > 0 {
		return given{flag, values}
	}
	return given{variable, source.SplitList(s.text(variable))}
}

// seconds takes 0 as the default, since nothing in berth needs a period to be turned off.
func (s *settings) seconds(variable string, otherwise time.Duration) time.Duration {
	count, err := strconv.ParseUint(cmp.Or(s.text(variable), "0"), 10, 31)
	if err != nil {
		s.check(variable, fmt.Errorf("%q is not a number of seconds", s.text(variable)))
	}
	return cmp.Or(time.Duration(count)*time.Second, otherwise)
}

func (s *settings) key(flag, path string) *tsig.Key {
	if path == "" {
		return nil
	}
	key, err := tsig.Read(path)
	s.check(flag, err)
	return key
}

func parse[T any](s *settings, input given, read func(string) (T, error)) (values []T) {
	for _, text := range input.values {
		value, err := read(strings.TrimSpace(text))
		s.check(input.origin, err)
		values = append(values, value)
	}
	return values
}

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

// parseServer returns HOST:PORT, where the port is 53 unless given.
func parseServer(text string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = strings.Trim(text, "[]"), "53"
	}
	_, notAddress := netip.ParseAddr(host)
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || (notAddress != nil && !source.IsName(delegation.Canonical(host))) {
		return "", fmt.Errorf("%q is not HOST or HOST:PORT, such as 192.0.2.53 or [2001:db8::53]:5353", text)
	}
	return net.JoinHostPort(host, port), nil
}

// parsePeer returns the tag and the server.
func parsePeer(text string) (peer [2]string, err error) {
	tag, server, found := strings.Cut(text, "=")
	if !found {
		return peer, fmt.Errorf("%q is not TAG=ADDR, such as us=192.0.2.53:53", text)
	}
	peer[0], err = parseTag(tag)
	if err == nil {
		peer[1], err = parseServer(server)
	}
	return peer, err
}

func parseZone(text string) (k8gbv1.ZoneDelegationSpec, error) {
	parentName, rest, _ := strings.Cut(text, ":")
	name, ttl, _ := strings.Cut(rest, ":")
	name, parentName = delegation.Canonical(name), delegation.Canonical(parentName)
	negativeTTL, err := strconv.ParseUint(cmp.Or(ttl, "30"), 10, 31)
	if err != nil || !source.IsName(name) || !strings.HasSuffix(name, "."+parentName) {
		return k8gbv1.ZoneDelegationSpec{}, fmt.Errorf("%q is not PARENT:ZONE[:NEGTTL] with the zone below its parent, such as example.com:cloud.example.com:30", text)
	}
	return k8gbv1.ZoneDelegationSpec{LoadBalancedZone: k8gbv1.ZoneName(name), ParentZone: k8gbv1.ZoneName(parentName), DNSZoneNegTTL: int32(negativeTTL)}, nil
}
