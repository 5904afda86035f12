package source_test

import (
	"fmt"
	"strings"
	"testing"

	externaldnsv1 "berth.dev/berth/api/externaldns/v1alpha1"
	"berth.dev/berth/internal/controller/gslb/dnsserver"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/controller/gslb/source/sourcetest"
)

// join describes what the entries, all of one name, are served as, and what is wrong with any of them.
func join(t *testing.T, entries []string) string {
	t.Helper()
	var flow []string
	for _, entry := range entries {
		flow = append(flow, "{dnsName: a.z.test, "+entry+"}")
	}
	objects := sourcetest.NewCluster(t, sourcetest.Records("a", strings.Join(flow, ", "))).Snapshot()
	records, invalid := source.RecordsOf(source.One[*externaldnsv1.DNSEndpoint](objects, source.Key{Kind: source.DNSEndpoint}))
	var all dnsserver.Records
	for _, record := range records {
		joined, err := record.Join(all)
		if err != nil {
			invalid = append(invalid, err.Error())
		}
		all = joined
	}
	return fmt.Sprintf("%v/%d %s/%d %q %s", all.Groups, all.AddressTTL, all.Texts, all.TextTTL, all.Alias, invalid)
}

func TestStaticRecords(t *testing.T) {
	const address = "recordType: A, targets: [192.0.2.1]"
	const alias = "recordType: CNAME, targets: [B.test.]"
	for _, test := range []struct {
		entries    []string
		wantPrefix string
	}{
		{[]string{address}, `[{0 [192.0.2.1]}]/30 []/0 "" []`},
		{[]string{address + ", recordTTL: 5", "recordType: aaaa, targets: ['2001:db8::1']"}, `[{0 [192.0.2.1]} {0 [2001:db8::1]}]/5`},
		{
			[]string{"recordType: A, targets: [192.0.2.1, 192.0.2.2], labels: {weight-us-east-1-0-5: 192.0.2.2, weight-eu-0-0: 192.0.2.1}"},
			`[{5 [192.0.2.2]}]/30`,
		},
		{[]string{`recordType: TXT, targets: ['"b"', '"a" "c"']`, "recordType: TXT, recordTTL: 7, targets: [b]"}, `[]/0 ["a" "c" b]/7 "" []`},
		{[]string{alias, address}, `[]/0 []/0 "b.test" [a.z.test has an older record`},
		{[]string{address, alias}, `[{0 [192.0.2.1]}]/30 []/0 "" [a.z.test has an older record`},
		{[]string{"recordType: AAAA, targets: [192.0.2.1]"}, `[]/0 []/0 "" [a.z.test AAAA: 192.0.2.1 is of the other family`},
		{[]string{"recordType: A, targets: [192.0.2.1, 0.0.0.0]"}, `[]/0 []/0 "" [a.z.test A: "0.0.0.0" is not an IP address`},
		{[]string{"recordType: MX, targets: [b.test]"}, `[]/0 []/0 "" [a.z.test MX: berth serves`},
		{[]string{"recordType: TXT, targets: [" + strings.Repeat("x", 17000) + "]"}, `[]/0 []/0 "" [the TXT records of a.z.test would take`},
	} {
		if got := join(t, test.entries); !strings.HasPrefix(got, test.wantPrefix) {
			t.Errorf("%.200s:\n got %.200s\nwant %s", test.entries, got, test.wantPrefix)
		}
	}
}

func TestIsStatic(t *testing.T) {
	const local = "labels: {k8gb.absa.oss/dnstype: local}"
	for metadata, want := range map[string]bool{
		local:                               true,
		"labels: {k8gb.io/dnstype: extdns}": false,
		local + ", annotations: {berth.dev/mirror: 'true'}":           false,
		local + ", ownerReferences: [{kind: Gslb, controller: true}]": false,
	} {
		object := sourcetest.NewCluster(t).Put("{apiVersion: externaldns.k8s.io/v1alpha1, kind: DNSEndpoint, metadata: {" + metadata + "}}")
		if got := source.IsStatic(object); got != want {
			t.Errorf("%s: got %t", metadata, got)
		}
	}
}
