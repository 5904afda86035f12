package pool

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/assign"
	"berth.dev/berth/internal/controller/metal/lifecycle"
)

func TestARuleTaintsAFreeServerAndLeavesTheCacheAlone(t *testing.T) {
	rule := &metalv1.ServerReadinessRule{Spec: metalv1.ServerReadinessRuleSpec{
		Conditions: []metalv1.RequiredCondition{{Type: "Cabled", RequiredStatus: metav1.ConditionTrue}},
		Taint:      metalv1.Taint{Key: "uncabled"},
	}}
	cached := &metalv1.Server{}
	s := Snapshot{Servers: map[string]*metalv1.Server{"one": cached}, Rules: lifecycle.CompileRules([]*metalv1.ServerReadinessRule{rule})}
	if taints := s.TaintedServers()["one"].Spec.Taints; len(taints) != 1 || len(cached.Spec.Taints) > 0 {
		t.Errorf("the taints are %v, and %v in the cache", taints, cached.Spec.Taints)
	}
}

func TestAClaimHasOnlyAServerThatNamesIt(t *testing.T) {
	claim := &metalv1.ServerClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", UID: "first"}}
	claim.Spec.ServerRef = &corev1.LocalObjectReference{Name: "one"}
	server := &metalv1.Server{ObjectMeta: metav1.ObjectMeta{Name: "one"}}
	server.Spec.ServerClaimRef = assign.ReferenceTo(claim)
	s := Snapshot{Servers: map[string]*metalv1.Server{"one": server}}
	if s.ServerOf(claim) != server {
		t.Error("the claim lacks its server")
	}
	claim.UID = "second"
	if s.ServerOf(claim) != nil {
		t.Error("a new claim of the same name has the server")
	}
}
