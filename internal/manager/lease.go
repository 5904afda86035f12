package manager

import (
	"context"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	leaseName     = "berth"
	leaseDuration = 8 * time.Second
	renewDeadline = 5 * time.Second
	leaseRetry    = time.Second
)

// runElection calls lead whenever this process holds the lease, until the context ends.
// Unlike controller-runtime's election, it outlives a lost lease, since the process also serves DNS.
func runElection(ctx context.Context, config *rest.Config, namespace string, lead func(context.Context) error) error {
	config = rest.CopyConfig(config)
	// One request that hangs must not use up the time to renew.
	config.Timeout = renewDeadline / 2
	leases, err := coordinationv1.NewForConfig(config)
	if err != nil {
		return err
	}
	host, _ := os.Hostname()
	lock := &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: namespace, Name: leaseName},
		Client:     leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())},
	}
	for ctx.Err() == nil {
		if err := runTerm(ctx, lock, lead); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "The controllers stopped, and start again with the next lease")
			time.Sleep(2 * leaseRetry)
		}
	}
	return nil
}

// runTerm waits for the lease, and returns once the controllers have stopped.
func runTerm(ctx context.Context, lock resourcelock.Interface, lead func(context.Context) error) error {
	terms := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Name:          leaseName,
		Lock:          lock,
		LeaseDuration: leaseDuration,
		RenewDeadline: renewDeadline,
		RetryPeriod:   leaseRetry,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { terms <- term },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return err
	}
	electing, resign := context.WithCancel(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		elector.Run(electing)
	}()
	select {
	case term := <-terms:
		err = lead(term)
	case <-ended:
	}
	resign()
	<-ended
	release(context.WithoutCancel(ctx), lock)
	return err
}

// release lets another replica take over at once. If it fails, the lease runs out by itself.
func release(ctx context.Context, lock resourcelock.Interface) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	record, _, err := lock.Get(ctx)
	if err != nil || record.HolderIdentity != lock.Identity() {
		return
	}
	record.HolderIdentity = ""
	record.LeaseDurationSeconds = 1
	_ = lock.Update(ctx, *record)
}
