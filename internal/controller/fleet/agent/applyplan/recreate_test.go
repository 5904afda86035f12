package applyplan

import (
	"errors"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func TestImmutableFields(t *testing.T) {
	for message, want := range map[string][]string{
		"field is immutable":                   {"spec"},
		"may not change once set":              {"spec"},
		"may not be changed in an update.":     {"spec"},
		"cannot change roleRef":                {"spec"},
		"updates to parameters are forbidden.": {"spec"},
		"must be greater than zero":            nil,
	} {
		causes := field.ErrorList{field.Forbidden(field.NewPath("spec"), message)}
		expect(t, ImmutableFields(apierrors.NewInvalid(schema.GroupKind{}, "x", causes)), want)
	}
	expect(t, ImmutableFields(errors.New("field is immutable")), nil)
}

func TestWhyNotRecreatable(t *testing.T) {
	const job, binding = "batch/v1 Job", "rbac.authorization.k8s.io/v1 RoleBinding"
	writers := []authenticationv1.UserInfo{{Username: "system:serviceaccount:ns:agent", Groups: []string{"robots"}}}
	for name, test := range map[string]struct {
		kind, stored string
		facts        Candidate
		unedited     bool
		want         string
	}{
		"a Job":              {kind: job},
		"a queued Job":       {kind: job, stored: managed("queue", "f:spec: {f:suspend: {}}")},
		"another's Job":      {kind: job, stored: managed("ci", "f:spec: {f:template: {f:spec: {f:containers: {}}}}"), want: "from ci"},
		"a Job with data":    {kind: job, facts: Candidate{HoldsData: true}, want: "holds data"},
		"a shared Job":       {kind: job, facts: Candidate{OtherWorks: []string{"b", "a"}}, want: "the work a has it too"},
		"an orphan":          {kind: job, facts: Candidate{Orphaned: true}, want: "deleteOption"},
		"an unedited Job":    {kind: job, unedited: true, want: "did not make it"},
		"a controlled Job":   {kind: job, stored: "metadata: {ownerReferences: [{kind: CronJob, controller: true}]}", want: "CronJob"},
		"a running Pod":      {kind: "v1 Pod", want: "interrupt"},
		"an ended Pod":       {kind: "v1 Pod", facts: Candidate{Ended: true}},
		"a Deployment":       {kind: deployment, want: "interrupt"},
		"a namespace":        {kind: "v1 Namespace", want: "interrupt"},
		"a CRD":              {kind: definition, want: "interrupt"},
		"a custom Job":       {kind: "example.com/v1 Job", want: "interrupt"},
		"a set with volumes": {kind: "apps/v1 StatefulSet", stored: "spec: {volumeClaimTemplates: [{}]}", want: "holds data"},
		"a labelled Secret":  {kind: "v1 Secret", stored: "data: {}, " + managed("other", "f:metadata: {f:labels: {}}")},
		"a filled Secret":    {kind: "v1 Secret", stored: "data: {}, " + managed("issuer", "f:data: {f:a: {}}"), want: "from issuer"},
		"a held Secret":      {kind: "v1 Secret", stored: "metadata: {finalizers: [a/b]}", want: "finalizer a/b"},
		"a binding":          {kind: binding, stored: "subjects: [{kind: ServiceAccount, namespace: other, name: agent}]"},
		"the agent's group":  {kind: binding, stored: "subjects: [{kind: Group, name: robots}]", want: "lose the right"},
		"the agent's binding": {
			kind: binding, stored: "metadata: {namespace: ns}, subjects: [{kind: ServiceAccount, name: agent}]", want: "lose the right",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := test.facts
			c.Stored = object(t, test.kind, test.stored)
			c.Own = own
			c.Edited = !test.unedited
			c.Writers = writers
			got := c.WhyNotRecreatable()
			if (got == "") != (test.want == "") || !strings.Contains(got, test.want) {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}
