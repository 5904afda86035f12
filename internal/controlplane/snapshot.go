package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"

	"berth.dev/berth/internal/controlplane/datadir"
	"berth.dev/berth/internal/controlplane/snapshot"
	"berth.dev/berth/internal/runtime/fsutil"
	"berth.dev/berth/internal/version"
)

// The API server keeps every object in this range of keys.
const firstKey, pastLastKey = "/registry/", "/registry0"

// snapshots serves snapshot.Route.
type snapshots struct {
	dir   datadir.Dir
	store *store
}

// SaveSnapshot makes a snapshot of a hub that is stopped. It starts no API server, which would upgrade the hub to this berth.
func SaveSnapshot(ctx context.Context, dir datadir.Dir, log io.Writer) (content []byte, _ error) {
	if !fsutil.MayExist(dir.Store()) {
		return nil, fmt.Errorf("%s is missing, so the hub has no objects to save", dir.Store())
	}
	s, err := startStore(ctx, dir.Store(), log)
	if err != nil {
		return nil, err
	}
	defer s.stop()
	err = s.runUnlessBroken(func() (err error) {
		content, err = snapshots{dir, s}.take(ctx)
		return err
	})
	return content, err
}

// withSnapshotRoute spares a large snapshot the API server's limit of a minute.
func withSnapshotRoute(isLong request.LongRunningRequestCheck) request.LongRunningRequestCheck {
	return func(r *http.Request, info *request.RequestInfo) bool {
		return r.URL.Path == snapshot.Route || isLong(r, info)
	}
}

func (s snapshots) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// No role is enough, since the authority's key would outlast it.
	if asker, known := request.UserFrom(r.Context()); !known || !slices.Contains(asker.GetGroups(), user.SystemPrivilegedGroup) {
		http.Error(w, "only the administrator may save a snapshot", http.StatusForbidden)
		return
	}
	content, err := s.take(r.Context())
	for tries := 1; errors.Is(err, mvcc.ErrCompacted) && tries < 5; tries++ {
		content, err = s.take(r.Context())
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.Itoa(len(content)))
	_, _ = w.Write(content)
}

// take reads one revision in pages, so that writes go on meanwhile.
func (s snapshots) take(ctx context.Context) ([]byte, error) {
	const page = 200
	about := snapshot.About{SavedAt: time.Now().UTC(), Berth: version.Get().Berth, Revision: s.store.etcd.Server.KV().Rev()}
	// Without its keys, a snapshot would replace the last good one and be of no use.
	if _, err := loadKeys(s.dir); err != nil {
		return nil, err
	}
	files, err := s.dir.PersistentFiles()
	if err != nil {
		return nil, err
	}
	return snapshot.Make(about, files, func(add func(snapshot.Entry) error) error {
		for next := firstKey; ; {
			options := mvcc.RangeOptions{Rev: about.Revision, Limit: page}
			found, err := s.store.etcd.Server.KV().Range(ctx, []byte(next), []byte(pastLastKey), options)
			if err != nil || len(found.KVs) == 0 {
				return err
			}
			for _, pair := range found.KVs {
				if err := add(snapshot.Entry{Key: string(pair.Key), Value: pair.Value, Expires: pair.Lease != 0}); err != nil {
					return err
				}
				next = string(pair.Key) + "\x00"
			}
		}
	})
}
