package view

import (
	"context"
	"slices"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"berth.dev/berth/internal/controller"
	"berth.dev/berth/internal/runtime/report"
)

const overviewTimeout = 30 * time.Second

// Overview is everything that the running controllers look after, at one moment. It never changes.
type Overview struct {
	// Tables has each area's, by its name.
	Tables map[string]report.Report
	report.View
}

// Source gives the page and the metrics their content.
type Source struct {
	// Running are the areas whose controllers this process runs while it leads.
	Running controller.Selection
	// Live reads from the API server.
	Live client.Client
	// ReaderFor returns the area's cache, if this process has one.
	ReaderFor func(area string) client.Reader
	IsLeader  func() bool

	// Any number of pages and scrapes share one reading, which keeps reading to a tenth of a core.
	mu          sync.Mutex
	last        *Overview
	lastExpires time.Time
}

// Overview reads from the caches while this process leads, and else from the API server.
func (s *Source) Overview(ctx context.Context) (*Overview, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	start := time.Now()
	if start.Before(s.lastExpires) {
		return s.last, nil
	}
	ctx, cancel := context.WithTimeout(ctx, overviewTimeout)
	defer cancel()
	o := &Overview{Tables: map[string]report.Report{}, View: report.View{GeoTags: map[string]string{}}}
	// This site's own view of a host comes before the one that its agent has reported.
	for _, a := range slices.Backward(controller.Areas) {
		if !slices.Contains(s.Running, a.Name) {
			continue
		}
		reader := s.ReaderFor(a.Name)
		tables, err := a.Report(ctx, reader, "")
		o.Tables[a.Name] = tables
		if err == nil && a.View != nil {
			err = a.View(ctx, reader, &o.View)
		}
		if err != nil {
			return nil, err
		}
	}
	s.last, s.lastExpires = o, time.Now().Add(500*time.Millisecond+9*time.Since(start))
	return o, nil
}
