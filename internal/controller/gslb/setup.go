// Package gslb steers traffic between sites through DNS, under the APIs of k8gb.
//
// This package is the read side that the commands call. The work is done in these:
//
//   - site runs the DNS server and the engine in every replica, with the settings of siteconfig.
//   - source reads what the cluster says of a Gslb. peers, delegation, probe and geo find out what is outside the cluster.
//   - engine joins the two, has strategy decide each answer, and gives the records to dnsserver.
//   - writer runs in the leader alone, and stores the engine's results in the API and in the parent zone.
//   - migrate takes Gslbs over from k8gb, and withdrawal is what berth withdraw calls.
package gslb

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/manager"

	"berth.dev/berth/internal/controller/gslb/site"
)

// Setup adds the site's writer to the manager of one term as leader.
func Setup(ctx context.Context, mgr manager.Manager, s *site.Site) error {
	return s.Lead(ctx, mgr)
}
