package view

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller"
	"berth.dev/berth/internal/runtime/report"
	"berth.dev/berth/internal/view/web"
)

const (
	overviewTimeout = 30 * time.Second
	// An overview is reused for minOverviewAge, plus overviewAgeFactor times as long as it took to read.
	// That keeps reading to a tenth of a core, however many pages and scrapes ask.
	minOverviewAge    = 500 * time.Millisecond
	overviewAgeFactor = 9
)

// Source gives the page and the metrics their content.
type Source struct {
	// Running are the areas whose controllers this process runs while it leads.
	Running controller.Selection
	// Live reads from the API server.
	Live client.Client
	// ReaderFor returns the area's cache, if this process has one.
	ReaderFor func(area string) client.Reader
	IsLeader  func() bool
	// Namespace and Config are set for a page that a user serves with their own rights.
	Namespace string
	Config    *rest.Config

	mu      sync.Mutex
	cached  *overview
	expires time.Time
}

// overview is every object of the running controllers at one moment. It is shared, and so is never changed.
type overview struct {
	tablesByArea map[string]report.Report
	view         report.View
}

// Tables implements web.Source.
func (s *Source) Tables(ctx context.Context) (report.Report, *report.View, error) {
	o, err := s.overview(ctx)
	if err != nil {
		return nil, nil, err
	}
	var tables report.Report
	for _, area := range controller.Areas {
		tables = append(tables, o.tablesByArea[area.Name]...)
	}
	return tables, &o.view, nil
}

// Explain implements web.Source.
func (s *Source) Explain(ctx context.Context, ref report.Ref) (web.Explanation, error) {
	explainer := Explainer{Client: s.Live, Config: s.Config}
	explanation, err := explainer.Explain(ctx, KindsNamed(ref.Kind), client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name})
	if err != nil {
		return web.Explanation{}, err
	}
	var text strings.Builder
	if explanation.Detail != nil {
		explanation.Detail.Print(&text)
	}
	// The first line is the subject, which the chain has already.
	_, detail, _ := strings.Cut(text.String(), "\n")
	return web.Explanation{
		Chain:  append([]report.Subject{explanation.Subject}, explanation.WaitsFor...),
		Detail: strings.Trim(detail, "\n"),
	}, nil
}

// overview returns the last one while that is recent.
func (s *Source) overview(ctx context.Context) (*overview, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	start := time.Now()
	if start.Before(s.expires) {
		return s.cached, nil
	}
	o, err := s.readOverview(ctx)
	if err != nil {
		return nil, err
	}
	s.cached = o
	s.expires = time.Now().Add(minOverviewAge + overviewAgeFactor*time.Since(start))
	return o, nil
}

func (s *Source) readOverview(ctx context.Context) (*overview, error) {
	ctx, cancel := context.WithTimeout(ctx, overviewTimeout)
	defer cancel()
	o := &overview{
		tablesByArea: map[string]report.Report{},
		view:         report.View{GeoTags: map[string]string{}},
	}
	// In this order, the site's own view of a host comes before the one that its agent has reported.
	for _, area := range slices.Backward(controller.Areas) {
		if !slices.Contains(s.Running, area.Name) {
			continue
		}
		reader := s.ReaderFor(area.Name)
		tables, err := area.Report(ctx, reader, s.Namespace)
		if err == nil && area.View != nil {
			err = area.View(ctx, reader, report.Scope{Namespace: s.Namespace, Config: s.Config}, &o.view)
		}
		// A user's cluster may have only some of the APIs, and the user the rights to only some of those.
		isLeftOut := s.Config != nil && (meta.IsNoMatchError(err) || apierrors.IsForbidden(err))
		if err != nil && !isLeftOut {
			return nil, err
		}
		o.tablesByArea[area.Name] = tables
	}
	return o, nil
}
