package removal

import (
	"fmt"
	"strings"
	"testing"

	workv1 "open-cluster-management.io/api/work/v1"
)

// objectOf takes NAME:FLAG:FLAG. The names ns and default are namespaces, crd is the CRD of widget, and all others are in ns.
func objectOf(text string) Object {
	name, flags, _ := strings.Cut(text, ":")
	has := func(flag string) bool { return strings.Contains(":"+flags+":", ":"+flag+":") }
	o := Object{
		Unread: has("unread"), Exists: !has("gone"), Deleting: has("deleting"), Owned: !has("unmarked"), Shared: has("shared"),
		Orphaned: has("orphaned"), Controlled: has("controlled"), Left: has("left"),
		HoldsData: has("data"), HoldsOrphans: has("orphans"), HoldsOthers: has("others"),
	}
	if has("wanted") {
		o.WantedBy = "other"
	}
	switch name {
	case "ns", "default":
		o.ResourceIdentifier = workv1.ResourceIdentifier{Resource: "namespaces", Name: name}
	case "crd":
		o.ResourceIdentifier = workv1.ResourceIdentifier{
			Group: "apiextensions.k8s.io", Resource: "customresourcedefinitions", Name: "widgets.example.com",
		}
	case "widget":
		o.ResourceIdentifier = workv1.ResourceIdentifier{Group: "example.com", Resource: "widgets", Name: name}
	default:
		o.ResourceIdentifier = workv1.ResourceIdentifier{Resource: "configmaps", Namespace: "ns", Name: name}
	}
	return o
}

func TestNext(t *testing.T) {
	for _, c := range []struct{ name, objects, steps, orphans string }{
		{"the last goes first, and containers wait", "ns a b", "Delete b, Delete a", ""},
		{"also for one that is slow to go", "ns a:deleting", "", ""},
		{"or cannot be read", "ns a:unread:gone b", "Delete b", ""},
		{"then they go", "ns a:gone", "Delete ns", ""},
		{"Kubernetes' own stay", "default", "Release default", ""},
		{"an orphan is recorded, and released", "ns a:orphaned", "Release a", "a"},
		{"it keeps its namespace in the next pass", "ns a:orphaned:unmarked", "Release ns", "a"},
		{"and in any later removal", "ns:orphans", "Release ns", ""},
		{"and its CRD", "crd widget:orphaned:unmarked", "Release widgets.example.com", "widget"},
		{"so does what no work has made", "ns a:unmarked", "Release ns", "a"},
		{"what a controller owns is left to it", "a:controlled", "Release a", "a"},
		{"another work's is no orphan", "a:shared b:shared:unmarked", "Release a", ""},
		{"its record keeps the namespace", "ns:others", "Leave ns", ""},
		{"data is left", "a:data", "Leave a", ""},
		{"and is no orphan, since a work may yet be allowed to delete it", "ns a:left:unmarked", "Delete ns", ""},
		{"what another work is about to apply waits for it", "a:wanted b:wanted:shared", "Release b, Wait a", ""},
	} {
		var objects []Object
		for text := range strings.FieldsSeq(c.objects) {
			objects = append(objects, objectOf(text))
		}
		plan := Next(objects)
		var steps, orphans []string
		for _, step := range plan.Steps {
			steps = append(steps, fmt.Sprint(step.Action, " ", step.Object.Name))
		}
		for _, orphan := range plan.Orphans {
			orphans = append(orphans, orphan.Name)
		}
		if strings.Join(steps, ", ") != c.steps || strings.Join(orphans, " ") != c.orphans {
			t.Errorf("%s: it takes the steps %q, and records %q", c.name, steps, orphans)
		}
	}
}

func TestWhichOfARenamedPairWaits(t *testing.T) {
	idOf := func(text string) workv1.ResourceIdentifier {
		resource, group, _ := strings.Cut(text, ".")
		return workv1.ResourceIdentifier{Group: group, Resource: resource}
	}
	for _, c := range []struct {
		present, dropped     string
		mayReplace, mayClash bool
	}{
		{"deployments.apps", "deployments.apps", true, true},
		{"statefulsets.apps", "deployments.apps", true, true},
		{"rollouts.argoproj.io", "rollouts.argoproj.io", true, true},
		{"rollouts.argoproj.io", "deployments.apps", true, true},
		{"deployments.apps", "rollouts.argoproj.io", false, true},
		{"jobs.batch", "jobs.batch", false, true},
		{"cronjobs.batch", "deployments.apps", false, true},
		{"configmaps", "configmaps", true, false},
		{"ingresses.networking.k8s.io", "ingresses.networking.k8s.io", true, false},
		{"deployments.apps", "configmaps", false, false},
		{"gslbs.k8gb.io", "gslbs.k8gb.io", true, false},
		{"queues.rabbitmq.com", "deployments.apps", false, false},
	} {
		present, dropped := idOf(c.present), idOf(c.dropped)
		mayReplace, mayClash := MayReplace(present, dropped), MayClash(present, dropped)
		if mayReplace != c.mayReplace || mayClash != c.mayClash {
			t.Errorf("%s in place of %s: it may replace that is %t, and may clash is %t", c.present, c.dropped, mayReplace, mayClash)
		}
	}
}
