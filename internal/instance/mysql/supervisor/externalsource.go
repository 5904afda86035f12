package supervisor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"berth.dev/berth/internal/instance/mysql/gtid"
	"berth.dev/berth/internal/instance/mysql/member"
)

const (
	externalCAPath   = member.RunDir + "/outside-ca.crt"
	sourcePollPeriod = time.Second
	sourceTimeout    = 5 * time.Second
)

// externalSource is a client of a server to replicate or clone from, such as the one that a standby follows.
type externalSource struct{ member.ExternalSource }

func (source externalSource) address() string {
	return net.JoinHostPort(source.Host, strconv.Itoa(source.Port))
}

// saveCA returns the file for mysqld, or nothing if the certificate is not checked.
func (source externalSource) saveCA() (string, error) {
	if len(source.CA) == 0 {
		return "", nil
	}
	return externalCAPath, os.WriteFile(externalCAPath, source.CA, 0o600)
}

func (source externalSource) verify(peer tls.ConnectionState) error {
	if len(source.CA) == 0 {
		return nil
	}
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	options.Roots.AppendCertsFromPEM(source.CA)
	for _, certificate := range peer.PeerCertificates[1:] {
		options.Intermediates.AddCert(certificate)
	}
	if _, err := peer.PeerCertificates[0].Verify(options); err != nil {
		// An expiry's own message has the time of day.
		if invalid, is := errors.AsType[x509.CertificateInvalidError](err); is && invalid.Reason == x509.Expired {
			return errors.New("its certificate has expired, or is not yet valid")
		}
		return errors.New("its certificate is not signed by ca.crt")
	}
	if source.VerifyName && peer.PeerCertificates[0].VerifyHostname(source.Host) != nil {
		return fmt.Errorf("its certificate does not name %s: use a name that it has, or set follow.sslMode to VERIFY_CA", source.Host)
	}
	return nil
}

// withConnection connects anew each time. An old connection could lead to a former primary, which writes
// nothing, so that the standby would seem to have caught up.
func (source externalSource) withConnection(ctx context.Context, use func(context.Context, *sql.DB) error) error {
	config := mysql.NewConfig()
	config.Net, config.Addr = "tcp", source.address()
	config.User, config.Passwd = source.User, source.Password
	config.Logger = &mysql.NopLogger{}
	// VerifyConnection stands in for the usual check, which cannot leave the name out.
	config.TLS = &tls.Config{ServerName: source.Host, InsecureSkipVerify: true, VerifyConnection: source.verify}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return err
	}
	db := sql.OpenDB(connector)
	defer db.Close()
	ctx, cancel := context.WithTimeout(ctx, sourceTimeout)
	defer cancel()
	return stableError(use(ctx, db))
}

// stableError leaves out the ports and addresses that would make each failure a new status.
func stableError(err error) error {
	if failure, ok := errors.AsType[*net.DNSError](err); ok {
		if failure.IsNotFound {
			return errors.New("no such host")
		}
		return errors.New("its name cannot be looked up")
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("it does not answer")
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return failure.Err
	}
	return err
}

func (source externalSource) readGTIDs(ctx context.Context) (executed, purged gtid.Set, _ error) {
	err := source.withConnection(ctx, func(ctx context.Context, db *sql.DB) error {
		var mode string
		var executedText, purgedText []byte
		row := db.QueryRowContext(ctx, "SELECT @@gtid_mode, @@global.gtid_executed, @@global.gtid_purged")
		if err := row.Scan(&mode, &executedText, &purgedText); err != nil {
			return err
		}
		if mode != "ON" {
			return errNoGTIDs
		}
		return errors.Join(executed.UnmarshalText(executedText), purged.UnmarshalText(purgedText))
	})
	return executed, purged, err
}

var errNoGTIDs = errors.New("the source needs gtid_mode = ON and a binary log")

const donorQuery = `
	SELECT @@global.collation_server, @@global.character_set_filesystem, @@version, @@gtid_mode = 'ON' AND @@log_bin,
		EXISTS (SELECT 1 FROM information_schema.PLUGINS WHERE PLUGIN_NAME = 'clone' AND PLUGIN_STATUS = 'ACTIVE')`

// checkDonor finds the usual misconfigurations before a clone, whose failure costs a restart.
// It returns the character sets that a recipient must share.
func (source externalSource) checkDonor(ctx context.Context) (collation, filesystem string, _ error) {
	err := source.withConnection(ctx, func(ctx context.Context, db *sql.DB) error {
		var version string
		var hasGTIDs, hasPlugin bool
		err := db.QueryRowContext(ctx, donorQuery).Scan(&collation, &filesystem, &version, &hasGTIDs, &hasPlugin)
		if err != nil {
			return err
		}
		grants, err := queryColumn(ctx, db, "SHOW GRANTS")
		if err != nil {
			return err
		}
		all := strings.Join(grants, "\n")
		switch {
		case !strings.HasPrefix(version, "8.4."):
			return fmt.Errorf("the source runs %.40s, and only MySQL 8.4 can be cloned", version)
		case !hasGTIDs:
			return errNoGTIDs
		case !hasPlugin:
			return errors.New("the source lacks the clone plugin: run INSTALL PLUGIN clone SONAME 'mysql_clone.so' there")
		case !strings.Contains(all, "BACKUP_ADMIN") || !strings.Contains(all, "REPLICATION SLAVE"):
			return fmt.Errorf("on the source, grant BACKUP_ADMIN and REPLICATION SLAVE on *.* to %s", source.User)
		}
		return nil
	})
	return collation, filesystem, err
}
