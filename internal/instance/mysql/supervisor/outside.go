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
	outsideCAPath           = member.RunDir + "/outside-ca.crt"
	lookPeriod, lookTimeout = time.Second, 5 * time.Second
)

// outside asks the server that a standby follows.
type outside struct{ member.ExternalSource }

func (o outside) address() string { return net.JoinHostPort(o.Host, strconv.Itoa(o.Port)) }

// saveCA returns the file for mysqld, or nothing if the certificate is not checked.
func (o outside) saveCA() (string, error) {
	if len(o.CA) == 0 {
		return "", nil
	}
	return outsideCAPath, os.WriteFile(outsideCAPath, o.CA, 0o600)
}

func (o outside) verify(peer tls.ConnectionState) error {
	if len(o.CA) == 0 {
		return nil
	}
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	options.Roots.AppendCertsFromPEM(o.CA)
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
	if o.VerifyName && peer.PeerCertificates[0].VerifyHostname(o.Host) != nil {
		return fmt.Errorf("its certificate does not name %s: use a name that it has, or set follow.sslMode to VERIFY_CA", o.Host)
	}
	return nil
}

// ask connects anew each time. A connection that was kept could lead to a former primary, which writes nothing and so looks caught up with.
func (o outside) ask(ctx context.Context, use func(context.Context, *sql.DB) error) error {
	config := mysql.NewConfig()
	config.Net, config.Addr, config.User, config.Passwd, config.Logger = "tcp", o.address(), o.User, o.Password, &mysql.NopLogger{}
	// VerifyConnection stands in for the usual check, which cannot leave the name out.
	config.TLS = &tls.Config{ServerName: o.Host, InsecureSkipVerify: true, VerifyConnection: o.verify}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return err
	}
	db := sql.OpenDB(connector)
	defer db.Close()
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	return steady(use(ctx, db))
}

// steady leaves out the ports and addresses that would make each failure a new status.
func steady(err error) error {
	if failure, is := errors.AsType[*net.DNSError](err); is {
		return errors.New(map[bool]string{true: "no such host", false: "its name cannot be looked up"}[failure.IsNotFound])
	} else if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("it does not answer")
	} else if failure, is := errors.AsType[*net.OpError](err); is {
		return failure.Err
	}
	return err
}

func (o outside) look(ctx context.Context) (executed, purged gtid.Set, _ error) {
	err := o.ask(ctx, func(ctx context.Context, db *sql.DB) error {
		var mode string
		var has, lost []byte
		if err := db.QueryRowContext(ctx, "SELECT @@gtid_mode, @@global.gtid_executed, @@global.gtid_purged").Scan(&mode, &has, &lost); err != nil {
			return err
		} else if mode != "ON" {
			return errNoGTIDs
		}
		return errors.Join(executed.UnmarshalText(has), purged.UnmarshalText(lost))
	})
	return executed, purged, err
}

var errNoGTIDs = errors.New("the source needs gtid_mode = ON and a binary log")

// checkDonor finds the usual mistakes before a clone, whose failure costs a restart. It returns the character sets that a recipient must share.
func (o outside) checkDonor(ctx context.Context) (collation, filesystem string, _ error) {
	err := o.ask(ctx, func(ctx context.Context, db *sql.DB) error {
		var version string
		var hasGTIDs, hasPlugin bool
		err := db.QueryRowContext(ctx, `SELECT @@global.collation_server, @@global.character_set_filesystem, @@version, @@gtid_mode = 'ON' AND @@log_bin,
			EXISTS (SELECT 1 FROM information_schema.PLUGINS WHERE PLUGIN_NAME = 'clone' AND PLUGIN_STATUS = 'ACTIVE')`).Scan(&collation, &filesystem, &version, &hasGTIDs, &hasPlugin)
		if err != nil {
			return err
		}
		grants, err := column(ctx, db, "SHOW GRANTS")
		switch all := strings.Join(grants, "\n"); {
		case err != nil:
			return err
		case !strings.HasPrefix(version, "8.4."):
			return fmt.Errorf("the source runs %.40s, and only MySQL 8.4 can be cloned", version)
		case !hasGTIDs:
			return errNoGTIDs
		case !hasPlugin:
			return errors.New("the source lacks the clone plugin: run INSTALL PLUGIN clone SONAME 'mysql_clone.so' there")
		case !strings.Contains(all, "BACKUP_ADMIN") || !strings.Contains(all, "REPLICATION SLAVE"):
			return fmt.Errorf("on the source, grant BACKUP_ADMIN and REPLICATION SLAVE on *.* to %s", o.User)
		}
		return nil
	})
	return collation, filesystem, err
}

func column(ctx context.Context, db *sql.DB, query string) (values []string, _ error) {
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var value string
		if err := rows.Scan(&value); err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, rows.Err()
}
