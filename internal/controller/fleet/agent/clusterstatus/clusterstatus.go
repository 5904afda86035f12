// Package clusterstatus is the agent's controller that writes the status of its ManagedCluster: whether the member's API server is
// healthy, what resources and claims the member has, and what was left there for its data. It also creates the namespaces that
// the cluster's sets ask for.
package clusterstatus

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	clusterv1 "open-cluster-management.io/api/cluster/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/controller/fleet/protocol"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/reconcile"
	"berth.dev/berth/internal/runtime/status"
	"berth.dev/berth/internal/version"
)

const (
	reportPeriod   = 10 * time.Second
	nodesPeriod    = time.Minute
	requestTimeout = 10 * time.Second
	passTimeout    = 3 * requestTimeout
	// failureThreshold is how often in a row the member's API server must fail before the cluster is unavailable, and its work is moved.
	failureThreshold = 3
)

// Options join one member to one hub.
type Options struct {
	Cluster      string
	Hub          client.Client
	HubCache     cache.Cache
	Member       client.Client
	MemberConfig *rest.Config
	Clock        clock.PassiveClock
	// OnFailure hears why the status is incomplete, or cannot be written.
	OnFailure func(error)
}

// Controller runs the passes. Its exported methods are safe for concurrent use.
type Controller struct {
	options Options
	loop    *reconcile.Singleton
	// siteReportFailure says why the SiteReport cannot be written. It is empty if it can, and nil before that is known.
	siteReportFailure atomic.Pointer[string]

	// The rest belongs to Run.
	discovery    *discovery.DiscoveryClient
	failedProbes int
	nodesReadAt  time.Time
}

// New returns a controller that does nothing until Run is called.
func New(options Options) *Controller {
	loop := &reconcile.Singleton{Name: "clusterstatus", Timeout: passTimeout, Clock: options.Clock, OnFailure: options.OnFailure}
	return &Controller{options: options, loop: loop}
}

// Trigger asks for a report soon.
func (c *Controller) Trigger() { c.loop.Trigger() }

// SetSiteReportResult takes nil if the SiteReport is current, and else why it cannot be written.
func (c *Controller) SetSiteReportResult(err error) {
	failure := ""
	if err != nil {
		failure = fmt.Sprint("its agent cannot write it: ", err)
	}
	if previous := c.siteReportFailure.Swap(&failure); previous == nil || *previous != failure {
		c.Trigger()
	}
}

// Run reports until the context ends.
func (c *Controller) Run(ctx context.Context) error {
	config := rest.CopyConfig(c.options.MemberConfig)
	config.Timeout = requestTimeout
	var err error
	c.discovery, err = discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	if !c.options.HubCache.WaitForCacheSync(ctx) {
		return nil
	}
	return c.loop.Run(ctx, c.sync)
}

// sync writes as much of the status as it can find out.
func (c *Controller) sync(ctx context.Context, pass *reconcile.Pass) error {
	cluster, err := kube.Find[clusterv1.ManagedCluster](ctx, c.options.HubCache, "", c.options.Cluster)
	if err != nil || cluster == nil {
		return err
	}
	pass.RequeueAfter(min(reportPeriod, protocol.LeasePeriod(cluster)))

	updated := cluster.DeepCopy()
	conditions := status.ConditionsOf(updated, &updated.Status.Conditions)
	joined := "its agent has connected, and is berth " + version.Get().Berth
	conditions.Set(clusterv1.ManagedClusterConditionJoined, true, "ManagedClusterJoined", joined)
	c.setSiteReported(conditions)
	var memberErr error
	if c.probe(ctx, conditions) {
		memberErr = errors.Join(
			c.readNodes(ctx, &updated.Status),
			c.readClaims(ctx, &updated.Status),
			c.readLeftData(ctx, conditions),
			c.ensureNamespaces(ctx, &updated.Status),
		)
	}

	writeErr := kube.UpdateStatus(ctx, c.options.Hub, cluster, func() { cluster.Status = updated.Status })
	err = errors.Join(writeErr, memberErr)
	if err != nil {
		// What was read of the nodes may not have reached the hub.
		c.nodesReadAt = time.Time{}
	}
	return err
}

// setSiteReported leaves the condition as it is until this session has tried to write the SiteReport.
func (c *Controller) setSiteReported(conditions status.Conditions) {
	failure := c.siteReportFailure.Load()
	switch {
	case failure == nil:
	case *failure == "":
		conditions.Set(api.ConditionSiteReported, true, "Reported", "its SiteReport is current")
	default:
		conditions.Set(api.ConditionSiteReported, false, "ReportFailed", *failure)
	}
}

// probe reports whether the member's API server is healthy, and sets the condition Available.
func (c *Controller) probe(ctx context.Context, conditions status.Conditions) bool {
	const available = clusterv1.ManagedClusterConditionAvailable
	if err := c.discovery.RESTClient().Get().AbsPath("/livez").Do(ctx).Error(); err != nil {
		c.failedProbes++
		if c.failedProbes >= failureThreshold {
			conditions.Set(available, false, "ManagedClusterKubeAPIServerUnavailable", "its agent is heard, but finds its API server down")
		}
		return false
	}
	c.failedProbes = 0
	conditions.Set(available, true, "ManagedClusterAvailable", "its agent is heard, and its API server is healthy")
	return true
}
