// Package areas lists berth's five jobs, and is the one place that joins them.
package areas

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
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
	"berth.dev/berth/internal/binding"
	"berth.dev/berth/internal/fleet"
	"berth.dev/berth/internal/gslb"
	"berth.dev/berth/internal/kube"
	"berth.dev/berth/internal/metal"
	"berth.dev/berth/internal/mysql"
	"berth.dev/berth/internal/placement"
	"berth.dev/berth/internal/rabbitmq"
	"berth.dev/berth/internal/report"
)

// area is what one name in --controllers stands for.
type area struct {
	name string
	// groups are the API groups whose kinds it needs.
	groups []string
	setup  func(context.Context, manager.Manager, *Controllers) error
	report func(ctx context.Context, reader client.Reader, namespace string) ([]report.Table, error)
	// view is nil if the tables say all.
	view func(context.Context, client.Reader, *report.View) error
}

var all = []area{
	{Metal, []string{metalv1.GroupVersion.Group}, func(ctx context.Context, mgr manager.Manager, c *Controllers) error {
		return metal.Setup(ctx, mgr, c.Metal)
	}, metal.Report, nil},
	{
		"fleet", []string{clusterv1.GroupName, workv1.GroupName, multiclusterv1.GroupVersion.Group, berthv1.GroupVersion.Group},
		func(ctx context.Context, mgr manager.Manager, _ *Controllers) error {
			return fleet.Setup(ctx, mgr, placement.Choose)
		},
		fleet.Report, fleet.View,
	},
	{"placement", []string{clusterv1.GroupName}, plain(placement.Setup), placement.Report, placement.View},
	{
		GSLB, []string{k8gbv1.GroupVersion.Group, legacyv1.GroupVersion.Group, ohmyglbv1.GroupVersion.Group, externaldnsv1.GroupVersion.Group},
		func(_ context.Context, mgr manager.Manager, c *Controllers) error { return c.site.Lead(mgr) }, gslb.Report, gslb.View,
	},
	{"mysql", []string{perconav1.GroupVersion.Group}, func(ctx context.Context, mgr manager.Manager, c *Controllers) error {
		return mysql.Setup(ctx, mgr, c.InstanceImage)
	}, mysql.Report, mysql.View},
	{"rabbitmq", []string{rabbitmqv1.GroupVersion.Group}, plain(rabbitmq.Setup), rabbitmq.Report, nil},
	{"binding", []string{bindingv1.GroupVersion.Group}, plain(binding.Setup), binding.Report, nil},
}

// plain adapts an area that has no settings.
func plain(setup func(context.Context, manager.Manager) error) func(context.Context, manager.Manager, *Controllers) error {
	return func(ctx context.Context, mgr manager.Manager, _ *Controllers) error { return setup(ctx, mgr) }
}

// The names of the controllers that have servers of their own: for booting, and for DNS.
const (
	Metal = "metal"
	GSLB  = "gslb"
)

// Selection is a set of areas, by name.
type Selection []string

// All selects every area.
func All() Selection {
	names := make(Selection, len(all))
	for i, a := range all {
		names[i] = a.name
	}
	return names
}

// Groups lists the API groups that the areas need.
func (s Selection) Groups() (groups []string) {
	for _, a := range all {
		if slices.Contains(s, a.name) {
			groups = append(groups, a.groups...)
		}
	}
	return groups
}

// ControllerOf names the areas that need an API group.
func ControllerOf(group string) string {
	var names []string
	for _, a := range all {
		if slices.Contains(a.groups, group) {
			names = append(names, a.name)
		}
	}
	return strings.Join(names, " and ")
}

// Select reads the value of --controllers.
func Select(names []string) (Selection, error) {
	var selection Selection
	for _, name := range names {
		switch name = strings.TrimSpace(name); {
		case name == "all":
			selection = append(selection, All()...)
		case name == "none" && len(names) == 1:
		case slices.Contains(All(), name):
			selection = append(selection, name)
		default:
			return nil, fmt.Errorf("--controllers cannot hold %q: give all, none, or some of %s", name, strings.Join(All(), ", "))
		}
	}
	return slices.DeleteFunc(All(), func(name string) bool { return !slices.Contains(selection, name) }), nil
}

// Report says where every object stands, in one namespace or in all. What is left
// for a controller that is not among the running ones waits, and is not Pending.
func Report(ctx context.Context, reader client.Reader, namespace string, running Selection) (report.Report, error) {
	tables, err := restoreReport(ctx, reader)
	if err != nil {
		return nil, err
	}
	for _, a := range all {
		found, err := a.report(ctx, reader, namespace)
		if meta.IsNoMatchError(err) {
			// A cluster may have only some of the APIs.
			continue
		} else if err != nil {
			return nil, err
		}
		for _, table := range found {
			for i, row := range table.Rows {
				if row.State == kube.StatePending && !slices.Contains(running, a.name) {
					table.Rows[i].Outcome = kube.Waiting("ControllerOff", "--controllers leaves out %s", a.name)
				}
			}
		}
		tables = append(tables, found...)
	}
	return tables, nil
}
