package siteconfig

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

// readConfig takes flags and NAME=VALUE variables in one list.
func readConfig(t *testing.T, text string) (*Config, error) {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags := AddFlags(set)
	variables := map[string]string{}
	for word := range strings.FieldsSeq(text) {
		if name, value, _ := strings.Cut(word, "="); !strings.HasPrefix(word, "--") {
			variables[name] = value
		} else if err := set.Parse([]string{word}); err != nil {
			t.Fatal(err)
		}
	}
	return flags.Read(func(name string) (string, bool) {
		value, isSet := variables[name]
		return value, isSet
	})
}

func TestRead(t *testing.T) {
	const k8gb = `CLUSTER_GEO_TAG=us-east-1 EXT_GSLB_CLUSTERS_GEO_TAGS=EU,us-east-1 DNS_ZONES=a.test:x.a.test:7;B.test.:y.z.b.test;
		EDGE_DNS_SERVERS=192.0.2.1,ns.test:1053,2001:db8::1 NS_RECORD_TTL=9 GLUEA_PREFIX= POD_NAMESPACE=dns EXTDNS_ENABLED=true
		CLUSTER_EXPOSED_IPS=192.0.2.9,192.0.2.8 RECONCILE_REQUEUE_SECONDS=0 ZONE_DELEGATION_RECONCILE_REQUEUE_SECONDS=300 `
	for _, test := range []struct{ given, want string }{
		{
			given: "",
			want:  `local [] map[] [] [] 30 "gslb-ns-" k8gb false [] 30s 5s`,
		},
		{
			given: k8gb,
			want: `us-east-1 [eu us-east-1] map[] [{x.a.test a.test 7 false} {y.z.b.test b.test 30 false}] ` +
				`[192.0.2.1:53 ns.test:1053 [2001:db8::1]:53] 9 "" dns true [192.0.2.8 192.0.2.9] 30s 5m0s`,
		},
		{
			given: k8gb + "--geo-tag=za --dns-zone=c.test:x.c.test --dns-edge=[::1]:5 --dns-address=192.0.2.7 " +
				"--dns-peer=EU=192.0.2.2 --dns-peer=eu=ns.test:5",
			want: `za [eu us-east-1] map[eu:[192.0.2.2:53 ns.test:5]] [{x.c.test c.test 30 false}] [[::1]:5] 9 "" dns true [192.0.2.7] 30s 5m0s`,
		},
		{
			given: "CLUSTER_GEO_TAG=eu EDGE_DNS_SERVER=ns.test EDGE_DNS_SERVER_PORT=5",
			want:  `eu [] map[] [] [ns.test:5] 30 "gslb-ns-" k8gb false [] 30s 5s`,
		},
		{
			given: "--geo-tag=eu --rfc2136-server=192.0.2.1",
			want:  `eu [] map[] [] [192.0.2.1:53] 30 "gslb-ns-" k8gb false [] 30s 5s`,
		},
	} {
		c, err := readConfig(t, test.given)
		if err != nil {
			t.Fatalf("%s gave %v", test.given, err)
		}
		got := fmt.Sprintf("%s %v %v %v %v %d %q %s %t %v %s %s", c.GeoTag, c.PeerTags, c.Peers, c.Zones, c.Edge, c.NameServerTTL,
			c.NameServerPrefix, c.Namespace, c.ExternalDNS, c.NameServerAddresses, c.LookupPeriod, c.ParentPeriod)
		if got != test.want {
			t.Errorf("%s gave\n got %s\nwant %s", test.given, got, test.want)
		}
	}
}

func TestErrorsNameTheInvalidSetting(t *testing.T) {
	for text, want := range map[string]string{
		"--dns-peer=us=192.0.2.1":                 "--geo-tag: a site with peers",
		"EXTDNS_ENABLED=true":                     "--geo-tag: a site with peers",
		"--dns-linger=-1s":                        "--dns-linger: it cannot be negative",
		"--geo-tag=e_u":                           `"e_u" is not a geo tag`,
		"CLUSTER_GEO_TAG=e_u":                     "CLUSTER_GEO_TAG",
		"--geo-tag=eu --dns-peer=192.0.2.1":       "TAG=ADDR",
		"--geo-tag=eu --dns-peer=us=":             "--dns-peer",
		"--geo-tag=eu --dns-peer=us=a.test:99999": "HOST:PORT",
		"DNS_ZONES=example.com:notexample.com":    "DNS_ZONES",
		"--dns-zone=cloud.example.com":            "PARENT:ZONE",
		"NS_RECORD_TTL=30s":                       "NS_RECORD_TTL",
		"EXTDNS_ENABLED=yes":                      "true or false",
		"CLUSTER_EXPOSED_IPS=192.0.2":             "CLUSTER_EXPOSED_IPS",
		"--dns-peer-key-file=nowhere":             "no such file",
		"--rfc2136-key-file=nowhere":              "needs --rfc2136-server",
	} {
		if _, err := readConfig(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %s", text, err, want)
		}
	}
}
