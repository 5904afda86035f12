package soak

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"
	"k8s.io/apiserver/pkg/storage/value/encrypt/secretbox"

	"berth.dev/berth/internal/controlplane/datadir"
	"berth.dev/berth/internal/controlplane/pki"
	"berth.dev/berth/test/harness"
)

// store follows the revisions of a berth's etcd. A watch through the API would lose those just before a kill, and their order across kinds.
type store struct {
	etcd *clientv3.Client
	// stream keeps whatever has not been read yet.
	stream clientv3.WatchChan
	// read is the last revision that has been passed on.
	read int64
	// decryption opens works and Secrets, and passes the rest as it is.
	decryption value.Transformer
}

// change is one write. For a deletion it has the last value.
type change struct {
	revision int64
	key      string
	value    []byte
	isGone   bool
}

// followStore begins at the first write, and so needs a new data directory.
func followStore(t testing.TB, dir string) *store {
	t.Helper()
	// After a kill, the watch must be back before berth can compact what it has missed.
	promptly := grpc.ConnectParams{
		Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, MaxDelay: 50 * time.Millisecond},
		MinConnectTimeout: harness.Timeout,
	}
	etcd, err := clientv3.New(clientv3.Config{
		Endpoints:   []string{"unix://" + filepath.Join(dir, "etcd", "socket")},
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(promptly)},
		Logger:      zap.NewNop(),
	})
	harness.Must(t, err)
	t.Cleanup(func() { _ = etcd.Close() })
	keys, err := pki.Load(datadir.Dir(dir))
	harness.Must(t, err)
	encrypted := secretbox.NewSecretboxTransformer(keys.EncryptionKeys[0])
	return &store{
		etcd:   etcd,
		stream: etcd.Watch(t.Context(), "", clientv3.WithPrefix(), clientv3.WithPrevKV(), clientv3.WithRev(1)),
		decryption: value.NewPrefixTransformers(nil,
			value.PrefixTransformer{Prefix: []byte("k8s:enc:secretbox:v1:key1:"), Transformer: encrypted},
			value.PrefixTransformer{Transformer: identity.NewEncryptCheckTransformer()},
		),
	}
}

// changes returns every write since the last call.
func (s *store) changes(ctx context.Context) (changes []change, _ error) {
	ctx, cancel := context.WithTimeout(ctx, harness.Timeout)
	defer cancel()
	now, err := s.etcd.Get(ctx, "any key")
	if err != nil {
		return nil, fmt.Errorf("read the store: %w", err)
	} else if now.Header.Revision < s.read {
		return nil, fmt.Errorf("the store went back from revision %d to %d", s.read, now.Header.Revision)
	}
	for s.read < now.Header.Revision {
		var response clientv3.WatchResponse
		select {
		case response = <-s.stream:
		case <-ctx.Done():
		}
		if err := errors.Join(response.Err(), ctx.Err()); err != nil {
			return nil, fmt.Errorf("the store's history ends at revision %d: %w", s.read, err)
		}
		for _, event := range response.Events {
			c := change{event.Kv.ModRevision, string(event.Kv.Key), event.Kv.Value, event.Type == clientv3.EventTypeDelete}
			if c.isGone && event.PrevKv != nil {
				c.value = event.PrevKv.Value
			}
			c.value, _, err = s.decryption.TransformFromStorage(ctx, c.value, value.DefaultContext(c.key))
			if err != nil {
				return nil, fmt.Errorf("decrypt %s: %w", c.key, err)
			}
			s.read, changes = c.revision, append(changes, c)
		}
	}
	return changes, nil
}
