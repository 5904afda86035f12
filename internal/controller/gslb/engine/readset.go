package engine

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"berth.dev/berth/internal/controller/gslb/delegation"
	"berth.dev/berth/internal/controller/gslb/probe"
	"berth.dev/berth/internal/controller/gslb/source"
)

// readSet records what one reader depends on, so that it is read again only when one of those things changes.
// A reader is a Gslb, a static DNSEndpoint, or all zones together.
type readSet struct {
	engine *Engine
	// ctx bounds the monitors that the reads start.
	ctx    context.Context
	reader source.Key

	objectKeys   []source.Key
	hostNames    []string
	probeTargets []probe.Target
	zones        []delegation.Zone
	geoFiles     []string
}

func (e *Engine) newReadSet(ctx context.Context, reader source.Key) *readSet {
	return &readSet{engine: e, ctx: ctx, reader: reader}
}

// Read implements source.Objects.
func (r *readSet) Read(key source.Key) ([]metav1.Object, error) {
	r.dependOn(key)
	return r.engine.objects.Read(key)
}

func (r *readSet) dependOn(key source.Key) { r.objectKeys = append(r.objectKeys, key) }

// commit replaces the reader's dependencies with those in this set, and stops the monitors that nobody needs any more.
func (r *readSet) commit() {
	e := r.engine
	e.objectReads.Forget(r.reader)
	e.kindReads.Forget(r.reader)
	r.addObjectReads()
	e.lookups.retain(r.reader, r.hostNames)
	e.probes.retain(r.reader, r.probeTargets)
	e.parents.retain(r.reader, r.zones)
	e.geoFiles.retain(r.reader, r.geoFiles)
}

// addObjectReads adds to the reader's dependencies. It may come after the reads, because changes wait in the queue until the next pass.
func (r *readSet) addObjectReads() {
	for _, key := range r.objectKeys {
		r.engine.objectReads.Note(r.reader, key)
		if source.IsOptional(key.Kind) {
			r.engine.kindReads.Note(r.reader, key.Kind)
		}
	}
}
