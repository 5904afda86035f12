package adopt

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// k8gbSettings are the variables that berth reads as k8gb does.
var k8gbSettings = []string{
	"CLUSTER_GEO_TAG", "EXT_GSLB_CLUSTERS_GEO_TAGS", "DNS_ZONES", "EDGE_DNS_SERVERS", "EDGE_DNS_SERVER", "EDGE_DNS_SERVER_PORT", "CLUSTER_EXPOSED_IPS",
	"EXTDNS_ENABLED", "GLUEA_PREFIX", "NS_RECORD_TTL", "RECONCILE_REQUEUE_SECONDS", "ZONE_DELEGATION_RECONCILE_REQUEUE_SECONDS", "ZONE_DELEGATION_RECOVERY_SECONDS",
}

const externalDNSFlag = "--external-dns-namespace"

// fromK8gb carries over the site's name, zones and peers, without which its answers would change.
func (s *survey) fromK8gb(context.Context) error {
	values := &s.plan.Values
	isSet := func(name string) bool {
		return slices.ContainsFunc(values.Env, func(variable corev1.EnvVar) bool { return variable.Name == name })
	}
	for _, deployment := range s.deployments[k8gb] {
		var taken []string
		for _, container := range deployment.Spec.Template.Spec.Containers {
			for _, variable := range container.Env {
				switch {
				case !slices.Contains(k8gbSettings, variable.Name) || isSet(variable.Name):
				case variable.ValueFrom != nil:
					s.refuse("k8gb reads %s from another object, which berth cannot follow. Give its value under env in --values", variable.Name)
				default:
					values.Env, taken = append(values.Env, variable), append(taken, variable.Name+"="+variable.Value)
				}
			}
		}
		if isSet("EXTDNS_ENABLED") && !slices.ContainsFunc(values.Args, func(arg string) bool { return strings.HasPrefix(arg, externalDNSFlag) }) {
			values.Args = append(values.Args, externalDNSFlag+"="+deployment.Namespace)
			taken = append(taken, externalDNSFlag+"="+deployment.Namespace)
		}
		if len(taken) > 0 {
			s.add("Deployment", nameOf(deployment), "give berth its settings "+strings.Join(taken, " "), nil)
		}
		if values.DNSService.Type != corev1.ServiceTypeLoadBalancer {
			s.warn("the Service berth-dns is no LoadBalancer, so resolvers may not reach it. Keep k8gb's CoreDNS until they do, and the parent zone names it")
		}
	}
	return nil
}
