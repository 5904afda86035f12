package engine

import (
	"context"
	"time"

	"berth.dev/berth/internal/controller/gslb/geo"
)

const geoFilePeriod = 2 * time.Second

// geoState has the last content of the file that could be read, if any, and why it cannot be read now.
type geoState struct {
	places  *geo.Map
	failure string
}

func (e *Engine) checkGeoFile(_ context.Context, path string, before geoState) checkResult[geoState] {
	places, err := geo.Open(path, e.config.GeoFields, before.places)
	state := geoState{places: places}
	if err != nil {
		state = geoState{places: before.places, failure: err.Error()}
	}
	return checkResult[geoState]{state: state, changed: state != before, pause: geoFilePeriod}
}

// geoFile reads the file at once the first time, so that no answer goes out without it.
func (r *readSet) geoFile() geoState {
	path := r.engine.config.GeoFile
	r.geoFiles = append(r.geoFiles, path)
	return r.engine.geoFiles.get(r, path, func() geoState {
		return r.engine.checkGeoFile(r.ctx, path, geoState{}).state
	})
}
