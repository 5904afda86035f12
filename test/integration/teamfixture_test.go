package integration

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/test/harness"
)

// asUser is the same test with a kubeconfig from berth kubeconfig, for its commands and its client.
func (f *fixture) asUser(name string, flags ...string) *fixture {
	f.Helper()
	kubeconfig := f.Berth(append([]string{"kubeconfig", name}, flags...)...).Succeeded(f)
	return f.withKubeconfig(kubeconfig)
}

func (f *fixture) withKubeconfig(content string) *fixture {
	f.Helper()
	hub, err := harness.Connect(filepath.Dir(harness.WriteFile(f, "kubeconfig", content)))
	f.Must(err)
	return newFixture(f.T, hub, f.Namespace)
}

// team runs berth team create for $ID-NAME, and returns its namespace as one of its people has it.
func (f *fixture) team(name string, flags ...string) *fixture {
	f.Helper()
	name = f.Namespace + "-" + name
	f.Berth(append([]string{"team", "create", name}, flags...)...).Succeeded(f)
	f.created = append(f.created, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
	user := f.asUser(name+"-ana", "--group", name, "-n", name)
	user.Namespace = name
	user.awaitRight("create", "placements")
	return user
}

// otherNamespace creates $ID-NAME, and returns it as the administrator has it.
func (f *fixture) otherNamespace(name string) *fixture {
	f.Helper()
	f.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.Namespace + "-" + name}})
	return f.in(f.Namespace + "-" + name)
}

// userWith makes $ID-NAME, and returns it as a user has it whose only rights are all those to the resources there.
func (f *fixture) userWith(name string, resources ...string) *fixture {
	f.Helper()
	namespace := f.otherNamespace(name)
	namespace.grant("own", namespace.Namespace, resources...)
	user := f.asUser(namespace.Namespace)
	user.Namespace = namespace.Namespace
	user.awaitRight("create", resources[0])
	return user
}

func (f *fixture) grant(role, user string, resources ...string) {
	f.Helper()
	f.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: %s},
  rules: [{apiGroups: ["*"], resources: [%s], verbs: ["*"]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %[1]s}, subjects: [{kind: User, name: %[3]s}],
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: %[1]s}}`, role, strings.Join(resources, ", "), user)
}

func (f *fixture) may(verb string, resource ...string) bool {
	f.Helper()
	return f.Command(harness.Kubectl(), "", slices.Concat([]string{"auth", "can-i", "-n", f.Namespace, verb}, resource)...).Status == 0
}

func (f *fixture) awaitRight(verb, resource string) {
	f.Helper()
	f.Eventually(func() error { return harness.Equal("the right to "+verb+" "+resource, f.may(verb, resource), true) })
}

// awaitEventsAbout waits for one of each reason about the object.
func (f *fixture) awaitEventsAbout(name string, reasons ...string) {
	f.Helper()
	f.Eventually(func() error {
		var list eventsv1.EventList
		f.Must(f.Hub.Client.List(f.Context(), &list, client.MatchingFields{"regarding.name": f.Expand(name)}))
		var found []string
		for _, event := range list.Items {
			if event.Regarding.Namespace == "" || event.Regarding.Namespace == f.Namespace {
				found = append(found, event.Reason)
			}
		}
		if slices.ContainsFunc(reasons, func(reason string) bool { return !slices.Contains(found, reason) }) {
			return fmt.Errorf("%s has the events %v, want %v", name, found, reasons)
		}
		return nil
	})
}

func lacks(text string, parts ...string) error {
	for _, part := range parts {
		if strings.Contains(text, part) {
			return fmt.Errorf("%q is in:\n%.2000s", part, text)
		}
	}
	return nil
}
