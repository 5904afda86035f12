package adopt

import (
	"context"
	_ "embed"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/api"
	"berth.dev/berth/internal/manifest"
	"berth.dev/berth/internal/manifest/apply"
	"berth.dev/berth/internal/runtime/humanize"
	"berth.dev/berth/internal/runtime/objectmeta"
)

//go:embed guard.yaml
var guard []byte

// guardDefinitions protects the CRDs from installers that keep no record in the cluster, such as kubectl delete -f.
func (s *survey) guardDefinitions(ctx context.Context) error {
	if len(s.plan.Adopted) == 0 {
		return nil
	}
	documents, err := manifest.Parse("berth's manifests", guard)
	if err != nil {
		return err
	}
	results, _, err := apply.Preview(ctx, s.Config, documents, apply.Namespace{})
	if slices.ContainsFunc(results, func(result apply.Result) bool { return result.Action != "unchanged" }) {
		s.add(documents[0].GetKind(), documents[0].GetName(), "create it and its binding, so that no uninstall can delete an adopted CRD", func(ctx context.Context) error {
			_, err := apply.Run(ctx, s.Config, documents, apply.Namespace{})
			return err
		})
	}
	isOfK8gb := func(name string) bool { return strings.HasPrefix(name, "gslbs.") }
	if shared := s.shared; shared != nil && shared.Labels[api.AdoptedLabel] == "" && slices.ContainsFunc(s.plan.Adopted, isOfK8gb) {
		s.add(definitionKind, shared.Name, "guard it from deletion too, since it may have come with k8gb", func(ctx context.Context) error {
			return s.edit(ctx, shared, func() { objectmeta.MergeLabels(shared, map[string]string{api.AdoptedLabel: "shared"}) })
		})
	}
	var synced []string
	for _, d := range s.definitions {
		if d.foreign && slices.ContainsFunc(d.stored.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
			return strings.HasPrefix(entry.Manager, "argocd-") || entry.Manager == "kustomize-controller" || entry.Manager == "helm-controller"
		}) {
			synced = append(synced, d.stored.Name)
		}
	}
	if len(synced) > 0 {
		s.warn("Argo CD or Flux wrote %s. Keep that sync suspended until the old operator is out of it, or it brings back the operator and its CRDs", humanize.List(synced))
	}
	return err
}
