package member

// Where a pod has what berth-instance needs.
const (
	// ProgramDir is where the init container puts berth-instance.
	ProgramDir = "/opt/berth"
	VolumeDir  = "/var/lib/mysql"
	RunDir     = "/var/run/mysqld"
	// ConfigDir has files of settings, which are read in the order of their names.
	ConfigDir = "/etc/berth/config"
	TLSDir    = "/etc/mysql/mysql-tls-secret"
	KeyDir    = "/etc/berth/control"
	KeyFile   = "key"
)
