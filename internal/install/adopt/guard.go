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

// planDeletionGuard protects the CRDs from installers that keep no record in the cluster, such as kubectl delete -f.
func (p *preflight) planDeletionGuard(ctx context.Context) error {
	if len(p.plan.Adopted) == 0 {
		return nil
	}
	documents, err := manifest.Parse("berth's manifests", guard)
	if err != nil {
		return err
	}
	results, _, err := apply.Preview(ctx, p.cluster.Config, documents, apply.Namespace{})
	if err != nil {
		return err
	}
	if slices.ContainsFunc(results, func(result apply.Result) bool { return result.Action != apply.Unchanged }) {
		const message = "create it and its binding, so that no uninstall can delete an adopted CRD"
		policy := documents[0]
		p.addStep(policy.GetKind(), policy.GetName(), message, func(ctx context.Context) error {
			_, err := apply.Run(ctx, p.cluster.Config, documents, apply.Namespace{})
			return err
		})
	}
	adoptsK8gb := slices.ContainsFunc(p.plan.Adopted, func(name string) bool { return strings.HasPrefix(name, "gslbs.") })
	if shared := p.shared; adoptsK8gb && shared != nil && shared.Labels[api.AdoptedLabel] == "" {
		p.addStep(crdKind, shared.Name, "guard it from deletion too, since it may have come with k8gb", func(ctx context.Context) error {
			return p.edit(ctx, shared, func() { objectmeta.MergeLabels(shared, map[string]string{api.AdoptedLabel: "shared"}) })
		})
	}
	p.warnAboutGitOps()
	return nil
}

func (p *preflight) warnAboutGitOps() {
	isGitOps := func(entry metav1.ManagedFieldsEntry) bool {
		return strings.HasPrefix(entry.Manager, "argocd-") || entry.Manager == "kustomize-controller" || entry.Manager == "helm-controller"
	}
	var synced []string
	for _, d := range p.crds {
		if d.foreign && slices.ContainsFunc(d.stored.ManagedFields, isGitOps) {
			synced = append(synced, d.stored.Name)
		}
	}
	if len(synced) > 0 {
		p.warn("Argo CD or Flux wrote %s. Keep that sync suspended until the old operator is out of it, "+
			"or it brings back the operator and its CRDs", humanize.List(synced))
	}
}
