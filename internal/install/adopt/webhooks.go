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
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// webhook has what both kinds of admission webhook have.
type webhook struct {
	Name         string                           `json:"name"`
	ClientConfig admissionv1.WebhookClientConfig  `json:"clientConfig"`
	Rules        []admissionv1.RuleWithOperations `json:"rules"`
}

// removeWebhooks takes away those that went with the old operators, since every write would fail on them.
func (s *survey) removeWebhooks(ctx context.Context) error {
	for _, kind := range []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"} {
		configurations, err := s.list(ctx, admissionv1.SchemeGroupVersion.WithKind(kind))
		if err != nil {
			return err
		}
		for _, configuration := range configurations {
			if err := s.reviewConfiguration(ctx, configuration); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *survey) reviewConfiguration(ctx context.Context, configuration *unstructured.Unstructured) error {
	var content struct {
		Webhooks []webhook `json:"webhooks"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(configuration.Object, &content); err != nil {
		return err
	}
	isNamed := slices.ContainsFunc(s.operators, func(o operator) bool { return slices.Contains(o.webhooks, configuration.GetName()) })
	var dead []string
	for _, hook := range content.Webhooks {
		some, only := s.concerns(hook)
		if !some && !isNamed {
			continue
		}
		switch served, err := s.isServed(ctx, hook); {
		case err != nil:
			return err
		case isNamed || only && !served:
			dead = append(dead, hook.Name)
		default:
			s.warn("the webhook %s in the %s %s is taken to be another program's, and stays. It will be asked about berth's writes", hook.Name, configuration.GetKind(), configuration.GetName())
		}
	}
	switch {
	case len(dead) == 0:
	case len(dead) == len(content.Webhooks):
		s.add(configuration.GetKind(), configuration.GetName(), "delete it, with the webhooks "+strings.Join(dead, ", "), func(ctx context.Context) error {
			return client.IgnoreNotFound(s.Client.Delete(ctx, configuration, client.Preconditions{UID: new(configuration.GetUID())}))
		})
	default:
		s.add(configuration.GetKind(), configuration.GetName(), "remove the webhooks "+strings.Join(dead, ", "), func(ctx context.Context) error {
			return s.edit(ctx, configuration, func() {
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
func (s *survey) concerns(hook webhook) (some, only bool) {
	others := false
	for _, rule := range hook.Rules {
		for _, group := range rule.APIGroups {
			adopted := slices.Contains(s.plan.Groups, group) && group != sharedGroup
			some, others = some || adopted, others || !adopted
		}
	}
	return some, some && !others
}

// isServed reports whether a pod is ready behind the webhook. With the old operator stopped, that is another program.
func (s *survey) isServed(ctx context.Context, hook webhook) (bool, error) {
	service := hook.ClientConfig.Service
	if service == nil {
		return false, nil
	}
	var list discoveryv1.EndpointSliceList
	err := s.Client.List(ctx, &list, client.InNamespace(service.Namespace), client.MatchingLabels{discoveryv1.LabelServiceName: service.Name})
	return slices.ContainsFunc(list.Items, func(slice discoveryv1.EndpointSlice) bool {
		return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return e.Conditions.Ready == nil || *e.Conditions.Ready })
	}), err
}
