package source

import (
	"strings"

	"berth.dev/berth/api"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	"berth.dev/berth/internal/controller/gslb/delegation"
	"berth.dev/berth/internal/runtime/status"
)

// ZoneFinalizer is on each ZoneDelegation that a controller has taken up. k8gb uses the same name.
const ZoneFinalizer = "k8gb.io/finalizer"

// ZoneName returns the DNS name of the zone, in lower case with no final dot.
func ZoneName(zone *k8gbv1.ZoneDelegation) string {
	return delegation.Canonical(string(zone.Spec.LoadBalancedZone))
}

// ZoneConditions edits the conditions of a ZoneDelegation.
func ZoneConditions(zone *k8gbv1.ZoneDelegation) status.Conditions {
	return status.ConditionsOf(zone, &zone.Status.Conditions)
}

// IsDrained reports whether this site's addresses are to stay out of the zone's answers.
func IsDrained(zone *k8gbv1.ZoneDelegation) bool {
	value := zone.Annotations[api.DrainAnnotation]
	return value == "true" || value == api.DrainByHub
}

// IsWithdrawing reports whether this site's name server is to stay out of the parent zone.
func IsWithdrawing(zone *k8gbv1.ZoneDelegation) bool {
	return zone.Annotations[k8gbv1.WithdrawAnnotation] != ""
}

// IsInZone reports whether the name is the zone's, or is below it.
func IsInZone(name string, zone *k8gbv1.ZoneDelegation) bool {
	return strings.HasSuffix("."+name, "."+ZoneName(zone))
}
