package supervisor

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"io"
	"os"
	"path/filepath"
	"testing"

	"berth.dev/berth/internal/runtime/fsutil"
)

const serverUUID = "aaaaaaaa-0000-0000-0000-000000000000"

// primaryServer stands in for a mysqld with no replication channel. The end-to-end tests have a real one.
type primaryServer struct {
	driver.Conn

	executed string
}

func (s *primaryServer) Connect(context.Context) (driver.Conn, error) { return s, nil }
func (s *primaryServer) Driver() driver.Driver                        { return nil }
func (s *primaryServer) Close() error                                 { return nil }

func (s *primaryServer) QueryContext(_ context.Context, query string, _ []driver.NamedValue) (driver.Rows, error) {
	if query == channelStatusQuery {
		return &oneRow{}, nil
	}
	return &oneRow{values: []driver.Value{serverUUID, "8.4.2", false, false, s.executed, ""}}, nil
}

type oneRow struct{ values []driver.Value }

func (r *oneRow) Columns() []string { return make([]string, len(r.values)) }
func (r *oneRow) Close() error      { return nil }

func (r *oneRow) Next(into []driver.Value) error {
	if r.values == nil {
		return io.EOF
	}
	copy(into, r.values)
	r.values = nil
	return nil
}

// berth answers a reset with a fence, which may kill mysqld before the reconcile loop has looked again.
func TestAResetOfGTIDsIsStoredBeforeBerthCanSeeIt(t *testing.T) {
	resets := map[string]bool{serverUUID + ":1-9": false, serverUUID + ":1-12": false, serverUUID + ":1": true, "": true}
	for executed, isReset := range resets {
		i := startPrimary(t, t.TempDir())
		uuidFile := filepath.Join(i.volume.dataDir(), "auto.cnf")
		must(t, os.MkdirAll(i.volume.dataDir(), 0o700), os.WriteFile(uuidFile, nil, 0o600), i.volume.markSeeded())
		must(t, i.run.executed.UnmarshalText([]byte(serverUUID+":1-9")))
		i.server.health.up = true
		i.server.db = sql.OpenDB(&primaryServer{executed: executed})

		v := i.observe(t.Context())
		must(t, v.err, i.server.db.Close())
		if v.GTIDsReset != isReset || v.Running == isReset {
			t.Errorf("with %q, berth is told %+v", executed, v.State)
		}
		if i.volume.record().GTIDsReset != isReset || fsutil.MayExist(uuidFile) == isReset {
			t.Errorf("with %q, the record is %+v, and the UUID is kept: %t", executed, i.volume.record(), fsutil.MayExist(uuidFile))
		}
	}
}
