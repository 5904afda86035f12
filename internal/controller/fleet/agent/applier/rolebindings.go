package applier

import (
	"context"
	"fmt"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"

	"berth.dev/berth/internal/controller/fleet/agent/member"
	"berth.dev/berth/internal/controller/fleet/agent/workload"
)

// isRoleBinding is true for a ClusterRoleBinding too.
func (op *operation) isRoleBinding() bool {
	return op.manifest.Ref.Group == rbacv1.GroupName && strings.HasSuffix(op.manifest.Ref.Resource, "rolebindings")
}

// checkRoleExists is needed because Kubernetes accepts a binding to a missing role, which would leave its subjects with no rights.
func (op *operation) checkRoleExists(ctx context.Context, binding *unstructured.Unstructured) error {
	name, _, _ := unstructured.NestedString(binding.Object, "roleRef", "name")
	kind, _, _ := unstructured.NestedString(binding.Object, "roleRef", "kind")
	id := workload.ID{Group: rbacv1.GroupName, Resource: "clusterroles", Name: name}
	if kind == "Role" {
		id = workload.ID{Group: rbacv1.GroupName, Resource: "roles", Namespace: op.manifest.Ref.Namespace, Name: name}
	}
	roles := member.Resource(op.applier.Member.Dynamic, workload.Ref{ResourceIdentifier: id, Version: "v1"})
	role, err := member.Find(ctx, roles, name)
	if err != nil {
		return err
	}
	if role == nil {
		return fmt.Errorf("the %s %s does not exist: correct roleRef, or add the role to the work", kind, name)
	}
	return nil
}

// writers asks the member who the agent is, and who the work's executor is.
func (op *operation) writers(ctx context.Context) ([]authenticationv1.UserInfo, error) {
	asExecutor, err := op.applier.Member.Impersonate(workload.Executor(op.work))
	if err != nil {
		return nil, err
	}
	var users []authenticationv1.UserInfo
	for _, writer := range []dynamic.Interface{op.applier.Member.Dynamic, asExecutor} {
		user, err := whoAmI(ctx, writer)
		if err != nil {
			return nil, fmt.Errorf("it is not known whether the agent needs this binding: %w", err)
		}
		users = append(users, user)
	}
	return users, nil
}

func whoAmI(ctx context.Context, c dynamic.Interface) (authenticationv1.UserInfo, error) {
	request := &unstructured.Unstructured{}
	request.SetGroupVersionKind(authenticationv1.SchemeGroupVersion.WithKind("SelfSubjectReview"))
	reviews := c.Resource(authenticationv1.SchemeGroupVersion.WithResource("selfsubjectreviews"))
	response, err := reviews.Create(ctx, request, metav1.CreateOptions{})
	if err != nil {
		return authenticationv1.UserInfo{}, err
	}
	var review authenticationv1.SelfSubjectReview
	err = runtime.DefaultUnstructuredConverter.FromUnstructured(response.Object, &review)
	return review.Status.UserInfo, err
}
