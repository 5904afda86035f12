package binding

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	bindingv1 "berth.dev/berth/api/servicebinding/v1"
	"berth.dev/berth/internal/runtime/kube"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/runtime/status"
)

// Report lists the bindings of one namespace or of all.
func Report(ctx context.Context, reader client.Reader, namespace string) ([]report.Table, error) {
	var bindings bindingv1.ServiceBindingList
	if err := reader.List(ctx, &bindings, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	table := report.Table{Title: "Service bindings", Kind: "ServiceBinding", Facts: []string{"service"}}
	for _, binding := range kube.Pointers(bindings.Items) {
		service := binding.Spec.Service
		outcome := status.ConditionsOf(binding, &binding.Status.Conditions).Outcome()
		row := table.Add(binding, outcome, service.Kind+"/"+service.Name)
		row.WaitsFor(service.Kind, binding.Namespace, service.Name)
	}
	return []report.Table{table}, nil
}
