package metal

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/assign"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/objectmeta"
	"berth.dev/berth/internal/runtime/restorehold"
	"berth.dev/berth/internal/runtime/status"
)

const claimFinalizer = "metal.ironcore.dev/serverclaim"

// binder carries out assign.Plan. Exclusivity rests on its guarded writes alone;
// what it remembers only saves work.
type binder struct {
	client  client.Client
	live    client.Reader
	restore restorehold.Gate
	// tell announces that a claim's reason for waiting has changed.
	tell func(context.Context, *metalv1.ServerClaim)

	servers kube.Written[*metalv1.Server]
	claims  kube.Written[*metalv1.ServerClaim]

	mu    sync.Mutex
	waits map[types.UID]waitReason
	// reserving names the servers that this round has yet to write.
	reserving map[string]bool
	// planned is closed once the first round has its plan.
	planned chan struct{}
}

// waitReason is why one generation of a claim has no server.
type waitReason struct {
	generation int64
	outcome    status.Outcome
}

func newBinder(c client.Client, live client.Reader, restored restorehold.Gate, tell func(context.Context, *metalv1.ServerClaim)) *binder {
	return &binder{client: c, live: live, restore: restored, tell: tell, planned: make(chan struct{})}
}

// Reconcile runs one round.
func (b *binder) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	all, err := b.observe(ctx)
	if err != nil {
		return kube.Result(0, err)
	}
	steps := assign.Plan(all.gated(), all.claims)
	b.begin(ctx, steps)

	return kube.Result(0, kube.TryForEach(kube.Writers, steps, func(step assign.Step) error {
		if step.Server == nil {
			return nil
		}
		err := b.bind(ctx, step.Claim.DeepCopy(), step.Server.DeepCopy())
		b.finish(ctx, step, err)
		return client.IgnoreNotFound(err)
	}))
}

// observe reads the cache, and goes to the API server where acting on an old read would do harm.
func (b *binder) observe(ctx context.Context) (inventory, error) {
	all, err := readInventory(ctx, b.client)
	if err != nil {
		return all, err
	}
	for name, server := range all.servers {
		all.servers[name] = b.servers.Newest(server)
	}
	for i, claim := range all.claims {
		all.claims[i] = b.claims.Newest(claim)
	}
	b.servers.Sweep()
	b.claims.Sweep()

	for _, claim := range all.claims {
		name := doubtfulServer(all, claim)
		if name == "" {
			continue
		}
		server, err := kube.Find[metalv1.Server](ctx, b.live, "", name)
		if err != nil {
			return all, err
		}
		delete(all.servers, name)
		if server != nil {
			all.servers[name] = server
		}
	}
	record, err := b.restore.Cached(ctx)
	all.markHeld(record)
	return all, err
}

// doubtfulServer names a server of which the claim shows that the cache may be behind.
func doubtfulServer(all inventory, claim *metalv1.ServerClaim) string {
	if intent, found := assign.IntentOf(claim); found {
		if server := all.servers[intent.Server]; server == nil || objectmeta.Older(server, intent.ResourceVersion) {
			return intent.Server
		}
	} else if claim.Status.Phase == metalv1.ClaimBound && claim.Spec.ServerRef != nil && all.held(claim) == nil {
		return claim.Spec.ServerRef.Name
	}
	return ""
}

// bind makes three guarded writes, of which Plan can resume any prefix: the
// intent on the claim, the reservation on the server, and the claim's serverRef.
func (b *binder) bind(ctx context.Context, claim *metalv1.ServerClaim, server *metalv1.Server) error {
	if !assign.Refers(server, claim) {
		err := b.editClaim(ctx, claim, func() {
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, assign.IntentAnnotation, assign.IntentFor(server).String())
		})
		if err != nil {
			return err
		}
		if err := kube.Patch(ctx, b.client, server, func() { server.Spec.ServerClaimRef = referenceTo(claim) }); err != nil {
			return err
		}
		b.servers.Remember(server)
	}
	if claim.Spec.ServerRef != nil && claim.Spec.ServerRef.Name != server.Name {
		// The claim was pointed elsewhere meanwhile; the server's reconciler gives this one back.
		return nil
	}
	return b.editClaim(ctx, claim, func() {
		delete(claim.Annotations, assign.IntentAnnotation)
		claim.Spec.ServerRef = &corev1.LocalObjectReference{Name: server.Name}
	})
}

func (b *binder) editClaim(ctx context.Context, claim *metalv1.ServerClaim, edit func()) error {
	err := kube.Patch(ctx, b.client, claim, func() {
		controllerutil.AddFinalizer(claim, claimFinalizer)
		edit()
	})
	if err == nil {
		b.claims.Remember(claim.DeepCopy())
	}
	return err
}

func referenceTo(claim *metalv1.ServerClaim) *metalv1.ClaimReference {
	return &metalv1.ClaimReference{
		ObjectReference: metalv1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name},
		UID:             claim.UID,
	}
}

// begin publishes a plan to the reconcilers.
func (b *binder) begin(ctx context.Context, steps []assign.Step) {
	waits, reserving := map[types.UID]waitReason{}, map[string]bool{}
	for _, step := range steps {
		if step.Server != nil {
			reserving[step.Server.Name] = true
		} else {
			waits[step.Claim.UID] = waitReason{step.Claim.Generation, step.Wait}
		}
	}
	b.mu.Lock()
	before := b.waits
	if before == nil {
		close(b.planned)
	}
	b.waits, b.reserving = waits, reserving
	b.mu.Unlock()
	for _, step := range steps {
		if step.Server == nil && before[step.Claim.UID] != waits[step.Claim.UID] {
			b.tell(ctx, step.Claim)
		}
	}
}

func (b *binder) finish(ctx context.Context, step assign.Step, err error) {
	failed := err != nil && !kube.IsStale(err) && !apierrors.IsNotFound(err) && !errors.Is(err, context.Canceled)
	b.mu.Lock()
	delete(b.reserving, step.Server.Name)
	if failed {
		b.waits[step.Claim.UID] = waitReason{step.Claim.Generation, status.Retrying(err)}
	}
	b.mu.Unlock()
	if failed {
		b.tell(ctx, step.Claim)
	}
}

// waitOf returns why the claim has no server, unless it is getting one or has not been looked at.
func (b *binder) waitOf(claim *metalv1.ServerClaim) (status.Outcome, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	w, found := b.waits[claim.UID]
	return w.outcome, found && w.generation == claim.Generation
}

// awaitPlan keeps other writers from spoiling the first round's reservations. It returns false if the context ends.
func (b *binder) awaitPlan(ctx context.Context) bool {
	select {
	case <-b.planned:
		return true
	case <-ctx.Done():
		return false
	}
}

// isReserving reports whether a write to the server now would spoil a reservation.
func (b *binder) isReserving(server *metalv1.Server) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return server.Spec.ServerClaimRef == nil && b.reserving[server.Name]
}

// giveWay slows another writer while the binder has a long line of claims, so that those get the API server first.
func (b *binder) giveWay() {
	const longLine, pause, longestWait = 100, 50 * time.Millisecond, 500 * time.Millisecond
	for waited := time.Duration(0); waited < longestWait; waited += pause {
		b.mu.Lock()
		line := len(b.reserving)
		b.mu.Unlock()
		if line < longLine {
			return
		}
		time.Sleep(pause)
	}
}
