package supervisor

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"

	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/fsutil"
)

const (
	configPath = member.RunDir + "/my.cnf"
	// initConfigPath has the same settings, but puts up with those of plugins, which a new server does not load.
	initConfigPath = member.RunDir + "/initialize.cnf"
	initFilePath   = member.RunDir + "/init.sql"
	socketPath     = member.RunDir + "/mysqld.sock"

	localUser       = "berth"
	replicationUser = "berth_replication"
)

// defaults can be overridden by the user's settings. They disable the storage engines whose tables
// would be empty in a clone, and so in a new member or a backup.
const defaults = `[mysqld]
character_set_server=utf8mb4
max_binlog_size=256M
binlog_expire_logs_seconds=604800
secure_file_priv=NULL
disabled_storage_engines=MyISAM,MRG_MYISAM,ARCHIVE
sync_binlog=1
sync_relay_log=1
innodb_flush_log_at_trx_commit=1
loose_clone_donor_timeout_after_network_failure=0
`

// replica_net_timeout also bounds an attempt to connect, which nothing can interrupt.
const asyncDefaults = `replica_net_timeout=10
`

// A group takes 5 s to suspect a member. That outlasts a brief stall, so the member is expelled with no further wait.
const groupDefaults = `group_replication_member_expel_timeout=0
group_replication_unreachable_majority_timeout=20
group_replication_paxos_single_leader=ON
group_replication_message_cache_size=128M
group_replication_recovery_reconnect_interval=2
`

// writeConfig writes my.cnf only once in a pod's life, so that a bad edit cannot stop a crashed server from starting again.
func writeConfig(group bool) error {
	if fsutil.MayExist(configPath) {
		return nil
	}
	config := defaults + asyncDefaults
	if group {
		config = defaults + groupDefaults
	}
	files, err := filepath.Glob(member.ConfigDir + "/*.cnf")
	for _, file := range files {
		content, readErr := os.ReadFile(file)
		err = errors.Join(err, readErr)
		config += "\n[mysqld]\n" + member.FilterLine.ReplaceAllString(string(content), "") + "\n"
	}
	if err != nil {
		return err
	}
	if err := os.WriteFile(initConfigPath, []byte(member.OptionLine.ReplaceAllString(config, "loose_$1")), 0o600); err != nil {
		return err
	}
	return renameio.WriteFile(configPath, []byte(config), 0o600, renameio.WithTempDir(member.RunDir))
}

func initializeArgs(dataDir string) []string {
	args := []string{
		"--defaults-file=" + initConfigPath,
		"--initialize-insecure",
		"--datadir=" + dataDir,
		"--skip-log-bin",
		"--gtid-mode=OFF",
		"--performance-schema=OFF",
		"--innodb-buffer-pool-size=32M",
		"--innodb-redo-log-capacity=16M",
		"--innodb-doublewrite=OFF",
		"--innodb-flush-method=nosync",
		"--innodb-flush-log-at-trx-commit=0",
		"--auto-generate-certs=OFF",
	}
	return append(args, rootArgs()...)
}

// rootArgs lets mysqld run in a pod whose security context asks for root.
func rootArgs() []string {
	if os.Geteuid() == 0 {
		return []string{"--user=root"}
	}
	return nil
}

func serverArgs(o Options, serverID uint32) []string {
	own := []string{
		"server_id=" + fmt.Sprint(serverID),
		"report_host=" + o.Host,
		"admin_address=" + o.Address,
		"init_file=" + initFilePath,
	}
	plugins := "mysql_clone.so;semisync_source.so;semisync_replica.so"
	mode := member.AsyncSettings
	if o.Group {
		plugins = "mysql_clone.so;group_replication.so"
		mode = member.GroupSettings
		own = append(own,
			"group_replication_local_address="+sqlAddress(o.Address),
			"group_replication_advertise_recovery_endpoints="+sqlAddress(o.Address),
		)
	}
	args := append([]string{"--defaults-file=" + configPath, "--plugin-load-add=" + plugins}, rootArgs()...)
	for _, setting := range slices.Concat(member.FixedSettings, mode, own) {
		if strings.HasPrefix(setting, "mysqlx") {
			// The user may have turned that plugin off.
			setting = "loose_" + setting
		}
		args = append(args, "--"+setting)
	}
	return args
}

func sqlAddress(host string) string { return net.JoinHostPort(host, strconv.Itoa(member.SQLPort)) }

// initFile runs before mysqld takes connections. It makes berth's own accounts anew and unlogged, so they
// depend on nothing in the data, and no rotation of a password can cut a member off.
func initFile(localPassword string, key member.Key, group, seeded bool) string {
	local, replication := localUser+"@localhost", replicationUser+"@'%'"
	statements := []string{
		"SET SESSION sql_log_bin = 0",
		"DROP USER IF EXISTS " + local + ", " + replication,
		"CREATE USER " + local + " IDENTIFIED BY '" + localPassword + "' PASSWORD EXPIRE NEVER",
		"GRANT ALL ON *.* TO " + local + " WITH GRANT OPTION",
		"CREATE USER " + replication + " IDENTIFIED BY '" + key.ReplicationPassword() + "' REQUIRE SSL PASSWORD EXPIRE NEVER",
		"GRANT REPLICATION SLAVE, BACKUP_ADMIN, CONNECTION_ADMIN, GROUP_REPLICATION_STREAM ON *.* TO " + replication,
	}
	if !seeded {
		// A new server's root account has no password.
		statements = append(statements, "DROP USER IF EXISTS root@localhost")
	}
	if group {
		// An elected primary must have the votes of a majority before it takes writes.
		statements = append(statements,
			"SET GLOBAL super_read_only = OFF",
			"DO group_replication_disable_member_action('mysql_disable_super_read_only_if_primary', 'AFTER_PRIMARY_ELECTION')",
			"SET GLOBAL super_read_only = ON",
		)
	}
	return strings.Join(statements, ";\n") + ";\n"
}
