package supervisor

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/instance/mysql/member"
)

// scratchSettings keep a second server small, and away from all that the first has.
var scratchSettings = []string{
	"skip_networking=ON", "loose_mysqlx=OFF", "skip_log_bin", "skip_replica_start=ON", "event_scheduler=DISABLED", "persisted_globals_load=OFF",
	"gtid_mode=ON", "enforce_gtid_consistency=ON", "read_only=OFF", "super_read_only=OFF", "relay_log=relay", "relay_log_recovery=OFF",
	"replica_parallel_workers=0", "replica_preserve_commit_order=OFF", "replica_max_allowed_packet=1G", "log_error=stderr", "general_log=OFF", "slow_query_log=OFF",
	"innodb_buffer_pool_size=64M", "innodb_buffer_pool_instances=1", "innodb_dedicated_server=OFF", "innodb_buffer_pool_load_at_startup=OFF", "innodb_log_buffer_size=8M",
	"innodb_redo_log_capacity=100M", "innodb_flush_log_at_trx_commit=0", "innodb_fast_shutdown=1", "max_connections=10", "table_open_cache=400",
	"auto_generate_certs=OFF", "tls_version=", "require_secure_transport=OFF", "plugin_load_add=mysql_clone.so",
	"performance_schema=ON", "performance_schema_instrument=%=OFF", "performance_schema_digests_size=0", "performance_schema_error_size=0",
	"performance_schema_events_statements_history_long_size=0", "performance_schema_events_transactions_history_long_size=0",
	"performance_schema_events_stages_history_long_size=0", "performance_schema_events_waits_history_long_size=0",
	"performance_schema_accounts_size=0", "performance_schema_hosts_size=0", "performance_schema_users_size=0", "performance_schema_max_thread_instances=64",
}

// scratch is a server on a restored copy.
type scratch struct {
	db  *sql.DB
	dir string
}

func (s *scratch) executed(ctx context.Context) (set gtid.Set, _ error) {
	var text []byte
	if err := s.db.QueryRowContext(ctx, "SELECT @@global.gtid_executed").Scan(&text); err != nil {
		return set, err
	}
	err := set.UnmarshalText(text)
	return set, err
}

// withScratchServer returns no error only if the server also stopped cleanly.
func (i *instance) withScratchServer(ctx context.Context, dir string, skipErrors bool, use func(context.Context, *scratch) error) error {
	const files = member.RunDir + "/scratch"
	server := &mysqld{program: i.server.program, password: i.server.password, ending: make(chan struct{})}
	db, err := server.openAt(files+".sock", map[string]string{"sql_mode": "''", "autocommit": "1", "max_execution_time": "0"})
	if err != nil {
		return err
	}
	defer db.Close()
	_ = os.Remove(files + ".sock.lock")
	if err := os.WriteFile(files+".sql", []byte(initFile(server.password, i.server.controlKey(), false, true)), 0o600); err != nil {
		return err
	}
	defer func() { _ = os.Remove(files + ".sql") }()
	args := append([]string{
		"--defaults-file=" + initConfigPath, "--datadir=" + dir, "--socket=" + files + ".sock", "--pid_file=" + files + ".pid", "--init_file=" + files + ".sql",
		fmt.Sprint("--server_id=", newServerID()), "--replica_skip_errors=" + map[bool]string{false: "OFF", true: "all"}[skipErrors],
	}, rootArgs()...)
	for _, setting := range scratchSettings {
		args = append(args, "--"+setting)
	}
	defer context.AfterFunc(ctx, func() { server.end(false) })()
	failure := errors.New("it ended before it took a connection")
	cameUp := false
	err = server.execute(args, func(exited <-chan struct{}) {
		for db.PingContext(ctx) != nil {
			select {
			case <-exited:
				return
			case <-time.After(100 * time.Millisecond):
			}
		}
		cameUp = true
		// A replica's copy has its channel.
		_, failure = db.ExecContext(ctx, "RESET REPLICA ALL")
		if failure == nil {
			failure = use(ctx, &scratch{db, dir})
		}
		if failure == nil {
			_, failure = db.ExecContext(ctx, "SHUTDOWN")
		}
		if failure != nil {
			server.end(false)
		}
	})
	if !cameUp && err != nil && ctx.Err() == nil && !strings.HasPrefix(err.Error(), "signal:") {
		return member.Fail("BackupDoesNotStart", "this image's mysqld does not start on the backup: %v", err)
	} else if !cameUp {
		return fmt.Errorf("the server on the backup: %w", cmp.Or(err, failure))
	}
	return cmp.Or(failure, err)
}
