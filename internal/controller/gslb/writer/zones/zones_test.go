package zones

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/delegation"
	"berth.dev/berth/internal/controller/gslb/engine"
	"berth.dev/berth/internal/controller/gslb/siteconfig"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
)

// situation returns the site eu and its zone z.test, with the facts that the words name. Nothing is contacted.
func situation(t *testing.T, facts string) (*siteconfig.Config, *engine.ZoneResult) {
	t.Helper()
	config := &siteconfig.Config{Config: engine.Config{GeoTag: "eu", NameServerTTL: 30}}
	result := &engine.ZoneResult{
		Object:     &k8gbv1.ZoneDelegation{},
		Zone:       delegation.Zone{Name: "z.test", Parent: "test"},
		Addresses:  []netip.Addr{netip.MustParseAddr("192.0.2.1")},
		Delegation: delegation.Delegation{Addresses: map[string][]netip.Addr{}},
	}
	list := func(nameServer string) {
		result.Delegation.NameServers = append(result.Delegation.NameServers, nameServer)
		result.Delegation.Addresses[nameServer] = []netip.Addr{netip.MustParseAddr("192.0.2.9")}
	}
	for fact := range strings.FieldsSeq(facts) {
		switch fact {
		case "edge":
			config.Edge = delegation.Edge{"192.0.2.53:53"}
		case "loopback-edge":
			config.Edge = delegation.Edge{"127.0.0.1:53"}
		case "rfc2136":
			config.Updater = &delegation.Updater{}
		case "external-dns":
			config.ExternalDNS = true
		case "long-tag":
			config.GeoTag = strings.Repeat("x", 63)
		case "listed":
			list("eu-z.test")
		case "peer-listed":
			list("us-z.test")
		case "parent-down":
			result.ParentError = "it does not answer"
		case "duplicate":
			result.DuplicateOf = "older"
		case "loopback":
			result.Addresses = []netip.Addr{netip.MustParseAddr("127.0.0.1")}
		case "no-address":
			result.Addresses = nil
		default:
			t.Fatalf("%q is not a fact", fact)
		}
	}
	return config, result
}

func TestRegistration(t *testing.T) {
	for facts, want := range map[string]string{
		"":                               "Served",
		"loopback":                       "Served",
		"edge":                           "NotDelegated",
		"edge peer-listed":               "NotDelegated",
		"edge listed":                    "Delegated",
		"edge listed parent-down":        "ParentUnreachable",
		"edge external-dns":              "NotDelegated",
		"edge rfc2136":                   "Delegated",
		"edge rfc2136 loopback":          "NoAddress",
		"loopback-edge rfc2136 loopback": "Delegated",
		"external-dns no-address":        "NoAddress",
		"edge rfc2136 duplicate":         "ZoneRepeated",
		"edge rfc2136 long-tag":          "NameTooLong",
	} {
		config, result := situation(t, facts)
		outcome := registrationOutcome(config, result)
		if err := checkRegistration(config, result); err != nil {
			outcome = reconcile.OutcomeOf(err)
		}
		if outcome.Reason != want {
			t.Errorf("%q: got %v, want %s", facts, outcome, want)
		}
	}
}

func TestCheckWithdrawal(t *testing.T) {
	const withdrawn, failed = "", "Error"
	refused := errors.New("it answers REFUSED")
	for _, test := range []struct {
		facts         string
		unregisterErr error
		want          string
	}{
		{"", nil, "ParentUnknown"},
		{"edge", nil, withdrawn},
		{"edge listed", nil, "StillDelegated"},
		{"edge parent-down", nil, failed},
		{"edge listed external-dns", nil, "StillDelegated"},
		{"edge listed rfc2136", nil, withdrawn},
		{"edge listed rfc2136", refused, failed},
		{"edge rfc2136", refused, withdrawn},
		{"edge rfc2136 parent-down", refused, failed},
		{"edge rfc2136 external-dns", refused, failed},
	} {
		config, result := situation(t, test.facts)
		if err := checkWithdrawal(config, result, test.unregisterErr); reconcile.OutcomeOf(err).Reason != test.want {
			t.Errorf("%q after %v: got %v, want %q", test.facts, test.unregisterErr, err, test.want)
		}
	}
}

func TestAWithdrawalEndsWhenResolversHaveForgotten(t *testing.T) {
	config, result := situation(t, "edge")
	since := time.Unix(1000, 0)
	for elapsed, want := range map[time.Duration]string{30 * time.Second: "Withdrawing", 31 * time.Second: "Withdrawn"} {
		zone := &k8gbv1.ZoneDelegation{}
		zone.Status.Conditions = []metav1.Condition{
			{Type: k8gbv1.ConditionWithdrawn, Status: metav1.ConditionTrue, LastTransitionTime: metav1.NewTime(since)},
		}
		setWithdrawn(zone, config, result, since.Add(elapsed))
		if got := source.ZoneConditions(zone).Outcome().Reason; got != want {
			t.Errorf("after %s: got %s, want %s", elapsed, got, want)
		}
		clearWithdrawal(zone)
		if len(zone.Status.Conditions) > 0 {
			t.Errorf("a cancelled withdrawal leaves %v", zone.Status.Conditions)
		}
	}
}

func TestAZoneThatAnotherObjectServesIsStillWanted(t *testing.T) {
	for name, test := range map[string]struct {
		zone     string
		metadata metav1.ObjectMeta
		want     bool
	}{
		"it serves":           {"z.test", metav1.ObjectMeta{}, true},
		"it has another zone": {"y.test", metav1.ObjectMeta{}, false},
		"it is being deleted": {"z.test", metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{}}, false},
		"it withdraws":        {"z.test", metav1.ObjectMeta{Annotations: map[string]string{k8gbv1.WithdrawAnnotation: "true"}}, false},
	} {
		other := &engine.ZoneResult{Object: &k8gbv1.ZoneDelegation{ObjectMeta: test.metadata}, Zone: delegation.Zone{Name: test.zone}}
		if got := isStillWanted("z.test", map[string]*engine.ZoneResult{"other": other}); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestDelegationEndpoints(t *testing.T) {
	for facts, want := range map[string]string{
		"peer-listed":                   "z.test NS [eu-z.test us-z.test]; eu-z.test A [192.0.2.1]; ",
		"listed":                        "z.test NS [eu-z.test]; eu-z.test A [192.0.2.1]; ",
		"listed peer-listed no-address": "z.test NS [us-z.test]; ",
		"listed no-address":             "",
	} {
		config, result := situation(t, facts)
		var got strings.Builder
		for _, endpoint := range delegationEndpoints(config, result, result.Addresses) {
			fmt.Fprintf(&got, "%s %s %v; ", endpoint.DNSName, endpoint.RecordType, endpoint.Targets)
		}
		if got.String() != want {
			t.Errorf("%q: got %q, want %q", facts, got.String(), want)
		}
	}
}

func TestRetryLater(t *testing.T) {
	w := &Writer{Config: &siteconfig.Config{ParentRetryPeriod: time.Hour}}
	for _, test := range []struct{ given, want error }{
		{nil, nil},
		{kube.ErrStale, kube.ErrStale},
		{errors.New("refused"), reconcile.Waiting("Failed", "refused").After(resyncPeriod)},
		{reconcile.Waiting("Restored", "held"), reconcile.Waiting("Restored", "held").After(resyncPeriod)},
	} {
		if got := w.retryLater("Failed", test.given); !errors.Is(got, test.want) {
			t.Errorf("%v: got %#v, want %#v", test.given, got, test.want)
		}
	}
}
