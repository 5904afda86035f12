package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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

// Namespace returns the one that berth is installed in, or nothing.
func (c Cluster) Namespace(ctx context.Context) (string, error) {
	binding, err := kube.Find[rbacv1.ClusterRoleBinding](ctx, c.Client, "", name)
	if binding == nil || len(binding.Subjects) == 0 || binding.Labels["app.kubernetes.io/name"] != name {
		return "", err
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
	if deployment == nil {
		return values, err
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

// Check returns the manifests to apply, which leave out what is shared and already there. It fails if something else has any of the others.
func (c Cluster) Check(ctx context.Context, plan Plan, controllerOf func(group string) string) (documents []manifest.Document, shared []string, err error) {
	if installed, err := c.Namespace(ctx); err != nil {
		return nil, nil, err
	} else if installed != "" && installed != plan.Namespace {
		return nil, nil, fmt.Errorf("berth is installed in the namespace %s: leave out -n to upgrade it there, or run berth uninstall first", installed)
	}
	all, err := plan.Manifests()
	if err != nil {
		return nil, nil, err
	}
	var foreign, controllers []string
	for _, document := range all {
		stored, err := c.stored(ctx, document)
		group, _, _ := unstructured.NestedString(document.Object, "spec", "group")
		switch isDefinition := document.GetKind() == "CustomResourceDefinition"; {
		case err != nil:
			return nil, nil, err
		case stored == nil, stored.Labels[api.DefinitionLabel] != "", isInstalled(stored), isDefinition && slices.Contains(plan.Adopted, stored.Name),
			// Helm leaves the admission policies behind.
			strings.HasPrefix(document.GetKind(), "ValidatingAdmissionPolicy") && stored.Labels["app.kubernetes.io/name"] == name:
			documents = append(documents, document)
		case document.GetKind() == "Namespace":
		case !isDefinition:
			return nil, nil, notOurs(stored)
		case group == externaldnsv1.GroupVersion.Group:
			shared = append(shared, stored.Name)
		default:
			foreign, controllers = append(foreign, stored.Name), append(controllers, controllerOf(group))
		}
	}
	slices.Sort(controllers)
	if len(foreign) > 0 {
		return nil, nil, fmt.Errorf("another operator's CRDs are in this cluster: %s\n"+
			"berth would fight that operator over its objects, so nothing was changed.\n"+
			"To take over from it, stop it and add --adopt. To run beside it, leave %s out of --controllers.\n"+
			"Do not delete the CRDs to make way: that deletes every object of their kinds",
			humanize.List(foreign), strings.Join(slices.Compact(controllers), " and "))
	}
	return documents, shared, nil
}

// isInstalled also knows an aggregated role that Kubernetes made again, with no labels, by updating it just as it was deleted.
func isInstalled(object *metav1.PartialObjectMetadata) bool {
	return object.Labels[managedByLabel] == name || len(object.ManagedFields) == 1 && object.ManagedFields[0].Manager == "clusterrole-aggregation-controller"
}

func notOurs(object *metav1.PartialObjectMetadata) error {
	if object.Labels[managedByLabel] == "Helm" {
		return errors.New("berth was installed with Helm: use helm upgrade or helm uninstall")
	}
	return fmt.Errorf("the %s %s was not made by berth install, so nothing was changed: delete it, or choose another namespace with -n", object.Kind, humanize.Name(object.Namespace, object.Name))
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

// Unwanted returns what Apply would remove.
func (c Cluster) Unwanted(ctx context.Context, plan Plan, documents []manifest.Document) ([]apply.Result, error) {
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
func (c Cluster) remove(ctx context.Context, namespace string, unwanted func(manifest.Document) bool) (results []apply.Result, _ error) {
	values, err := Defaults()
	if err != nil {
		return nil, err
	}
	// Only with an address is the Service berth-boot among them.
	values.Boot.URL = "http://any"
	documents, err := Plan{Namespace: namespace, Values: values}.render(removableFiles...)
	if err != nil {
		return nil, err
	}
	for _, document := range slices.Backward(documents) {
		stored, err := c.stored(ctx, document)
		if err != nil {
			return results, err
		}
		if stored == nil || !isInstalled(stored) || !unwanted(document) {
			continue
		}
		if err := c.Client.Delete(ctx, document.Unstructured, client.Preconditions{UID: &stored.UID}); client.IgnoreNotFound(err) != nil {
			return results, err
		}
		results = append(results, apply.Result{APIVersion: document.GetAPIVersion(), Kind: document.GetKind(), Namespace: stored.Namespace, Name: stored.Name, Action: "deleted"})
	}
	return results, nil
}

// Progress returns what the rollout waits for, or nothing once it is over. It fails for a pod that will not start by itself.
func (c Cluster) Progress(ctx context.Context, namespace string) (waiting string, _ error) {
	var deployment appsv1.Deployment
	var pods corev1.PodList
	if err := c.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &deployment); err != nil {
		return "", err
	}
	status, wanted, template := deployment.Status, *deployment.Spec.Replicas, deployment.Spec.Template.Spec.Containers[0]
	if status.ObservedGeneration < deployment.Generation {
		return "the cluster has not acted on the Deployment; berth up has no nodes, and needs no install", nil
	}
	if status.UpdatedReplicas == wanted && status.AvailableReplicas == wanted && status.Replicas == wanted {
		return "", nil
	}
	if err := c.Client.List(ctx, &pods, client.InNamespace(namespace), client.MatchingLabels(deployment.Spec.Selector.MatchLabels)); err != nil {
		return "", err
	}
	for _, pod := range kube.Pointers(pods.Items) {
		// A pod of the install before may have the very fault that this one mends.
		if container := pod.Spec.Containers[0]; pod.DeletionTimestamp != nil || container.Image != template.Image || !slices.Equal(container.Args, template.Args) {
			continue
		}
		switch fault := kube.PodOutcome(pod); fault.Reason {
		case kube.ReasonImageNotPulled:
			return "", fmt.Errorf("%s\nNo image is published. Push a release's to your registry, or your own with make image PUSH=REGISTRY/berth:TAG, and give it with --image", fault.Message)
		case kube.ReasonCrashing:
			return "", errors.New(fault.Message)
		default:
			waiting = cmp.Or(waiting, fault.Message)
		}
	}
	for _, condition := range status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			waiting = condition.Message
		}
	}
	return cmp.Or(waiting, fmt.Sprintf("%d of %d replicas are up to date", status.UpdatedReplicas, wanted)), nil
}
