package dnspeers

import (
	"fmt"
	"strings"
	"testing"

	clusterv1 "open-cluster-management.io/api/cluster/v1"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/hub/traffic"
)

func TestPeersOfTheFirstSite(t *testing.T) {
	// Each site is "ZONE TAG", and perhaps what is wrong with it.
	for want, sites := range map[string][]string{
		"z/us z/za": {"z eu", "z za", "z us"},
		"z/us":      {"z eu", "z us", "other za"},
		"z/za":      {"z eu", "z us revoked", "z au short", "z za"},
		"z/au":      {"z eu", "z us", "z us", "z au"},
		"":          {"z eu revoked", "z us"},
	} {
		all := traffic.Sites{}
		for i, text := range sites {
			fields := append(strings.Fields(text), "")
			key := berthv1.SigningKey{Zone: fields[0], GeoTag: fields[1], PublicKey: make([]byte, publicKeySize)}
			if fields[2] == "short" {
				key.PublicKey = key.PublicKey[1:]
			}
			all[fmt.Sprint(i)] = traffic.Site{
				Cluster: &clusterv1.ManagedCluster{Spec: clusterv1.ManagedClusterSpec{HubAcceptsClient: fields[2] != "revoked"}},
				Report:  &berthv1.SiteReportSpec{SigningKeys: []berthv1.SigningKey{key}},
			}
		}
		var got []string
		for _, peer := range peersOf(all)["0"] {
			got = append(got, peer.Zone+"/"+peer.GeoTag)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q: got %q, want %q", sites, got, want)
		}
	}
}
