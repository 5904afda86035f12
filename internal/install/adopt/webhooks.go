package adopt

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// webhook has what both kinds of admission webhook have.
type webhook struct {
	Name         string                           `json:"name"`
	ClientConfig admissionv1.WebhookClientConfig  `json:"clientConfig"`
	Rules        []admissionv1.RuleWithOperations `json:"rules"`
}

// planWebhookRemoval takes away those that went with the old operators, since every write would fail on them.
func (p *preflight) planWebhookRemoval(ctx context.Context) error {
	for _, kind := range []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"} {
		configurations, err := p.list(ctx, admissionv1.SchemeGroupVersion.WithKind(kind))
		if err != nil {
			return err
		}
		for _, configuration := range configurations {
			if err := p.reviewConfiguration(ctx, configuration); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *preflight) reviewConfiguration(ctx context.Context, configuration *unstructured.Unstructured) error {
	var content struct {
		Webhooks []webhook `json:"webhooks"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(configuration.Object, &content); err != nil {
		return err
	}
	isNamed := slices.ContainsFunc(p.operators, func(o operator) bool { return slices.Contains(o.webhooks, configuration.GetName()) })
	var dead []string
	for _, hook := range content.Webhooks {
		some, only := p.concerns(hook)
		if !some && !isNamed {
			continue
		}
		served, err := p.isServed(ctx, hook)
		switch {
		case err != nil:
			return err
		case isNamed || only && !served:
			dead = append(dead, hook.Name)
		default:
			p.warn("the webhook %s in the %s %s is taken to be another program's, and stays. It will be asked about berth's writes",
				hook.Name, configuration.GetKind(), configuration.GetName())
		}
	}
	names := strings.Join(dead, ", ")
	switch {
	case len(dead) == 0:
	case len(dead) == len(content.Webhooks):
		p.addStep(configuration.GetKind(), configuration.GetName(), "delete it, with the webhooks "+names, func(ctx context.Context) error {
			return client.IgnoreNotFound(p.cluster.Client.Delete(ctx, configuration, client.Preconditions{UID: new(configuration.GetUID())}))
		})
	default:
		p.addStep(configuration.GetKind(), configuration.GetName(), "remove the webhooks "+names, func(ctx context.Context) error {
			return p.edit(ctx, configuration, func() {
				hooks, _ := configuration.Object["webhooks"].([]any)
				configuration.Object["webhooks"] = slices.DeleteFunc(hooks, func(hook any) bool {
					return slices.Contains(dead, fmt.Sprint(hook.(map[string]any)["name"]))
				})
			})
		})
	}
	return nil
}

// concerns reports whether some of the webhook's rules name the adopted groups, and whether they name no others.
func (p *preflight) concerns(hook webhook) (some, only bool) {
	others := false
	for _, rule := range hook.Rules {
		for _, group := range rule.APIGroups {
			adopted := slices.Contains(p.plan.Groups, group) && group != sharedGroup
			if adopted {
				some = true
			} else {
				others = true
			}
		}
	}
	return some, some && !others
}

// isServed reports whether a pod is ready behind the webhook. With the old operator stopped, that is another program.
func (p *preflight) isServed(ctx context.Context, hook webhook) (bool, error) {
	service := hook.ClientConfig.Service
	if service == nil {
		return false, nil
	}
	var list discoveryv1.EndpointSliceList
	ofService := client.MatchingLabels{discoveryv1.LabelServiceName: service.Name}
	if err := p.cluster.Client.List(ctx, &list, client.InNamespace(service.Namespace), ofService); err != nil {
		return false, err
	}
	for _, slice := range list.Items {
		for _, endpoint := range slice.Endpoints {
			if ptr.Deref(endpoint.Conditions.Ready, true) {
				return true, nil
			}
		}
	}
	return false, nil
}
