package soak

import (
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/runtime/status"
	"berth.dev/berth/test/harness"
)

// settle waits until each application is just where it should be. From then on, no earlier request excuses a removal.
func (f *fleet) settle() {
	f.Helper()
	f.play(script{func() (err error) {
		for _, s := range f.sites {
			err = errors.Join(err, s.checkSettled())
		}
		for _, a := range f.apps {
			f.resumeIfCanaryWasLost(a)
			err = errors.Join(err, f.checkSettled(a))
		}
		return err
	}})
	f.note("the fleet has settled")
	if f.Failed() {
		f.FailNow()
	}
	for _, s := range f.sites {
		s.isForced = false
	}
	for _, a := range f.apps {
		a.isAsked, a.isLetGo = false, false
		a.mayLeave.Clear()
		a.noteChoice()
	}
}

// resumeIfCanaryWasLost clears the one halt that a good version can meet. It lasts if that site's work goes before it is ready.
func (f *fleet) resumeIfCanaryWasLost(a *app) {
	f.Helper()
	if a.set == nil || isBad(versionOf(&a.set.Spec.ManifestWorkTemplate)) {
		return
	}
	halt := haltOf(a.set)
	if halt == nil {
		return
	}
	for _, name := range siteNames {
		if strings.Contains(halt.Message, name+" (it left the rollout before it was through") && !a.hasVersion(name) {
			harness.Must(f, f.command("rollout", "resume", a.name, "-n", a.name))
			return
		}
	}
}

func (a *app) hasVersion(site string) bool {
	work := a.works[site]
	return work != nil && work.DeletionTimestamp == nil && versionOf(&work.Spec) == a.version
}

func (s *site) checkSettled() error {
	for _, work := range s.neighbours {
		if !meta.IsStatusConditionTrue(work.Status.Conditions, workv1.WorkApplied) {
			applied := meta.FindStatusCondition(work.Status.Conditions, workv1.WorkApplied)
			return until(false, "%s to be applied on %s: %v", work.Name, s.name, applied)
		}
	}
	return until(len(s.cluster.Spec.Taints) == 0, "%s to lose its taints %v", s.name, s.cluster.Spec.Taints)
}

func (f *fleet) checkSettled(a *app) error {
	if a.set == nil {
		return until(false, "the set %s", a.name)
	}
	ready := status.ConditionsOf(a.set, &a.set.Status.Conditions).Current(api.ConditionReady)
	count := len(a.choice.sites)
	if a.choice.count != nil {
		count = *a.choice.count
	}
	if ready == nil || ready.Status != metav1.ConditionTrue || len(a.works) != count {
		return until(false, "%s to be ready on %v: %s", a.name, a.choice, a.describe())
	}
	for _, s := range f.sites {
		c := a.copies[s.name]
		if a.works[s.name] == nil {
			hasNamespace := a.retention == noRetention && s.hasNamespace[a.name]
			if c != nil || hasNamespace || s.stopping[a.name] != nil {
				return until(false, "the objects of %s to go from %s", a.name, s.name)
			}
			continue
		}
		isUp := c != nil && c.isServing() && c.Annotations[startedAnnotation] == a.version
		if !isUp || !a.hasVersion(s.name) || !slices.Contains(a.choice.sites, s.name) {
			return until(false, "%s to run %s on %v: %s", a.name, a.version, a.choice, a.describe())
		}
	}
	return nil
}
