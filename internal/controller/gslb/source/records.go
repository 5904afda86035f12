package source

import (
	"cmp"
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
)

// maxTexts keeps the TXT records of one name well within a DNS message.
const maxTexts = 16 << 10

// Record is one entry of a DNSEndpoint that someone wrote by hand.
type Record struct {
	Name string
	TTL  uint32
	// One of these three is set.
	Groups []dnsserver.Group
	Texts  []string
	Alias  string
	ByGeo  bool
}

// Join adds the record to the older ones of its name, or returns those with why it cannot. A set has one TTL, the lowest.
func (r Record) Join(older dnsserver.Records) (dnsserver.Records, error) {
	all := older
	lowest := func(ttl uint32, isFirst bool) uint32 {
		if isFirst {
			return r.TTL
		}
		return min(ttl, r.TTL)
	}
	switch {
	case older.Alias != "" || (r.Alias != "" && len(older.Texts)+len(older.Groups) > 0):
		return older, fmt.Errorf("%s has an older record, and a CNAME cannot stand beside another", r.Name)
	case r.Alias != "":
		all.Alias, all.AliasTTL = r.Alias, r.TTL
	case len(r.Texts) > 0:
		all.TextTTL = lowest(all.TextTTL, len(all.Texts) == 0)
		all.Texts = slices.Compact(slices.Sorted(slices.Values(slices.Concat(all.Texts, r.Texts))))
		const recordSize = 13
		if len(strings.Join(all.Texts, ""))+recordSize*len(all.Texts) > maxTexts {
			return older, fmt.Errorf("the TXT records of %s would take over %d bytes", r.Name, maxTexts)
		}
	default:
		all.AddressTTL, all.Groups = lowest(all.AddressTTL, len(all.Groups) == 0), slices.Concat(all.Groups, r.Groups)
	}
	return all, nil
}

// IsStatic reports whether the server answers from a DNSEndpoint. A Gslb's own only mirrors its answers.
func IsStatic(object metav1.Object) bool {
	owner := metav1.GetControllerOf(object)
	return HasDNSType(object, k8gbv1.DNSTypeLocal) && (owner == nil || owner.Kind != TodaysGslb.Kind) && object.GetAnnotations()[MirrorAnnotation] == ""
}

// MirrorAnnotation marks a Gslb's DNSEndpoint, so that its last answers are not served if it is orphaned.
const MirrorAnnotation = "berth.dev/mirror"

// HasDNSType reports whether either of k8gb's labels has the value.
func HasDNSType(object metav1.Object, value string) bool {
	return object.GetLabels()[k8gbv1.DNSTypeLabel] == value || object.GetLabels()[k8gbv1.LegacyDNSTypeLabel] == value
}

// RecordsOf returns the entries that can be served, and what is wrong with each of the others.
func RecordsOf(object *externaldnsv1.DNSEndpoint) (records []Record, faults []string) {
	for _, entry := range object.Spec.Endpoints {
		if record, err := recordOf(entry); err != nil {
			faults = append(faults, fmt.Sprintf("%s %s: %v", entry.DNSName, entry.RecordType, err))
		} else if len(entry.Targets) > 0 {
			records = append(records, record)
		}
	}
	return records, faults
}

func recordOf(entry externaldnsv1.Endpoint) (r Record, err error) {
	r.Name, r.TTL = delegation.Canonical(entry.DNSName), uint32(cmp.Or(entry.RecordTTL, DefaultTTL))
	switch {
	case !IsName(r.Name):
		return r, fmt.Errorf("%q is not a DNS name", entry.DNSName)
	case entry.RecordTTL < 0 || entry.RecordTTL > math.MaxInt32:
		return r, fmt.Errorf("recordTTL must be from 0 to %d", math.MaxInt32)
	}
	switch recordType := strings.ToUpper(entry.RecordType); recordType {
	case "A", "AAAA":
		addresses, err := ParseAddresses(entry.Targets)
		if i := slices.IndexFunc(addresses, func(a netip.Addr) bool { return a.Is4() != (recordType == "A") }); i >= 0 {
			return r, fmt.Errorf("%s is of the other family: IPv4 needs the type A, and IPv6 AAAA", addresses[i])
		}
		r.Groups, r.ByGeo = groupsOf(addresses, entry.Labels), entry.Labels["strategy"] == string(k8gbv1.GeoIP)
		return r, err
	case "TXT":
		for _, text := range entry.Targets {
			// external-dns has its texts in quotes.
			if len(text) > 1 && text[0] == '"' && strings.IndexByte(text[1:], '"') == len(text)-2 {
				text = text[1 : len(text)-1]
			}
			r.Texts = append(r.Texts, text)
		}
		return r, nil
	case "CNAME":
		if len(entry.Targets) != 1 || !IsName(delegation.Canonical(entry.Targets[0])) {
			return r, fmt.Errorf("give one host name as the target of a %s", recordType)
		}
		r.Alias = delegation.Canonical(entry.Targets[0])
		return r, nil
	}
	return r, fmt.Errorf("berth serves A, AAAA, TXT and CNAME, and no %q", entry.RecordType)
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
		if weight, _ := strconv.Atoi(match[2]); weight > 0 {
			byTag[match[1]] = dnsserver.Group{Weight: uint32(weight), Addresses: append(byTag[match[1]].Addresses, address)}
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
