package adopt

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	legacyv1 "berth.dev/berth/api/k8gblegacy/v1beta1"
	"berth.dev/berth/internal/runtime/humanize"
)

const (
	geoTagVariable  = "CLUSTER_GEO_TAG"
	externalDNSFlag = "--external-dns-namespace"
)

// k8gbSettings are the variables that berth reads as k8gb does.
var k8gbSettings = []string{
	geoTagVariable, "EXT_GSLB_CLUSTERS_GEO_TAGS", "DNS_ZONES",
	"EDGE_DNS_SERVERS", "EDGE_DNS_SERVER", "EDGE_DNS_SERVER_PORT", "CLUSTER_EXPOSED_IPS",
	"EXTDNS_ENABLED", "GLUEA_PREFIX", "NS_RECORD_TTL", "RECONCILE_REQUEUE_SECONDS",
	"ZONE_DELEGATION_RECONCILE_REQUEUE_SECONDS", "ZONE_DELEGATION_RECOVERY_SECONDS",
}

// isGiven reports whether berth is to run with any of those flags and variables.
func (p *preflight) isGiven(names ...string) bool {
	return slices.ContainsFunc(p.plan.Values.Env, func(variable corev1.EnvVar) bool { return slices.Contains(names, variable.Name) }) ||
		slices.ContainsFunc(p.plan.Values.Args, func(arg string) bool {
			flag, _, _ := strings.Cut(arg, "=")
			return slices.Contains(names, flag)
		})
}

// checkK8gb carries over the site's name, zones and peers, without which its answers would change.
func (p *preflight) checkK8gb(context.Context) error {
	for _, deployment := range p.deployments[k8gb] {
		p.copySettings(deployment)
	}
	gslbs := slices.Concat(
		p.objectsOf(k8gbv1.GroupVersion.WithKind("Gslb").GroupKind()),
		p.objectsOf(legacyv1.GroupVersion.WithKind("Gslb").GroupKind()),
	)
	if len(gslbs) == 0 {
		return nil
	}
	var tag string
	withPeers := filter(gslbs, func(gslb *k8gbv1.Gslb) bool {
		if gslb.Status.GeoTag != "" {
			tag = gslb.Status.GeoTag
		}
		return hasOtherSites(gslb.Status)
	})
	if tag != "" && !p.isGiven(geoTagVariable, "--geo-tag") {
		p.plan.Values.Env = append(p.plan.Values.Env, corev1.EnvVar{Name: geoTagVariable, Value: tag})
		p.addStep("Gslb", nameOf(gslbs[0]), "give berth the site's name from the status: "+geoTagVariable+"="+tag, nil)
	}
	const fix = "Give berth k8gb's variables under env in --values, or --dns-zone with --dns-edge or --dns-peer after --"
	switch {
	case p.isGiven("EDGE_DNS_SERVERS", "EDGE_DNS_SERVER", "--dns-edge", "--dns-peer", "--rfc2136-server"):
	case len(withPeers) > 0:
		p.refuse("Gslb %s: it answers with the addresses of other sites, and berth would know no other site. %s",
			humanize.List(namesOf(withPeers)), fix)
	default:
		p.warn("berth knows no other site, and so cannot fail over to one. %s", fix)
	}
	if p.plan.Values.DNSService.Type != corev1.ServiceTypeLoadBalancer {
		p.warn("the Service berth-dns is no LoadBalancer, so resolvers may not reach it. " +
			"Keep k8gb's CoreDNS until they do, and the parent zone names it")
	}
	return nil
}

func hasOtherSites(status k8gbv1.GslbStatus) bool {
	own := status.LoadBalancer.ExposedIPs
	for _, addresses := range status.HealthyRecords {
		if len(own) > 0 && slices.ContainsFunc(addresses, func(address string) bool { return !slices.Contains(own, address) }) {
			return true
		}
	}
	return false
}

func (p *preflight) copySettings(deployment *appsv1.Deployment) {
	var taken []string
	values := &p.plan.Values
	for _, container := range deployment.Spec.Template.Spec.Containers {
		for _, variable := range container.Env {
			switch {
			case !slices.Contains(k8gbSettings, variable.Name) || p.isGiven(variable.Name):
			case variable.ValueFrom != nil:
				p.refuse("k8gb reads %s from another object, which berth cannot follow. Give its value under env in --values", variable.Name)
			default:
				values.Env = append(values.Env, variable)
				taken = append(taken, variable.Name+"="+variable.Value)
			}
		}
	}
	if flag := externalDNSFlag + "=" + deployment.Namespace; p.isGiven("EXTDNS_ENABLED") && !p.isGiven(externalDNSFlag) {
		values.Args = append(values.Args, flag)
		taken = append(taken, flag)
	}
	if len(taken) > 0 {
		p.addStep("Deployment", nameOf(deployment), "give berth its settings "+strings.Join(taken, " "), nil)
	}
}
