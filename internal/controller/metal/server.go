package metal

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"berth.dev/berth/api"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	"berth.dev/berth/internal/controller/metal/boot"
	"berth.dev/berth/internal/controller/metal/lifecycle"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/restorehold"
	"berth.dev/berth/internal/runtime/status"
)

// yieldToBinder is how long a server's status waits for a reservation that is on its way, which brings it back sooner.
const yieldToBinder = 10 * time.Second

// serverReconciler takes each server through lifecycle.Next.
type serverReconciler struct {
	*hardware

	restore       restorehold.Gate
	shutdownGrace time.Duration
	// boot is nil if another program is the provider.
	boot *boot.Service
	// hosts holds a *hostMemory for each server that has been reached, by name.
	hosts sync.Map
}

func (r *serverReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	server, err := kube.Find[metalv1.Server](ctx, r.client, "", request.Name)
	switch {
	case server == nil:
		r.hosts.Delete(request.Name)
		return kube.Result(0, err)
	case server.DeletionTimestamp != nil || metalv1.OperationOf(server) == metalv1.OperationIgnore:
		return kube.Result(0, nil)
	case !r.binder.awaitPlan(ctx) || r.binder.isReserving(server):
		return kube.Result(yieldToBinder, nil)
	}
	again, err := r.sync(ctx, server)
	return kube.Result(wait.Jitter(again, 0.2), client.IgnoreNotFound(err))
}

func (r *serverReconciler) sync(ctx context.Context, server *metalv1.Server) (again time.Duration, err error) {
	if edited, err := r.syncMarks(ctx, server); edited || err != nil {
		return 0, err
	}
	if server.Spec.ServerClaimRef != nil && isYetToBeReserved(server) {
		return 0, r.markReserved(ctx, server)
	}
	// The status is built in a copy, because a write to the spec brings back the stored one.
	facts := lifecycle.Facts{Server: server.DeepCopy(), ShutdownGrace: r.shutdownGrace, OwnProvider: r.boot != nil}
	var host *host
	if !api.IsInventoryOnly(server) && !isAtRest(server) {
		host, err = r.reach(ctx, facts.Server)
		if cause, hindered := errors.AsType[hindrance](err); hindered {
			facts.Unreachable = &cause.Outcome
		} else if err != nil {
			return 0, err
		}
	}
	if err := r.gather(ctx, &facts); err != nil {
		return 0, err
	}
	if err := r.followRestore(ctx, facts, host); err != nil {
		return 0, err
	} else if facts.Server.Status.Restored != nil {
		if isAsked(server) {
			again = heldPoll
		}
		return again, r.record(ctx, server, facts, lifecycle.Next(facts))
	}
	// What the end of a hold has changed in the status is stored before any operation.
	if server.Status.Restored == nil {
		if operated, err := r.operate(ctx, server, host, facts); operated || err != nil {
			return powerPoll, err
		}
	}
	lifecycle.NoteUse(facts.Server, facts.Claim)
	facts.SeenOff = host != nil && host.seenOff
	step := lifecycle.Next(facts)

	if host != nil {
		again, err = r.drive(ctx, host, facts, &step)
		if err != nil {
			return 0, err
		}
	} else if facts.Unreachable != nil && hasBMC(server) {
		again = troublePoll
	}
	return again, r.record(ctx, server, facts, step)
}

// markReserved comes before the BMC is asked, so that a slow one delays no binding.
func (r *serverReconciler) markReserved(ctx context.Context, server *metalv1.Server) error {
	return r.write(func() error {
		return kube.UpdateStatus(ctx, r.client, server, func() {
			lifecycle.NoteUse(server, nil)
			server.Status.State = metalv1.ServerReserved
			serverConditions(server).Record(askingBMC)
			// A host that was known to be running can only have been reserved by hand, to adopt it as it is.
			if server.Status.PowerState != string(metalv1.PowerOn) {
				serverConditions(server).Set(lifecycle.ConditionUnchecked, true, askingBMC.Reason, "it has not been seen off since it was reserved")
			}
		})
	})
}

func hasBMC(server *metalv1.Server) bool { return server.Spec.BMCRef != nil || server.Spec.BMC != nil }

// syncMarks keeps the taints of readiness rules, and parks and unparks. It reports whether it wrote.
func (r *serverReconciler) syncMarks(ctx context.Context, server *metalv1.Server) (edited bool, err error) {
	rules, err := readRules(ctx, r.client)
	if err != nil {
		return false, err
	}
	version := server.ResourceVersion
	err = r.patch(ctx, server, func() {
		lifecycle.ApplyRules(rules, server)
		// metal-operator makes the BMC its owner, so that deleting the BMC would delete it.
		server.OwnerReferences = slices.DeleteFunc(server.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "BMC" })
		switch operation, state := metalv1.OperationOf(server), server.Status.State; {
		case operation == metalv1.OperationUnpark:
			delete(server.Annotations, metalv1.ParkedAnnotation)
			delete(server.Annotations, metalv1.OperationAnnotation)
			r.hosts.Delete(server.Name)
		case operation == metalv1.OperationPark && (state == metalv1.ServerAvailable || state == metalv1.ServerReserved || state == metalv1.ServerError || server.IsParked()):
			server.Annotations[metalv1.ParkedAnnotation] = "true"
			delete(server.Annotations, metalv1.OperationAnnotation)
		}
	})
	return server.ResourceVersion != version, err
}

func (r *serverReconciler) gather(ctx context.Context, facts *lifecycle.Facts) (err error) {
	facts.Now = time.Now()
	facts.Claim, err = claimOf(ctx, r.client, facts.Server)
	if err == nil && lifecycle.IsAbandoned(facts.Server, facts.Claim) {
		// A server is never taken back on the cache's word.
		facts.Claim, err = claimOf(ctx, r.live, facts.Server)
	}
	if err != nil || facts.Claim == nil {
		return err
	}
	config, err := kube.Find[metalv1.ServerBootConfiguration](ctx, r.client, facts.Claim.Namespace, facts.Claim.Name)
	if config != nil && metav1.IsControlledBy(config, facts.Claim) {
		facts.Boot = config
	}
	return err
}

// record writes the spec first, so that the status says Available only of a server that is.
func (r *serverReconciler) record(ctx context.Context, server *metalv1.Server, facts lifecycle.Facts, step lifecycle.Step) error {
	err := r.patch(ctx, server, func() {
		switch {
		case server.Spec.ServerClaimRef == nil || lifecycle.IsAbandoned(server, facts.Claim):
			server.Spec.BootConfigurationRef = nil
		case facts.Boot != nil:
			server.Spec.BootConfigurationRef = &metalv1.ObjectReference{Namespace: facts.Boot.Namespace, Name: facts.Boot.Name}
		}
		if step.Release {
			server.Spec.ServerClaimRef = nil
		}
	})
	if err != nil {
		return err
	}
	return r.write(func() error {
		return kube.UpdateStatus(ctx, r.client, server, func() {
			server.Status = facts.Server.Status
			server.Status.State = step.State
			serverConditions(server).Record(step.Outcome)
			serverConditions(server).SetUnsupported(ignoredOnServer(server)...)
		})
	})
}

func claimOf(ctx context.Context, reader client.Reader, server *metalv1.Server) (*metalv1.ServerClaim, error) {
	ref := server.Spec.ServerClaimRef
	if ref == nil || ref.Namespace == "" || ref.Name == "" {
		return nil, nil
	}
	return kube.Find[metalv1.ServerClaim](ctx, reader, ref.Namespace, ref.Name)
}

func serverConditions(server *metalv1.Server) status.Conditions {
	return status.ConditionsOf(server, &server.Status.Conditions)
}

func ignoredOnServer(server *metalv1.Server) (ignored []status.Ignored) {
	if api.IsInventoryOnly(server) {
		ignored = append(ignored, status.Ignored{
			Fields: status.FieldsSet("spec", server.Spec, "systemUUID", "serverClaimRef", "bootConfigurationRef", "reclaimPolicy", "erasePolicy", "taints", "unclaimable"),
			Why:    "the server is inventory-only",
		})
	} else if server.Spec.Power != "" {
		ignored = append(ignored, status.Ignored{Fields: []string{"spec.power"}, Why: "the claim's power decides"})
	}
	if slices.ContainsFunc(server.Spec.Taints, func(t metalv1.Taint) bool { return t.Effect == metalv1.TaintEvict }) {
		ignored = append(ignored, status.Ignored{Fields: []string{"spec.taints"}, Why: "the effect Evict takes no server from its claim"})
	}
	return ignored
}
