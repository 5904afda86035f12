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
	"berth.dev/berth/internal/controlplane/pki"
	"berth.dev/berth/internal/controlplane/snapshot"
	"berth.dev/berth/internal/runtime/fsutil"
	"berth.dev/berth/internal/version"
)

// The API server keeps every object in this range of keys.
const firstKey, pastLastKey = "/registry/", "/registry0"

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
		content, err = takeSnapshot(ctx, s, func() (map[string][]byte, error) { return persistentFiles(dir) })
		return err
	})
	return content, err
}

func (p *controlPlane) serveSnapshot(w http.ResponseWriter, r *http.Request) {
	// No role is enough, since the authority's key would outlast it.
	if asker, known := request.UserFrom(r.Context()); !known || !slices.Contains(asker.GetGroups(), user.SystemPrivilegedGroup) {
		http.Error(w, "only the administrator may save a snapshot", http.StatusForbidden)
		return
	}
	content, err := p.takeSnapshot(r.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.Itoa(len(content)))
	if _, err := w.Write(content); err == nil {
		// The time is only for a metric, and a full disk must not keep anyone from saving the hub.
		_ = p.options.Dir.SaveLastSnapshot(time.Now())
	}
}

func (p *controlPlane) takeSnapshot(ctx context.Context) ([]byte, error) {
	content, err := takeSnapshot(ctx, p.store, p.certs.persistentFiles)
	for tries := 1; errors.Is(err, mvcc.ErrCompacted) && tries < 5; tries++ {
		content, err = takeSnapshot(ctx, p.store, p.certs.persistentFiles)
	}
	return content, err
}

// persistentFiles fails if the keys are unreadable. Without them, a snapshot would replace the last good one and be of no use.
func persistentFiles(dir datadir.Dir) (map[string][]byte, error) {
	if _, err := pki.Load(dir); err != nil {
		return nil, err
	}
	return dir.PersistentFiles()
}

// takeSnapshot reads one revision in pages, so that writes go on meanwhile.
func takeSnapshot(ctx context.Context, s *store, readFiles func() (map[string][]byte, error)) ([]byte, error) {
	const page = 200
	about := snapshot.About{SavedAt: time.Now().UTC(), Berth: version.Get().Berth, Revision: s.etcd.Server.KV().Rev()}
	// The keys are read after the revision, so they include every one that it may need.
	files, err := readFiles()
	if err != nil {
		return nil, err
	}
	return snapshot.Make(about, files, func(add func(snapshot.Entry) error) error {
		for next := firstKey; ; {
			options := mvcc.RangeOptions{Rev: about.Revision, Limit: page}
			found, err := s.etcd.Server.KV().Range(ctx, []byte(next), []byte(pastLastKey), options)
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
