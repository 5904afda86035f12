package dnspeers

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "open-cluster-management.io/api/cluster/v1"

	"berth.dev/berth/api"
	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	"berth.dev/berth/internal/controller/fleet/hub/traffic"
)

const (
	publicKeySize = 32
	// maxZones and maxName keep what one member reports from filling the others' annotations.
	maxZones = 100
	maxName  = 253
)

// isMember holds for one that is out of reach too. Its DNS server may well be answering, and is then most worth forging.
func isMember(cluster *clusterv1.ManagedCluster) bool {
	return cluster.Spec.HubAcceptsClient && !meta.IsStatusConditionTrue(cluster.Status.Conditions, api.ConditionLeft)
}

// peersOf returns each member's peers, by cluster. A tag that two members report for one zone is left out:
// the hub cannot tell which of them answers under it, and the wrong key would have that site taken for dead.
func peersOf(all traffic.Sites) map[string][]berthv1.SigningKey {
	type signer struct {
		berthv1.SigningKey

		cluster string
	}
	byZone := map[string][]signer{}
	for name, site := range all {
		if site.Report == nil || !isMember(site.Cluster) {
			continue
		}
		for _, key := range site.Report.SigningKeys[:min(len(site.Report.SigningKeys), maxZones)] {
			isRepeat := slices.ContainsFunc(byZone[key.Zone], func(s signer) bool { return s.cluster == name })
			if len(key.PublicKey) == publicKeySize && len(key.GeoTag) <= maxName && !isRepeat {
				byZone[key.Zone] = append(byZone[key.Zone], signer{SigningKey: key, cluster: name})
			}
		}
	}
	peers := map[string][]berthv1.SigningKey{}
	for _, signers := range byZone {
		claims := map[string]int{}
		for _, s := range signers {
			claims[s.GeoTag]++
		}
		unique := slices.DeleteFunc(slices.Clone(signers), func(s signer) bool { return claims[s.GeoTag] > 1 })
		for _, asker := range signers {
			for _, answerer := range unique {
				if answerer.cluster != asker.cluster {
					peers[asker.cluster] = append(peers[asker.cluster], answerer.SigningKey)
				}
			}
		}
	}
	for _, list := range peers {
		slices.SortFunc(list, func(a, b berthv1.SigningKey) int {
			return cmp.Or(cmp.Compare(a.Zone, b.Zone), cmp.Compare(a.GeoTag, b.GeoTag))
		})
	}
	return peers
}
