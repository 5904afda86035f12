package store

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"berth.dev/berth/internal/instance/mysql/member"
)

func TestOnlyPassingErrorsAreRetried(t *testing.T) {
	for _, c := range []struct {
		status    int
		code      string
		want      string
		isRetried bool
	}{
		{http.StatusNotFound, "NoSuchKey", "not found", false},
		{http.StatusNotFound, "NoSuchBucket", "StoreRefused", false},
		{http.StatusNotFound, "ContainerNotFound", "StoreRefused", false},
		{http.StatusForbidden, "AccessDenied", "StoreRefused", false},
		{http.StatusInsufficientStorage, "", "StoreFull", false},
		{http.StatusTooManyRequests, "", "StoreUnavailable", true},
		{http.StatusBadRequest, "ExpiredToken", "StoreUnavailable", true},
		{http.StatusServiceUnavailable, "SlowDown", "StoreUnavailable", true},
	} {
		synctest.Test(t, func(t *testing.T) {
			calls := 0
			err := retry(t.Context(), "read x", func(context.Context) error {
				calls++
				return classify(errors.New("the store's error"), c.status, c.code)
			})
			var got string
			if failure, ok := errors.AsType[*member.Failure](err); ok {
				got = failure.Reason
			} else if errors.Is(err, ErrNotFound) {
				got = "not found"
			}
			if got != c.want || (calls > 1) != c.isRetried {
				t.Errorf("%d %s: got %q (%v) after %d calls, want %q", c.status, c.code, got, err, calls, c.want)
			}
		})
	}
}

// bucket lists its keys in the order given.
type bucket struct {
	driver

	keys []string
}

func (b bucket) list(_ context.Context, prefix string) ([]string, error) {
	return slices.DeleteFunc(slices.Clone(b.keys), func(key string) bool { return !strings.HasPrefix(key, prefix) }), nil
}

func TestAFolderListsItsOwnObjectsInOrder(t *testing.T) {
	root := Folder{driver: bucket{keys: []string{"backups/db/b", "backups/db2/x", "backups/db/a", "backups/db/c"}}}
	names, err := root.In("/backups/").In("db").List(t.Context(), "")
	if err != nil || !slices.Equal(names, []string{"a", "b", "c"}) {
		t.Errorf("got %q, %v", names, err)
	}
}
