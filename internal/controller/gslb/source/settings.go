package source

import (
	"cmp"
	"errors"
	"fmt"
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

	// exposed has the addresses or host names that the annotations give. If hasExposed is true, they count even if there are none.
	exposed    []string
	hasExposed bool
}

// settingsOf reports each annotation that it cannot read, and goes on without it.
// In place of unreadable addresses, the last good ones stay.
func settingsOf(g Gslb) (Settings, []status.Outcome) {
	annotations := annotationReader{annotations: g.GetAnnotations()}
	s := Settings{
		Policy:       policyOf(g.Spec.Strategy),
		LeavingHosts: sets.New(SplitList(g.GetAnnotations()[api.LeavingHostsAnnotation])...),
	}
	if s.Policy.Strategy == k8gbv1.Failover {
		annotations.read(k8gbv1.SecondariesAnnotation, s.readSecondaries)
		annotations.read(k8gbv1.FailbackDelayAnnotation, s.readFailbackDelay)
	}
	annotations.read(k8gbv1.FailOpenAnnotation, s.readFailOpen)
	annotations.read(k8gbv1.ProbeAnnotation, s.readProbe)

	// Host names are read last, and so win over addresses.
	addressesAreValid := annotations.read(k8gbv1.ExposedIPsAnnotation, s.readAddresses)
	namesAreValid := annotations.read(k8gbv1.ExposedHostnamesAnnotation, s.readHostnames)
	s.hasExposed = len(s.exposed) > 0
	if !addressesAreValid || !namesAreValid {
		s.exposed = g.Status.LoadBalancer.ExposedIPs
		s.hasExposed = true
	}
	return s, annotations.problems
}

// policyOf puts tags in lower case, since they are parts of DNS names.
func policyOf(spec k8gbv1.Strategy) strategy.Policy {
	policy := strategy.Policy{Strategy: spec.Type, TTL: uint32(cmp.Or(spec.DNSTTLSeconds, DefaultTTL))}
	if len(spec.Weight) > 0 {
		policy.Weights = map[string]int32{}
	}
	for tag, weight := range spec.Weight {
		policy.Weights[strings.ToLower(tag)] += weight
	}
	if spec.Type == k8gbv1.Failover {
		policy.Ranking = []string{strings.ToLower(spec.PrimaryGeoTag)}
	}
	return policy
}

// annotationReader collects a problem for each annotation that is invalid.
type annotationReader struct {
	annotations map[string]string
	problems    []status.Outcome
}

// read calls parse if the annotation has a value.
func (r *annotationReader) read(key string, parse func(value string) error) (isValid bool) {
	value := strings.TrimSpace(r.annotations[key])
	if value == "" {
		return true
	}
	if err := parse(value); err != nil {
		r.problems = append(r.problems, status.Stalled("InvalidAnnotation", "the annotation %s: %v", key, err))
		return false
	}
	return true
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

func (s *Settings) readFailOpen(value string) error {
	failOpen, err := strconv.ParseBool(value)
	if err != nil {
		return errors.New(`give "true" or "false"`)
	}
	s.Policy.FailOpen = failOpen
	return nil
}

func (s *Settings) readProbe(value string) error {
	spec, err := probe.Parse(value)
	if err != nil {
		return err
	}
	s.Probe = &spec
	return nil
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
