package soak

import (
	"slices"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	clusterv1beta2 "open-cluster-management.io/api/cluster/v1beta2"
	workv1alpha1 "open-cluster-management.io/api/work/v1alpha1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/test/harness"
)

// A fault's script ends by undoing it. Those of the sites never wait for an application, so no two scripts wait for each other.
type (
	appFault  func(*fleet, *app) script
	siteFault func(*fleet, *site) script
)

var appFaults = []appFault{
	(*fleet).move,
	func(f *fleet, a *app) script { return slices.Concat(f.move(a), f.edit(a, good), f.move(a)) },
	func(f *fleet, a *app) script { return f.halt(a, degraded) },
	func(f *fleet, a *app) script { return f.halt(a, invalid) },
	func(f *fleet, a *app) script {
		return f.halt(a, degraded, f.resume(a), f.pause(time.Second, 2*time.Second))
	},
	func(f *fleet, a *app) script { return f.mistypeSelector(a) },
	func(f *fleet, a *app) script { return f.mistypeSelector(a, f.confirmRemoval(a)) },
	(*fleet).mistypePlacementRef,
	(*fleet).deleteBinding,
	(*fleet).askForNoClusters,
	(*fleet).deleteSet,
}

var siteFaults = []siteFault{
	func(f *fleet, s *site) script { return f.silence(s, "link", s.link.Cut, s.link.Heal) },
	func(f *fleet, s *site) script {
		return f.silence(s, "agent", func() { f.signal(s, syscall.SIGSTOP) }, func() { f.signal(s, syscall.SIGCONT) })
	},
	func(f *fleet, s *site) script { return f.drain(s, false) },
	func(f *fleet, s *site) script { return f.drain(s, true) },
	(*fleet).killAgent,
	(*fleet).killAgent,
}

// do is a step that cannot fail.
func do(action func()) step {
	return func() error {
		action()
		return nil
	}
}

// apply may have to try again, since its connection may be to a hub that was killed.
func (f *fleet) apply(document func() string) step {
	return func() error {
		_, err := f.hub.Apply(f.Context(), defaultNamespace, document())
		return err
	}
}

func (f *fleet) delete(object client.Object) step {
	return func() error { return client.IgnoreNotFound(f.hub.Client.Delete(f.Context(), object)) }
}

func (f *fleet) place(a *app, next func() choice) script {
	return script{
		do(func() {
			a.choice = next()
			a.noteChoice()
			f.note("%s is placed on %v", a.name, a.choice)
		}),
		f.apply(a.placementYAML),
	}
}

// move names one or two sites, or lets the scheduler pick that many, which then follows taints.
func (f *fleet) move(a *app) script {
	count := 1 + f.random.IntN(2)
	next := choice{sites: shuffled(f.random, siteNames)[:count]}
	if f.random.IntN(3) == 0 {
		next = choice{sites: siteNames, count: &count}
	}
	return append(f.place(a, func() choice { return next }), f.pause(0, 2*time.Second))
}

func (f *fleet) edit(a *app, q quality) script {
	return script{
		do(func() {
			a.nextVersion(q)
			f.note("%s gets the version %s", a.name, a.version)
		}),
		f.apply(a.setYAML),
	}
}

// halt takes the canary away from a halted rollout, and chooses all other sites instead.
func (f *fleet) halt(a *app, q quality, meanwhile ...step) script {
	var canary string
	isHalted := func() error {
		for _, name := range siteNames {
			if work := a.works[name]; work != nil && versionOf(&work.Spec) == a.version {
				canary = name
			}
		}
		return until(a.halted == a.version && canary != "", "%s to halt: %s", a.name, a.describe())
	}
	others := func() choice {
		return choice{sites: slices.DeleteFunc(slices.Clone(siteNames), func(name string) bool { return name == canary })}
	}
	isDeselected := func() error {
		work := a.works[canary]
		if work != nil && work.DeletionTimestamp == nil && work.Annotations[api.RemovalAnnotation] == "" {
			return until(false, "%s to deselect %s: %s", a.name, canary, a.describe())
		}
		f.seen[canaryDeselected]++
		return nil
	}
	linger := f.pause(time.Second, 3*time.Second)
	return slices.Concat(f.edit(a, q), script{isHalted}, f.place(a, others), script{isDeselected, linger}, meanwhile, f.edit(a, good))
}

func (f *fleet) resume(a *app) step {
	return do(func() {
		if err := f.command("rollout", "resume", a.name, "-n", a.name); err != nil {
			f.Error(err)
		}
	})
}

// confirmRemoval asks again for as long as a work stays, since a confirmation covers only those that are kept at that moment.
func (f *fleet) confirmRemoval(a *app) step {
	return func() error {
		a.isAsked = true
		for _, work := range a.works {
			if work.DeletionTimestamp == nil {
				harness.Must(f, f.command("rollout", "confirm-removal", a.name, "-n", a.name))
				return until(false, "the confirmed removal of %s: %s", a.name, a.describe())
			}
		}
		return nil
	}
}

// choosesNone waits until a mistake has reached the set, and then leaves it time to do harm.
func (f *fleet) choosesNone(a *app, mistake string) script {
	hasNoticed := func() error {
		if a.set.Status.Summary.DesiredTotal > 0 {
			return until(false, "%s to notice %s: %s", a.name, mistake, a.describe())
		}
		f.note("%s has noticed %s", a.name, mistake)
		if len(a.works) > 0 {
			f.seen[lastCopyKept]++
		}
		return nil
	}
	return script{hasNoticed, f.pause(time.Second, 3*time.Second)}
}

func (f *fleet) mistypeSelector(a *app, meanwhile ...step) script {
	mistyped := func() string {
		wrong := app{name: a.name, choice: choice{sites: []string{"pariss"}, count: a.choice.count}}
		return wrong.placementYAML()
	}
	return slices.Concat(script{f.apply(mistyped)}, f.choosesNone(a, "a typo in its selector"), meanwhile, script{f.apply(a.placementYAML)})
}

func (f *fleet) mistypePlacementRef(a *app) script {
	refer := func(name string) script { return script{do(func() { a.placementName = name }), f.apply(a.setYAML)} }
	return slices.Concat(refer("ap"), f.choosesNone(a, "a typo in placementRefs"), refer(a.name))
}

func (f *fleet) deleteBinding(a *app) script {
	binding := &clusterv1beta2.ManagedClusterSetBinding{ObjectMeta: metav1.ObjectMeta{Namespace: a.name, Name: "global"}}
	return slices.Concat(script{f.delete(binding)}, f.choosesNone(a, "that its binding is gone"), script{f.apply(a.bindingYAML)})
}

func (f *fleet) askForNoClusters(a *app) script {
	isGone := func() error { return until(len(a.works) == 0, "the works of %s to go: %s", a.name, a.describe()) }
	none := func() choice {
		a.isAsked = true
		return choice{sites: siteNames, count: new(0)}
	}
	return slices.Concat(f.place(a, none), script{isGone}, f.move(a))
}

func (f *fleet) deleteSet(a *app) script {
	ask := do(func() {
		a.isAsked = true
		f.note("%s is deleted", a.name)
	})
	set := &workv1alpha1.ManifestWorkReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: a.name, Name: a.name}}
	isGone := func() error { return until(a.set == nil, "%s to go: %s", a.name, a.describe()) }
	return append(script{ask, f.delete(set), isGone}, f.edit(a, good)...)
}

func (f *fleet) signal(s *site, signal syscall.Signal) {
	harness.Must(f, f.running[s.agent()].Cmd.Process.Signal(signal))
}

func (s *site) hasTaint(key string) bool {
	return slices.ContainsFunc(s.cluster.Spec.Taints, func(taint clusterv1.Taint) bool { return taint.Key == key })
}

// silence lasts until the hub has missed five leases. If it hears no site at all, it blames itself and taints none.
func (f *fleet) silence(s *site, what string, begin, end func()) script {
	isMissed := func() error {
		isIsolated := meta.FindStatusCondition(s.cluster.Status.Conditions, api.ConditionHubIsolated) != nil
		if !isIsolated && !s.hasTaint(clusterv1.ManagedClusterTaintUnreachable) {
			return until(false, "the hub to miss %s", s.name)
		}
		f.note("the hub misses %s, whose %s is out", s.name, what)
		f.seen[siteMissed]++
		return nil
	}
	return script{do(begin), isMissed, f.pause(time.Second, 3*time.Second), do(end), do(func() { f.note("%s may return", s.name) })}
}

func (f *fleet) drain(s *site, force bool) script {
	args := []string{"drain", s.name, "--wait=false"}
	if force {
		args = append(args, "--force")
	}
	// The command refuses a site whose agent has yet to report.
	begin := func() error {
		s.isForced = force
		for _, a := range f.apps {
			a.mayLeave.Insert(s.name)
		}
		return f.command(args...)
	}
	isTainted := func() error {
		return until(s.hasTaint(api.DrainTaint), "the drain of %s: %v", s.name, s.cluster.Status.Conditions)
	}
	return script{begin, isTainted, f.pause(3*time.Second, 7*time.Second), do(func() { harness.Must(f, f.command("undrain", s.name)) })}
}

func (f *fleet) killAgent(s *site) script {
	kill := do(func() {
		f.note("the %s is killed", s.agent())
		f.kill(s.agent())
		f.start(s.agent())
	})
	return script{kill, f.pause(0, 3*time.Second), kill, f.pause(0, 3*time.Second), kill}
}

func (f *fleet) killHub() error {
	f.note("the hub is killed")
	f.kill(hub)
	f.start(hub)
	f.awaitStart(hub)
	return nil
}
