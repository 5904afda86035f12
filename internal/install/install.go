package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	externaldnsv1 "berth.dev/berth/api/externaldns/v1alpha1"
	"berth.dev/berth/internal/manifest"
	"berth.dev/berth/internal/manifest/apply"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/kube"
)

// Cluster is where berth is, or is to be, installed.
type Cluster struct {
	Config *rest.Config
	Client client.Client
}

// Namespace returns the namespace that berth is installed in, or "" if it is not installed.
func (c Cluster) Namespace(ctx context.Context) (string, error) {
	binding, err := kube.Find[rbacv1.ClusterRoleBinding](ctx, c.Client, "", name)
	if err != nil {
		return "", err
	}
	if binding == nil || len(binding.Subjects) == 0 || binding.Labels[nameLabel] != name {
		return "", nil
	}
	return binding.Subjects[0].Namespace, nil
}

// Values returns those of the last install in the namespace, over the defaults.
func (c Cluster) Values(ctx context.Context, namespace string) (Values, error) {
	values, err := Defaults()
	if err != nil {
		return values, err
	}
	deployment, err := kube.Find[appsv1.Deployment](ctx, c.Client, namespace, name)
	if err != nil {
		return Values{}, err
	}
	if deployment == nil {
		return values, nil
	}
	return values.With([]byte(deployment.Annotations[valuesAnnotation]))
}

// stored returns nil if the document's object does not exist.
func (c Cluster) stored(ctx context.Context, document manifest.Document) (*metav1.PartialObjectMetadata, error) {
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(document.GroupVersionKind())
	if err := c.Client.Get(ctx, client.ObjectKeyFromObject(document), object); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}

// Check returns the manifests to apply, and the names of the shared CRDs that are left out because the cluster has them.
// It fails if anything but berth install owns one of the other objects.
func (c Cluster) Check(
	ctx context.Context, plan Plan, controllerOf func(group string) string,
) (documents []manifest.Document, shared []string, err error) {
	installed, err := c.Namespace(ctx)
	if err != nil {
		return nil, nil, err
	}
	if installed != "" && installed != plan.Namespace {
		return nil, nil, fmt.Errorf(
			"berth is installed in the namespace %s: leave out -n to upgrade it there, or run berth uninstall first", installed)
	}
	all, err := plan.Manifests()
	if err != nil {
		return nil, nil, err
	}
	var foreignCRDs []string
	conflicting := sets.New[string]()
	for _, document := range all {
		stored, err := c.stored(ctx, document)
		if err != nil {
			return nil, nil, err
		}
		group, _, _ := unstructured.NestedString(document.Object, "spec", "group")
		switch {
		case stored == nil || plan.mayOverwrite(document.GetKind(), stored):
			documents = append(documents, document)
		case document.GetKind() == "Namespace":
			// A namespace that someone else has made is used as it is.
		case document.GetKind() != crdKind:
			return nil, nil, errNotManaged(stored)
		case group == externaldnsv1.GroupVersion.Group:
			shared = append(shared, stored.Name)
		default:
			foreignCRDs = append(foreignCRDs, stored.Name)
			conflicting.Insert(controllerOf(group))
		}
	}
	if len(foreignCRDs) > 0 {
		return nil, nil, fmt.Errorf("another operator's CRDs are in this cluster: %s\n"+
			"berth would fight that operator over its objects, so nothing was changed.\n"+
			"To take over from it, stop it and add --adopt. To run beside it, leave %s out of --controllers.\n"+
			"Do not delete the CRDs to make way: that deletes every object of their kinds",
			humanize.List(foreignCRDs), strings.Join(sets.List(conflicting), " and "))
	}
	return documents, shared, nil
}

// mayOverwrite reports whether an object that has the name of one of the plan's is berth's, or is being adopted.
func (p Plan) mayOverwrite(kind string, stored *metav1.PartialObjectMetadata) bool {
	switch {
	case isManaged(stored) || stored.Labels[api.DefinitionLabel] != "":
		return true
	case kind == crdKind:
		return slices.Contains(p.Adopted, stored.Name)
	case strings.HasPrefix(kind, "ValidatingAdmissionPolicy"):
		// Helm leaves the admission policies behind.
		return stored.Labels[nameLabel] == name
	}
	return false
}

// isManaged reports whether berth install made the object.
func isManaged(object *metav1.PartialObjectMetadata) bool {
	// Kubernetes creates an aggregated role again, with no labels, if it updates the role just as that is deleted.
	isRecreatedRole := len(object.ManagedFields) == 1 && object.ManagedFields[0].Manager == "clusterrole-aggregation-controller"
	return object.Labels[managedByLabel] == name || isRecreatedRole
}

func errNotManaged(object *metav1.PartialObjectMetadata) error {
	if object.Labels[managedByLabel] == "Helm" {
		return errors.New("berth was installed with Helm: use helm upgrade or helm uninstall")
	}
	return fmt.Errorf("the %s %s was not made by berth install, so nothing was changed: delete it, or choose another namespace with -n",
		object.Kind, humanize.Name(object.Namespace, object.Name))
}

// Apply takes what Check returned, and removes the objects of an earlier install that are not among them.
func (c Cluster) Apply(ctx context.Context, plan Plan, documents []manifest.Document) ([]apply.Result, error) {
	results, err := apply.Run(ctx, c.Config, documents, apply.Namespace{Name: plan.Namespace})
	if err != nil {
		return results, err
	}
	removed, err := c.remove(ctx, plan.Namespace, notAmong(documents))
	return append(results, removed...), err
}

// PreviewPrune returns what Apply would remove.
func (c Cluster) PreviewPrune(ctx context.Context, plan Plan, documents []manifest.Document) ([]apply.Result, error) {
	c.Client = client.NewDryRunClient(c.Client)
	return c.remove(ctx, plan.Namespace, notAmong(documents))
}

func notAmong(documents []manifest.Document) func(manifest.Document) bool {
	return func(object manifest.Document) bool {
		return !slices.ContainsFunc(documents, func(kept manifest.Document) bool {
			return kept.GetKind() == object.GetKind() && kept.GetName() == object.GetName()
		})
	}
}

// remove goes through every object that an install can make, the Deployment before its permissions.
func (c Cluster) remove(ctx context.Context, namespace string, unwanted func(manifest.Document) bool) ([]apply.Result, error) {
	values, err := Defaults()
	if err != nil {
		return nil, err
	}
	// The chart has the Service berth-boot only if there is a boot URL.
	values.Boot.URL = "http://any"
	documents, err := Plan{Namespace: namespace, Values: values}.render(removableFiles...)
	if err != nil {
		return nil, err
	}
	var results []apply.Result
	for _, document := range slices.Backward(documents) {
		stored, err := c.stored(ctx, document)
		if err != nil {
			return results, err
		}
		if stored == nil || !isManaged(stored) || !unwanted(document) {
			continue
		}
		if err := c.Client.Delete(ctx, document.Unstructured, client.Preconditions{UID: &stored.UID}); client.IgnoreNotFound(err) != nil {
			return results, err
		}
		results = append(results, apply.ResultOf(document.Unstructured, apply.Deleted))
	}
	return results, nil
}
