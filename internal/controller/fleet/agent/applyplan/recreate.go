package applyplan

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

const (
	jobKind = "Job.batch"
	podKind = "Pod"
)

// recreatable are the kinds whose absence for a moment stops nothing that runs.
var recreatable = []string{
	jobKind, podKind, "ConfigMap", "Secret", "RoleBinding.rbac.authorization.k8s.io", "ClusterRoleBinding.rbac.authorization.k8s.io",
	"StorageClass.storage.k8s.io", "CSIDriver.storage.k8s.io", "PriorityClass.scheduling.k8s.io", "RuntimeClass.node.k8s.io",
}

// immutability has Kubernetes' ways to say that a field cannot change, for which it has no code.
var immutability = regexp.MustCompile(`is immutable|may not (be )?change|cannot change|updates to .* forbidden|pod updates may not`)

// ImmutableFields names those for which the API server has refused an update.
func ImmutableFields(err error) []string {
	refusal, found := errors.AsType[*apierrors.StatusError](err)
	if !found || !apierrors.IsInvalid(err) || refusal.ErrStatus.Details == nil {
		return nil
	}
	var names []string
	for _, cause := range refusal.ErrStatus.Details.Causes {
		if immutability.MatchString(cause.Message) && !slices.Contains(names, cause.Field) {
			names = append(names, cause.Field)
		}
	}
	return names
}

// RunsOnce reports whether the object is a Job or a Pod, whose spec is carried out once.
func RunsOnce(object *unstructured.Unstructured) bool {
	return kindOf(object) == jobKind || kindOf(object) == podKind
}

// Candidate is an object that can get its manifest only by being deleted and made again.
type Candidate struct {
	Stored *unstructured.Unstructured
	Own    Managers
	// Edited is set if the work has applied the object before, from another manifest.
	Edited bool
	// OtherWorks are the other works that have it.
	OtherWorks []string
	// Ended is set for a Job or Pod that has succeeded or failed.
	Ended               bool
	Orphaned, HoldsData bool
	// Writers are who the agent and the executor are. Only a binding needs them.
	Writers []authenticationv1.UserInfo
}

// WhyNotRecreatable says why the object must not be recreated, and what to do instead. It is empty if it may be.
func (c Candidate) WhyNotRecreatable() string {
	const fix = ": undo the edit, give the object a new name, or delete it on the member"
	kind := kindOf(c.Stored)
	volumes, _, _ := unstructured.NestedSlice(c.Stored.Object, "spec", "volumeClaimTemplates")
	authors := c.Own.others(c.Stored, contentPathsOf(c.Stored)...)
	switch {
	case c.HoldsData || len(volumes) > 0:
		return "it holds data, or data depends on it: undo the edit, or add an object with a new name and move the data there"
	case !slices.Contains(recreatable, kind), kind == podKind && !c.Ended:
		return "that could interrupt what it serves: undo the edit, or add an object with a new name and drop this one when that is ready"
	case len(c.OtherWorks) > 0:
		return "the work " + slices.Min(c.OtherWorks) + " has it too" + fix
	case c.Orphaned:
		return "the work's deleteOption keeps it" + fix
	case metav1.GetControllerOf(c.Stored) != nil:
		return "a " + metav1.GetControllerOf(c.Stored).Kind + " controls it" + fix
	case len(authors) > 0:
		return "it has fields from " + strings.Join(authors, ", ") + fix
	case !c.Edited:
		return "this work did not make it as it is" + fix
	case len(c.Stored.GetFinalizers()) > 0 && !RunsOnce(c.Stored):
		return "the finalizer " + c.Stored.GetFinalizers()[0] + " would hold up its replacement" + fix
	case slices.ContainsFunc(c.Writers, c.binds):
		return "the agent could lose the right to create it: undo the edit, or give the binding a new name"
	}
	return ""
}

// contentPathsOf returns the fields of which another manager holds some only if it has made the object, or has put something into it.
func contentPathsOf(object *unstructured.Unstructured) []fieldpath.Path {
	// Queues and schedulers write to the other parts of these two.
	switch kindOf(object) {
	case jobKind:
		return []fieldpath.Path{fieldpath.MakePathOrDie("spec", "template", "spec", "containers")}
	case podKind:
		return []fieldpath.Path{fieldpath.MakePathOrDie("spec", "containers")}
	}
	var paths []fieldpath.Path
	for field := range object.Object {
		if field != "metadata" && field != "status" {
			paths = append(paths, fieldpath.MakePathOrDie(field))
		}
	}
	return paths
}

func (c Candidate) binds(user authenticationv1.UserInfo) bool {
	subjects, _ := c.Stored.Object["subjects"].([]any)
	return slices.ContainsFunc(subjects, func(item any) bool {
		subject, _ := item.(fields)
		name, _ := subject["name"].(string)
		switch subject["kind"] {
		case rbacv1.GroupKind:
			return slices.Contains(user.Groups, name)
		case rbacv1.ServiceAccountKind:
			namespace, _ := subject["namespace"].(string)
			if namespace == "" {
				namespace = c.Stored.GetNamespace()
			}
			name = fmt.Sprintf("system:serviceaccount:%s:%s", namespace, name)
		}
		return name == user.Username
	})
}
