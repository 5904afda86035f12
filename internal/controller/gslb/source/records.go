package source

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	externaldnsv1 "berth.dev/berth/api/externaldns/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/delegation"
	"berth.dev/berth/internal/controller/gslb/dnsserver"
	"berth.dev/berth/internal/runtime/objectmeta"
)

const (
	// maxTexts, in bytes, keeps the TXT records of one name well within a DNS message.
	maxTexts = 16 << 10
	// textOverhead is what a TXT record takes beside its text.
	textOverhead = 13

	// StrategyLabel names the strategy of an entry of a DNSEndpoint.
	StrategyLabel = "strategy"
)

// Record is one entry of a static DNSEndpoint.
type Record struct {
	Name string
	TTL  uint32
	// One of these three is set.
	Groups []dnsserver.Group
	Texts  []string
	Alias  string

	// ByGeo narrows the addresses to those in the client's place.
	ByGeo bool
}

// Join adds the record to the older ones of its name. If it cannot, it returns those unchanged, with an error.
// A set of records has one TTL, which is the lowest of its parts.
func (r Record) Join(older dnsserver.Records) (dnsserver.Records, error) {
	all := older
	switch {
	case older.Alias != "" || (r.Alias != "" && len(older.Texts)+len(older.Groups) > 0):
		return older, fmt.Errorf("%s has an older record, and a CNAME cannot stand beside another", r.Name)
	case r.Alias != "":
		all.Alias = r.Alias
		all.AliasTTL = r.TTL
	case len(r.Texts) > 0:
		if len(older.Texts) == 0 || r.TTL < older.TextTTL {
			all.TextTTL = r.TTL
		}
		texts := slices.Concat(older.Texts, r.Texts)
		slices.Sort(texts)
		all.Texts = slices.Compact(texts)
		if len(strings.Join(all.Texts, ""))+textOverhead*len(all.Texts) > maxTexts {
			return older, fmt.Errorf("the TXT records of %s would take over %d bytes", r.Name, maxTexts)
		}
	default:
		if len(older.Groups) == 0 || r.TTL < older.AddressTTL {
			all.AddressTTL = r.TTL
		}
		all.Groups = slices.Concat(older.Groups, r.Groups)
	}
	return all, nil
}

// IsStatic reports whether a DNSEndpoint holds static records, from which the server answers. A Gslb's own only mirrors its answers.
func IsStatic(object metav1.Object) bool {
	owner := metav1.GetControllerOf(object)
	isMirror := (owner != nil && owner.Kind == CurrentGslb.Kind) || object.GetAnnotations()[MirrorAnnotation] != ""
	return HasDNSType(object, k8gbv1.DNSTypeLocal) && !isMirror
}

// AllStatic returns those DNSEndpoints, the oldest first.
func AllStatic(objects Objects) []*externaldnsv1.DNSEndpoint {
	endpoints := All[*externaldnsv1.DNSEndpoint](objects, Key{Kind: DNSEndpoint})
	endpoints = slices.DeleteFunc(endpoints, func(endpoint *externaldnsv1.DNSEndpoint) bool { return !IsStatic(endpoint) })
	slices.SortFunc(endpoints, objectmeta.OlderFirst)
	return endpoints
}

// MirrorAnnotation marks a Gslb's DNSEndpoint, so that its last answers are not served if it is orphaned.
const MirrorAnnotation = "berth.dev/mirror"

// HasDNSType reports whether either of k8gb's labels has the value.
func HasDNSType(object metav1.Object, value string) bool {
	return object.GetLabels()[k8gbv1.DNSTypeLabel] == value || object.GetLabels()[k8gbv1.LegacyDNSTypeLabel] == value
}

// RecordsOf returns the entries that can be served, and a message for each one that is invalid.
func RecordsOf(object *externaldnsv1.DNSEndpoint) (records []Record, invalid []string) {
	for _, entry := range object.Spec.Endpoints {
		record, err := recordOf(entry)
		if err != nil {
			invalid = append(invalid, fmt.Sprintf("%s %s: %v", entry.DNSName, entry.RecordType, err))
		} else if len(entry.Targets) > 0 {
			records = append(records, record)
		}
	}
	return records, invalid
}

func recordOf(entry externaldnsv1.Endpoint) (Record, error) {
	record := Record{Name: delegation.Canonical(entry.DNSName), TTL: uint32(cmp.Or(entry.RecordTTL, DefaultTTL))}
	if !IsName(record.Name) {
		return Record{}, fmt.Errorf("%q is not a DNS name", entry.DNSName)
	}
	if entry.RecordTTL < 0 || entry.RecordTTL > math.MaxInt32 {
		return Record{}, fmt.Errorf("recordTTL must be from 0 to %d", math.MaxInt32)
	}
	switch recordType := strings.ToUpper(entry.RecordType); recordType {
	case "A", "AAAA":
		addresses, err := parseFamily(entry.Targets, recordType)
		if err != nil {
			return Record{}, err
		}
		record.Groups = groupsOf(addresses, entry.Labels)
		record.ByGeo = entry.Labels[StrategyLabel] == string(k8gbv1.GeoIP)
	case "TXT":
		for _, text := range entry.Targets {
			record.Texts = append(record.Texts, unquote(text))
		}
	case "CNAME":
		if len(entry.Targets) != 1 || !IsName(delegation.Canonical(entry.Targets[0])) {
			return Record{}, errors.New("give one host name as the target of a CNAME")
		}
		record.Alias = delegation.Canonical(entry.Targets[0])
	default:
		return Record{}, fmt.Errorf("berth serves A, AAAA, TXT and CNAME, and no %q", entry.RecordType)
	}
	return record, nil
}

// parseFamily takes the targets of an A or AAAA entry.
func parseFamily(targets []string, recordType string) ([]netip.Addr, error) {
	addresses, err := ParseAddresses(targets)
	for _, address := range addresses {
		if address.Is4() != (recordType == "A") {
			return nil, fmt.Errorf("%s is of the other family: IPv4 needs the type A, and IPv6 AAAA", address)
		}
	}
	return addresses, err
}

// unquote removes the quotes in which external-dns has its texts, unless the text has further ones.
func unquote(text string) string {
	inner, hasPrefix := strings.CutPrefix(text, `"`)
	inner, hasSuffix := strings.CutSuffix(inner, `"`)
	if hasPrefix && hasSuffix && !strings.Contains(inner, `"`) {
		return inner
	}
	return text
}

// The tag may have hyphens, so the label is read from its end.
var weightLabel = regexp.MustCompile(`^weight-(.+)-\d+-(\d{1,6})$`)

// WeightLabel returns the key of the label that puts an address in a weighted group.
func WeightLabel(tag string, index int, weight int32) string {
	return fmt.Sprintf("weight-%s-%d-%d", tag, index, weight)
}

// groupsOf leaves out addresses with no weight, unless all are like that.
func groupsOf(addresses []netip.Addr, labels map[string]string) (groups []dnsserver.Group) {
	byTag := map[string]dnsserver.Group{}
	for _, label := range slices.Sorted(maps.Keys(labels)) {
		match := weightLabel.FindStringSubmatch(label)
		address, _ := netip.ParseAddr(labels[label])
		if match == nil || !slices.Contains(addresses, address) {
			continue
		}
		tag := match[1]
		if weight, _ := strconv.Atoi(match[2]); weight > 0 {
			byTag[tag] = dnsserver.Group{Weight: uint32(weight), Addresses: append(byTag[tag].Addresses, address)}
		}
	}
	for _, tag := range slices.Sorted(maps.Keys(byTag)) {
		groups = append(groups, byTag[tag])
	}
	if len(groups) == 0 {
		return []dnsserver.Group{{Addresses: addresses}}
	}
	return groups
}
