package registration

import (
	"context"
	_ "embed"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/api"
	"berth.dev/berth/api/crds"
	"berth.dev/berth/internal/controller/fleet/agent"
	"berth.dev/berth/internal/manifest"
	"berth.dev/berth/internal/manifest/apply"
	"berth.dev/berth/internal/runtime/kube"
)

//go:embed agent.yaml
var agentManifests string

// PrepareMember gives the member the agent's namespace and kinds.
func PrepareMember(ctx context.Context, member client.Client) error {
	definitions, err := crds.All()
	if err != nil {
		return err
	}
	for _, definition := range definitions {
		if slices.Contains([]string{"AppliedManifestWork", "ClusterClaim"}, definition.Spec.Names.Kind) {
			if err := ensureCRD(ctx, member, definition); err != nil {
				return err
			}
		}
	}
	return client.IgnoreAlreadyExists(member.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: agent.Namespace}}))
}

func ensureCRD(ctx context.Context, member client.Client, definition *apiextensionsv1.CustomResourceDefinition) error {
	stored, err := kube.Find[apiextensionsv1.CustomResourceDefinition](ctx, member, "", definition.Name)
	if err != nil {
		return err
	}
	if stored == nil {
		return member.Create(ctx, definition)
	}
	if stored.Labels[api.DefinitionLabel] == "" {
		// Open Cluster Management's agent has installed it, and it serves as it is.
		return nil
	}
	return kube.Patch(ctx, member, stored, func() { stored.Spec.Versions = definition.Spec.Versions })
}

// DeployedImage returns the image of the member's agent, or else of the berth that is installed there, or nothing.
func DeployedImage(ctx context.Context, member client.Reader) (string, error) {
	for _, name := range []string{"berth-agent", "berth"} {
		var deployments appsv1.DeploymentList
		if err := member.List(ctx, &deployments, client.MatchingFields{"metadata.name": name}); err != nil {
			return "", err
		}
		if len(deployments.Items) > 0 {
			return deployments.Items[0].Spec.Template.Spec.Containers[0].Image, nil
		}
	}
	return "", nil
}

// Deploy runs the agent in the member.
func Deploy(ctx context.Context, member *rest.Config, image string) error {
	content := strings.ReplaceAll(agentManifests, "$IMAGE", strconv.Quote(image))
	documents, err := manifest.Parse("the agent's manifests", []byte(content))
	if err != nil {
		return err
	}
	_, err = apply.Run(ctx, member, documents, apply.Namespace{Name: agent.Namespace})
	return err
}

// undeploy deletes what Deploy has created, in reverse order.
func undeploy(ctx context.Context, member client.Client) error {
	documents, err := manifest.Parse("the agent's manifests", []byte(agentManifests))
	if err != nil {
		return err
	}
	for _, document := range slices.Backward(documents) {
		err := member.Delete(ctx, document.Unstructured, client.PropagationPolicy(metav1.DeletePropagationBackground))
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
