// Package controller lists berth's areas. Each folder below it is one area, and each controller in that has a package of its own.
package controller

import (
	"context"

	clusterv1 "open-cluster-management.io/api/cluster/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	berthv1 "berth.dev/berth/api/berth/v1alpha1"
	externaldnsv1 "berth.dev/berth/api/externaldns/v1alpha1"
	k8gbv1 "berth.dev/berth/api/k8gb/v1beta1"
	legacyv1 "berth.dev/berth/api/k8gblegacy/v1beta1"
	metalv1 "berth.dev/berth/api/metal/v1alpha1"
	multiclusterv1 "berth.dev/berth/api/multicluster/v1alpha1"
	ohmyglbv1 "berth.dev/berth/api/ohmyglb/v1beta1"
	perconav1 "berth.dev/berth/api/percona/v1"
	rabbitmqv1 "berth.dev/berth/api/rabbitmq/v1beta1"
	bindingv1 "berth.dev/berth/api/servicebinding/v1"
	"berth.dev/berth/internal/controller/binding"
	"berth.dev/berth/internal/controller/fleet"
	"berth.dev/berth/internal/controller/gslb"
	"berth.dev/berth/internal/controller/gslb/site"
	"berth.dev/berth/internal/controller/metal"
	"berth.dev/berth/internal/controller/mysql"
	"berth.dev/berth/internal/controller/placement"
	"berth.dev/berth/internal/controller/rabbitmq"
	"berth.dev/berth/internal/runtime/report"
)

// Area is what one name in --controllers stands for.
type Area struct {
	Name string
	// Groups are the API groups whose kinds it needs.
	Groups []string
	// Setup adds its controllers to a manager.
	Setup func(context.Context, manager.Manager, SetupOptions) error
	// Report says where its objects stand, in one namespace or in all.
	Report func(ctx context.Context, reader client.Reader, namespace string) ([]report.Table, error)
	// View adds what the page shows beyond those tables. It is nil if there is nothing.
	View func(ctx context.Context, reader client.Reader, scope report.Scope, view *report.View) error
}

// SetupOptions has what single areas need beside a manager.
type SetupOptions struct {
	Metal metal.Options
	// Site is the DNS server, which outlives the manager.
	Site *site.Site
	// InstanceImage has berth-instance, for database pods.
	InstanceImage string
}

// Areas lists all of them.
var Areas = []Area{
	{
		Name:   Metal,
		Groups: []string{metalv1.GroupVersion.Group},
		Setup: func(ctx context.Context, mgr manager.Manager, options SetupOptions) error {
			return metal.Setup(ctx, mgr, options.Metal)
		},
		Report: metal.Report,
	},
	{
		Name:   "fleet",
		Groups: []string{clusterv1.GroupName, workv1.GroupName, multiclusterv1.GroupVersion.Group, berthv1.GroupVersion.Group},
		Setup: func(ctx context.Context, mgr manager.Manager, _ SetupOptions) error {
			return fleet.Setup(ctx, mgr, placement.Choose)
		},
		Report: fleet.Report,
		View:   fleet.View,
	},
	{
		Name:   "placement",
		Groups: []string{clusterv1.GroupName},
		Setup:  withoutOptions(placement.Setup),
		Report: placement.Report,
		View:   placement.View,
	},
	{
		Name: GSLB,
		Groups: []string{
			k8gbv1.GroupVersion.Group, legacyv1.GroupVersion.Group, ohmyglbv1.GroupVersion.Group, externaldnsv1.GroupVersion.Group,
		},
		Setup: func(ctx context.Context, mgr manager.Manager, options SetupOptions) error {
			return gslb.Setup(ctx, mgr, options.Site)
		},
		Report: gslb.Report,
		View:   gslb.View,
	},
	{
		Name:   "mysql",
		Groups: []string{perconav1.GroupVersion.Group},
		Setup: func(ctx context.Context, mgr manager.Manager, options SetupOptions) error {
			return mysql.Setup(ctx, mgr, options.InstanceImage)
		},
		Report: mysql.Report,
		View:   mysql.View,
	},
	{
		Name:   "rabbitmq",
		Groups: []string{rabbitmqv1.GroupVersion.Group},
		Setup:  withoutOptions(rabbitmq.Setup),
		Report: rabbitmq.Report,
	},
	{
		Name:   "binding",
		Groups: []string{bindingv1.GroupVersion.Group},
		Setup:  withoutOptions(binding.Setup),
		Report: binding.Report,
	},
}

func withoutOptions(setup func(context.Context, manager.Manager) error) func(context.Context, manager.Manager, SetupOptions) error {
	return func(ctx context.Context, mgr manager.Manager, _ SetupOptions) error { return setup(ctx, mgr) }
}

// The names of the controllers that have servers of their own: for booting, and for DNS.
const (
	Metal = "metal"
	GSLB  = "gslb"
)
