package source

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"berth.dev/berth/api"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/probe"
	"berth.dev/berth/internal/controller/gslb/strategy"
	"berth.dev/berth/internal/runtime/status"
)

// DefaultTTL is k8gb's.
const DefaultTTL = 30

// Settings is what a Gslb's strategy and annotations ask for.
type Settings struct {
	Policy strategy.Policy
	// Probe is nil if there is none.
	Probe *probe.Spec
	// LeavingHosts are those whose application is moving away from this site.
	LeavingHosts sets.Set[string]

	// exposed has the addresses or names of the annotations, which hold even if they turn out to be none.
	exposed    []string
	hasExposed bool
}

// settingsOf leaves out an annotation that it cannot read, except that the last good addresses stay.
func settingsOf(g Gslb) (s Settings, problems []status.Outcome) {
	read := func(key string, parse func(value string) error) (ok bool) {
		value := strings.TrimSpace(g.GetAnnotations()[key])
		if value == "" {
			return true
		}
		err := parse(value)
		if err != nil {
			problems = append(problems, status.Stalled("InvalidAnnotation", "the annotation %s: %v", key, err))
		}
		return err == nil
	}
	spec := g.Spec.Strategy
	s.Policy = strategy.Policy{Strategy: spec.Type, TTL: uint32(cmp.Or(spec.DNSTTLSeconds, DefaultTTL))}
	// Tags are parts of DNS names, and so have no case.
	for tag, weight := range spec.Weight {
		if s.Policy.Weights == nil {
			s.Policy.Weights = map[string]int32{}
		}
		s.Policy.Weights[strings.ToLower(tag)] += weight
	}
	if spec.Type == k8gbv1.Failover {
		s.Policy.Ranking = []string{strings.ToLower(spec.PrimaryGeoTag)}
		read(k8gbv1.SecondariesAnnotation, s.readSecondaries)
		read(k8gbv1.FailbackDelayAnnotation, s.readFailbackDelay)
	}
	s.LeavingHosts = sets.New(SplitList(g.GetAnnotations()[api.LeavingHostsAnnotation])...)
	read(k8gbv1.FailOpenAnnotation, s.readFailOpen)
	read(k8gbv1.ProbeAnnotation, s.readProbe)
	if addressesOK, namesOK := read(k8gbv1.ExposedIPsAnnotation, s.readAddresses), read(k8gbv1.ExposedHostnamesAnnotation, s.readHostnames); !addressesOK || !namesOK {
		s.exposed, s.hasExposed = g.Status.LoadBalancer.ExposedIPs, true
	}
	s.hasExposed = s.hasExposed || len(s.exposed) > 0
	return s, problems
}

func (s *Settings) readSecondaries(value string) error {
	tags := SplitList(strings.ToLower(value))
	for _, tag := range tags {
		if err := CheckTag(tag); err != nil {
			return err
		}
	}
	s.Policy.Ranking = append(s.Policy.Ranking, tags...)
	return nil
}

func (s *Settings) readFailbackDelay(value string) error {
	delay, err := time.ParseDuration(value)
	if err != nil || delay < 0 {
		return fmt.Errorf("%q is not a duration, such as 90s or 5m", value)
	}
	s.Policy.FailbackDelay = delay
	return nil
}

func (s *Settings) readFailOpen(value string) (err error) {
	s.Policy.FailOpen, err = strconv.ParseBool(value)
	if err != nil {
		return errors.New(`give "true" or "false"`)
	}
	return nil
}

func (s *Settings) readProbe(value string) error {
	spec, err := probe.Parse(value)
	if err == nil {
		s.Probe = &spec
	}
	return err
}

func (s *Settings) readAddresses(value string) error {
	addresses, err := ParseAddresses(SplitList(value))
	s.exposed = Strings(addresses)
	return err
}

func (s *Settings) readHostnames(value string) error {
	s.exposed = SplitList(strings.ToLower(value))
	for _, name := range s.exposed {
		if !IsName(strings.TrimSuffix(name, ".")) {
			return fmt.Errorf("%q is not a host name", name)
		}
	}
	return nil
}

var (
	tagPattern  = regexp.MustCompile(`^[A-Za-z0-9-]{1,63}$`)
	namePattern = regexp.MustCompile(`^(\*\.)?[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*$`)
)

// CheckTag returns an error for what cannot be a geo tag.
func CheckTag(tag string) error {
	if !tagPattern.MatchString(tag) {
		return fmt.Errorf("%q is not a geo tag, which has only letters, digits and hyphens", tag)
	}
	return nil
}

// IsName reports whether the text is a DNS name or wildcard, in lower case with no final dot.
func IsName(text string) bool { return len(text) <= 253 && namePattern.MatchString(text) }

// SplitList reads a list with commas, and leaves out empty items.
func SplitList(text string) (items []string) {
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

// ParseAddresses returns those that it can read, sorted, and an error if there were others.
func ParseAddresses(texts []string) (addresses []netip.Addr, err error) {
	for _, text := range texts {
		if address, parseErr := netip.ParseAddr(text); parseErr != nil || address.Zone() != "" || address.IsUnspecified() {
			err = fmt.Errorf("%q is not an IP address", text)
		} else {
			addresses = append(addresses, address.Unmap())
		}
	}
	return Sorted(addresses), err
}

// Sorted orders addresses in place, and drops repeats.
func Sorted(addresses []netip.Addr) []netip.Addr {
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses)
}

// Strings writes addresses out.
func Strings(addresses []netip.Addr) (texts []string) {
	for _, address := range addresses {
		texts = append(texts, address.String())
	}
	return texts
}
