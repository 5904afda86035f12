package manifestwork

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller/fleet/agent/applyplan"
	"berth.dev/berth/internal/controller/fleet/agent/health"
	"berth.dev/berth/internal/runtime/kube"
)

// errReplacing is a wait, and no failure however long it lasts.
var errReplacing = errors.New("it is made again once the earlier one is gone")

// applyOrRecreate returns the object as it then is. With an error, it returns what there is, if anything.
func (d *delivery) applyOrRecreate(ctx context.Context, a *application) (*unstructured.Unstructured, error) {
	if a.isEdited() && applyplan.RunsOnce(a.live) && a.changesObjects() {
		if a.live.GetDeletionTimestamp() != nil {
			return a.live, errReplacing
		}
		isDue, err := d.mustRunAgain(ctx, a)
		if err != nil {
			return a.live, err
		} else if isDue {
			return d.recreate(ctx, a)
		}
	}
	applied, refusal := a.apply(ctx)
	immutable := applyplan.ImmutableFields(refusal)
	if len(immutable) == 0 || a.live == nil {
		return applied, refusal
	}
	obstacle, err := d.obstacleTo(ctx, a)
	if err != nil {
		return a.live, err
	} else if obstacle != "" {
		return a.live, fmt.Errorf("%w: %s cannot change, and the agent does not make the object again, since %s (%.300s)",
			errMistake, strings.Join(immutable, ", "), obstacle, refusal.Error())
	}
	return d.recreate(ctx, a)
}

// mustRunAgain is for a Job or Pod that has ended. It would take some changes of its spec, such as of backoffLimit, and do nothing.
func (d *delivery) mustRunAgain(ctx context.Context, a *application) (bool, error) {
	if !health.HasEnded(a.live) || a.isEndOnRecord() {
		return false, nil
	}
	if err := a.reclaim(ctx); err != nil {
		return false, err
	}
	preview, err := a.write(ctx, a.wanted(), metav1.PatchOptions{FieldManager: a.previous.Manager, Force: new(true), DryRun: dryRun})
	if apierrors.IsInvalid(err) {
		// The apply itself finds out why.
		return false, nil
	} else if err != nil || equality.Semantic.DeepEqual(preview.Object["spec"], a.live.Object["spec"]) {
		return false, err
	}
	obstacle, err := d.obstacleTo(ctx, a)
	return obstacle == "", err
}

func (d *delivery) obstacleTo(ctx context.Context, a *application) (_ string, err error) {
	candidate := applyplan.Candidate{
		Stored: a.live, Own: a.managers, Edited: a.isEdited(), Ended: health.HasEnded(a.live), Orphaned: a.marker.Orphan,
	}
	for key, rival := range a.rivals {
		// The markers of a hub that the cluster has left hold nothing.
		if key == d.markerKey(rival.Work) {
			candidate.OtherWorks = append(candidate.OtherWorks, rival.Work)
		}
	}
	candidate.HoldsData, err = (&survey{delivery: d}).isAtStake(ctx, a.ResourceIdentifier, a.live)
	if err == nil && a.isBinding() {
		candidate.Writers, err = d.writersOf(ctx, a.work)
	}
	if err != nil {
		return "", err
	}
	return candidate.WhyNotRecreatable(), nil
}

func (it *item) isBinding() bool {
	return it.Group == rbacv1.GroupName && strings.HasSuffix(it.Resource, "rolebindings")
}

// writersOf asks the member who the agent is, and who the work's executor is.
func (d *delivery) writersOf(ctx context.Context, work *workv1.ManifestWork) ([]authenticationv1.UserInfo, error) {
	executor, err := d.as(executorOf(work))
	if err != nil {
		return nil, err
	}
	question := &unstructured.Unstructured{}
	question.SetGroupVersionKind(authenticationv1.SchemeGroupVersion.WithKind("SelfSubjectReview"))
	var users []authenticationv1.UserInfo
	for _, objects := range []dynamic.Interface{d.objects, executor} {
		reviews := objects.Resource(authenticationv1.SchemeGroupVersion.WithResource("selfsubjectreviews"))
		answer, err := reviews.Create(ctx, question, metav1.CreateOptions{})
		if err != nil {
			return nil, fmt.Errorf("it is not known whether the agent needs this binding: %w", err)
		}
		var review authenticationv1.SelfSubjectReview
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(answer.Object, &review); err != nil {
			return nil, err
		}
		users = append(users, review.Status.UserInfo)
	}
	return users, nil
}

// recreate deletes the object and creates it. After a kill between the two, the next pass finds it missing and creates it.
func (d *delivery) recreate(ctx context.Context, a *application) (*unstructured.Unstructured, error) {
	fresh := *a
	fresh.live, fresh.previous, fresh.rivals = nil, nil, nil
	if err := d.checkReplacement(ctx, &fresh); err != nil {
		return a.live, fmt.Errorf("it stays as it is, since its replacement could not be made: %w", err)
	}
	if err := d.confirm(ctx, a); err != nil {
		return a.live, err
	}
	propagation := metav1.DeletePropagationBackground
	if applyplan.RunsOnce(a.live) && !health.HasEnded(a.live) {
		// Its pods must have stopped before those of the next run start.
		propagation = metav1.DeletePropagationForeground
	}
	err := a.objects.Delete(ctx, a.Name, metav1.DeleteOptions{
		Preconditions:     &metav1.Preconditions{UID: new(a.live.GetUID()), ResourceVersion: new(a.live.GetResourceVersion())},
		PropagationPolicy: &propagation,
	})
	if client.IgnoreNotFound(err) != nil {
		return a.live, fmt.Errorf("it must be made again: %w", err)
	}
	slog.Info("Deleted to be made again from its new manifest", "object", describe(a.ResourceIdentifier), "work", a.work.Name)
	remaining, err := get(ctx, a.objects, a.Name)
	if err != nil {
		return nil, err
	} else if remaining != nil {
		return remaining, errReplacing
	}
	return fresh.apply(ctx)
}

// checkReplacement relies on the API server's order: it looks at the name last, after rights, validation and admission.
func (d *delivery) checkReplacement(ctx context.Context, fresh *application) error {
	wanted := fresh.wanted()
	_, err := fresh.objects.Create(ctx, wanted, metav1.CreateOptions{DryRun: dryRun, FieldValidation: metav1.FieldValidationStrict})
	if client.IgnoreAlreadyExists(err) != nil {
		return err
	}
	if !fresh.isBinding() {
		return nil
	}
	// Kubernetes takes a binding to a role that does not exist, and its subjects would be left with no rights.
	role := entry{ResourceIdentifier: identity{Group: rbacv1.GroupName, Resource: "clusterroles"}, Version: "v1"}
	role.Name, _, _ = unstructured.NestedString(wanted.Object, "roleRef", "name")
	kind, _, _ := unstructured.NestedString(wanted.Object, "roleRef", "kind")
	if kind == "Role" {
		role.Resource, role.Namespace = "roles", fresh.Namespace
	}
	found, err := get(ctx, clientFor(d.objects, role), role.Name)
	if found == nil && err == nil {
		return fmt.Errorf("the %s %s does not exist: correct roleRef, or add the role to the work", kind, role.Name)
	}
	return err
}

// confirm reads the work from the hub, so that nothing is deleted on an old word.
func (d *delivery) confirm(ctx context.Context, a *application) error {
	work, err := kube.Find[workv1.ManifestWork](ctx, d.Hub, d.Cluster, a.work.Name)
	if err != nil {
		return fmt.Errorf("it must be made again, which the hub has to confirm: %w", err)
	}
	if work == nil || work.UID != a.work.UID || work.Generation != a.work.Generation || work.DeletionTimestamp != nil {
		return kube.ErrStale
	}
	if applyplan.RunsOnce(a.live) && finishedSpec(&work.Status, a.ResourceIdentifier) == "" && isDone(&work.Status, a.item) {
		// By this status, an agent that was killed after the deletion would take the new spec for done.
		return errReplacing
	}
	return nil
}
