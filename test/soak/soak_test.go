// Package soak keeps every area of one berth busy, kills it at random, and checks that nothing is lost, shared or leaked.
// Its hub has no nodes, so databases and brokers get their objects and Secrets, but no pods.
package soak

import (
	"context"
	"debug/buildinfo"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	clusterv1beta1 "open-cluster-management.io/api/cluster/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/simulator"
	"berth.dev/berth/test/harness"
)

var (
	seed  = flag.Uint64("soak.seed", 1, "decides the writes, the faults and the kills; 0 takes a new one")
	kills = flag.Int("soak.kills", 6, "how many rounds of writes end in a kill")
	raced = flag.String("soak.race", "", "the `path` of ./controllers built with -race, to run the controllers, the agent and the BMCs")
)

// chosenSeed is the same for all tests of a run.
var chosenSeed = sync.OnceValue(func() uint64 {
	chosen := *seed
	for chosen == 0 {
		chosen = rand.Uint64()
	}
	return chosen
})

func TestSoak(t *testing.T) {
	t.Parallel()
	takeProcessor(t)
	// This is not left to t.Log, which a timeout would lose.
	fmt.Printf("The soak's seed is %d. To repeat it: make soak SEED=%[1]d KILLS=%d\n", chosenSeed(), *kills)
	w, victims := soakEnvironment(t)
	random := rand.New(rand.NewPCG(chosenSeed(), 0))
	w.populate(0)
	for round := range *kills {
		if round%len(victims) == 0 {
			random.Shuffle(len(victims), func(i, j int) { victims[i], victims[j] = victims[j], victims[i] })
		}
		victim := victims[round%len(victims)]
		t.Logf("round %d kills the %s", round+1, victim)
		w.churnAndKill(random, victim)
		w.restart(random, victim)
		harness.Must(w, w.checkLedger(), w.history.check(t.Context()))
		// Otherwise the next kill meets a berth that is still catching up. One that waits for its lease would meet no work.
		if random.IntN(3) == 0 || round == *kills-1 || *raced != "" {
			w.settle()
		}
	}
	acknowledged := 0
	for _, page := range w.ledger {
		acknowledged += page.acknowledged
	}
	t.Logf("checked %d acknowledged writes and %d revisions, with %d reservations and %d rewritten pages",
		acknowledged, w.history.read, w.history.bookings.Reservations, w.history.pageWrites)
	if w.history.bookings.Reservations == 0 || w.history.pageWrites == 0 {
		t.Fatal("the history had nothing to check")
	}
	w.violateInvariants()
}

// soakEnvironment also lists whom to kill, each as often as it should be.
func soakEnvironment(t *testing.T) (_ *environment, victims []string) {
	if *raced == "" {
		return newEnvironment(t), []string{hub, hub, hub, hub, hub, agent}
	}
	built, err := buildinfo.ReadFile(*raced)
	harness.Must(t, err)
	if !slices.Contains(built.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Fatal(*raced, " was built without -race")
	}
	return newEnvironment(t, *raced), []string{hub, controllers, agent}
}

// eachKind runs a writer for each kind at once.
func eachKind(write func(*kind) error) error {
	var writers sync.WaitGroup
	errs := make([]error, len(kinds))
	for i, k := range kinds {
		writers.Go(func() { errs[i] = write(k) })
	}
	writers.Wait()
	return errors.Join(errs...)
}

// populate writes every name of every kind, from the index first on, and lets that settle.
func (w *environment) populate(first int) {
	w.Helper()
	harness.Must(w, eachKind(func(k *kind) (err error) {
		for i := range k.count {
			err = errors.Join(err, w.write(version{object{k, first + i}, 1 + i}))
		}
		return err
	}))
	w.settle()
}

// churnAndKill kills the victim in the middle of random writes, and while a BMC may be at fault.
func (w *environment) churnAndKill(random *rand.Rand, victim string) {
	w.Helper()
	w.clearBMCFaults()
	faults := []simulator.Fault{simulator.NoFault, simulator.Hang, simulator.ServerError, simulator.IgnoreShutdown}
	server := fmt.Sprintf("sim-%d-system-0", random.IntN(bmcCount))
	w.setFault(w.bmcs()[server], faults[random.IntN(len(faults))])

	churning, stop := context.WithCancel(w.Context())
	defer stop()
	var hubIsBeingKilled atomic.Bool
	round, failed := random.Uint64(), make(chan error, 1)
	go func() {
		failed <- eachKind(func(k *kind) error {
			err := w.churn(churning, k, rand.New(rand.NewPCG(round, uint64(slices.Index(kinds, k)))))
			if hubIsBeingKilled.Load() {
				return nil
			}
			return err
		})
	}()
	time.Sleep(between(random, time.Second, 5*time.Second))
	hubIsBeingKilled.Store(victim == hub)
	w.kill(victim)
	stop()
	harness.Must(w, <-failed)
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}

func (w *environment) churn(ctx context.Context, k *kind, random *rand.Rand) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(between(random, 0, 3*time.Second/time.Duration(k.count))):
		}
		next := version{object{k, random.IntN(k.count)}, 1 + random.IntN(1<<30)}
		if random.IntN(3) == 0 && !k.isKept {
			next.serial = absent
		}
		if err := w.write(next); err != nil {
			return err
		}
	}
}

// restart sometimes kills the victim again while it starts.
func (w *environment) restart(random *rand.Rand, victim string) {
	w.Helper()
	if random.IntN(3) == 0 {
		w.start(victim)
		time.Sleep(between(random, 0, 4*time.Second))
		w.kill(victim)
	}
	w.start(victim)
	w.awaitStart(victim)
}

// violateInvariants breaks each invariant through the API, and fails unless its check notices.
func (w *environment) violateInvariants() {
	w.Helper()
	ctx := w.Context()
	notices := func(fault string, err error) {
		w.Helper()
		if !strings.Contains(fmt.Sprint(err), fault) {
			w.Errorf("a check has missed that %q, and says: %v", fault, err)
		}
	}
	harness.Must(w, w.write(version{object{gslbs, 0}, 1}))
	_, err := w.send(version{object{gslbs, 0}, absent})
	harness.Must(w, err)
	notices("an acknowledged write is gone", w.checkLedger())

	harness.Must(w, w.hub.Client.DeleteAllOf(ctx, &clusterv1beta1.PlacementDecision{}, client.InNamespace(defaultNamespace)))
	notices("are missing from the decisions of member", w.history.check(ctx))

	harness.Must(w, w.write(version{object{claims, claims.count}, 1}))
	intruder := &metalv1.ServerClaim{}
	harness.Eventually(w, func() error {
		key := client.ObjectKey{Namespace: defaultNamespace, Name: object{claims, claims.count}.String()}
		harness.Must(w, w.hub.Client.Get(ctx, key, intruder))
		intruder.Status.Phase = metalv1.ClaimBound
		intruder.Status.ClaimedServerRef = &corev1.LocalObjectReference{Name: object{servers, 0}.String()}
		return w.hub.Client.Status().Update(ctx, intruder)
	})
	notices("is not reserved for it", w.history.check(ctx))
}
