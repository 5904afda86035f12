package view

import (
	"context"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/view/web"
)

// Tables implements web.Source.
func (s *Source) Tables(ctx context.Context) (tables report.Report, _ *report.View, _ error) {
	o, err := s.Overview(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, a := range controller.Areas {
		tables = append(tables, o.Tables[a.Name]...)
	}
	return tables, &o.View, nil
}

// Explain implements web.Source.
func (s *Source) Explain(ctx context.Context, ref report.Ref) (web.Explanation, error) {
	e, err := (&Explainer{Client: s.Live}).Explain(ctx, KindsNamed(ref.Kind), client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name})
	if err != nil {
		return web.Explanation{}, err
	}
	var text strings.Builder
	if e.Detail != nil {
		e.Detail.Print(&text)
	}
	// The first line is the subject.
	_, detail, _ := strings.Cut(text.String(), "\n")
	return web.Explanation{Chain: append([]report.Subject{e.Subject}, e.WaitsFor...), Detail: strings.Trim(detail, "\n")}, nil
}
