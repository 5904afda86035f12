package ownership

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/api"
	externaldnsv1 "berth.dev/berth/api/externaldns/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/peers"
	"berth.dev/berth/internal/controller/gslb/source"
	"berth.dev/berth/internal/runtime/status"
)

// ClaimOf is that of a Gslb to one of its hosts. The records of k8gb's last answer count as being served.
func ClaimOf(g source.Gslb, host string, isAnswered bool) Claim {
	if isAnswered || len(g.Status.HealthyRecords[host]) > 0 {
		return Claim{Object: g, Standing: Serving}
	}
	return Claim{Object: g, Standing: New}
}

// ClaimedBy is the name that a static record claims. It is empty for a text, which holds nothing.
func ClaimedBy(record source.Record) string {
	if len(record.Texts) > 0 {
		return ""
	}
	host, _ := peers.HostOf(record.Name)
	return host
}

// Index is the Names of a command, or of the writer.
type Index map[string][]Claim

// Claims implements Names.
func (x Index) Claims(name string) []Claim { return slices.Clone(x[name]) }

// Children implements Names.
func (x Index) Children(name string) []string { return ChildrenAmong(maps.Keys(x), name) }

// ChildrenAmong returns the names that have one more label than the parent, where that is no wildcard.
func ChildrenAmong(names iter.Seq[string], parent string) (children []string) {
	for name := range names {
		if label, rest, _ := strings.Cut(name, "."); rest == parent && label != "*" {
			children = append(children, name)
		}
	}
	return children
}

// AddStatic adds the claims of DNSEndpoints.
func (x Index) AddStatic(endpoints []*externaldnsv1.DNSEndpoint) {
	for _, endpoint := range endpoints {
		records, _ := source.RecordsOf(endpoint)
		for _, record := range records {
			if name := ClaimedBy(record); name != "" {
				x[name] = append(x[name], Claim{Object: endpoint, Standing: Static})
			}
		}
	}
}

// Read takes the hosts of Gslbs from their status.
func Read(objects source.Objects) Index {
	x := Index{}
	x.AddStatic(source.AllStatic(objects))
	for _, g := range source.AllGslbs(objects) {
		if !g.IsActive() {
			continue
		}
		for _, server := range g.Status.Servers {
			isAnswered := slices.ContainsFunc(g.Status.Answers, func(answer k8gbv1.Answer) bool { return answer.Host == server.Host })
			x[server.Host] = append(x[server.Host], ClaimOf(g, server.Host, isAnswered))
		}
	}
	return x
}

// IsKept reports whether a DNSEndpoint is served as it is because an earlier release did so.
func IsKept(zone *k8gbv1.ZoneDelegation, endpoint metav1.Object) bool {
	return AwaitsCheck(zone) || slices.Contains(zone.Status.KeptRecords, versionOf(endpoint))
}

// AwaitsCheck reports whether the zone was last served by a release that let any namespace use any name.
func AwaitsCheck(zone *k8gbv1.ZoneDelegation) bool {
	return !zone.Status.NamespacesChecked && len(zone.Status.Conditions)+len(zone.Status.DNSServers) > 0
}

// RecordsToKeep lists the DNSEndpoints that such a zone would stop serving, for its status.
func RecordsToKeep(objects source.Objects, zone *k8gbv1.ZoneDelegation) []string {
	rules := RulesOf(zone, Read(objects))
	var kept []string
	for _, endpoint := range source.AllStatic(objects) {
		records, _ := source.RecordsOf(endpoint)
		isRefused := func(record source.Record) bool {
			return source.IsInZone(record.Name, zone) && rules.HeldByOther(record.Name, endpoint.Namespace) != ""
		}
		if slices.ContainsFunc(records, isRefused) {
			kept = append(kept, versionOf(endpoint))
		}
	}
	return kept
}

func versionOf(object metav1.Object) string {
	return fmt.Sprint(object.GetUID(), "/", object.GetGeneration())
}

// Taken is the outcome of an object that may not use a name. It does not say which namespace holds that.
func Taken(name, heldName string) status.Outcome {
	subject := name
	if heldName != name {
		subject = fmt.Sprintf("%s belongs with %s, which", name, heldName)
	}
	return status.Waiting("HostTaken", "%s is held by another namespace; that can share it with the annotation %s",
		subject, api.AllowedNamespacesAnnotation)
}
