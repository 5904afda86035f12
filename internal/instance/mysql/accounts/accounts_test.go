package accounts

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-sql-driver/mysql"

	"berth.dev/berth/internal/instance/mysql/member"
)

// server stands in for mysqld. It notes the statements in their order, and stores only attributes. The end-to-end tests have a real one.
type server struct {
	driver.Conn

	// attributes has berth's attribute of each account, as JSON.
	attributes map[login]string
	statements []string
	// A statement with the prefix refused gets a syntax error, which quotes its arguments.
	refused string
}

func (s *server) Connect(context.Context) (driver.Conn, error) { return s, nil }
func (s *server) Driver() driver.Driver                        { return nil }
func (s *server) Close() error                                 { return nil }

func (s *server) ExecContext(_ context.Context, statement string, args []driver.NamedValue) (driver.Result, error) {
	if s.refused != "" && strings.HasPrefix(statement, s.refused) {
		return nil, &mysql.MySQLError{Number: 1064, Message: fmt.Sprint(args)}
	}
	statement, hasAttribute := strings.CutSuffix(statement, "ATTRIBUTE ?")
	if hasAttribute {
		var attribute struct{ Berth json.RawMessage }
		if err := json.Unmarshal([]byte(args[len(args)-1].Value.(string)), &attribute); err != nil {
			return nil, err
		}
		s.attributes[login{args[0].Value.(string), args[1].Value.(string)}] = string(attribute.Berth)
	}
	statement = strings.TrimSpace(statement)
	if statement != "ALTER USER ?@?" {
		s.statements = append(s.statements, statement)
	}
	return driver.ResultNoRows, nil
}

func (s *server) QueryContext(_ context.Context, query string, _ []driver.NamedValue) (driver.Rows, error) {
	if !strings.Contains(query, "User_attributes") {
		return &rows{columns: 1, values: [][]driver.Value{{true}}}, nil
	}
	accounts := &rows{columns: 3}
	for who, attribute := range s.attributes {
		accounts.values = append(accounts.values, []driver.Value{who.name, who.host, attribute})
	}
	return accounts, nil
}

type rows struct {
	columns int
	values  [][]driver.Value
}

func (r *rows) Columns() []string { return make([]string, r.columns) }
func (r *rows) Close() error      { return nil }

func (r *rows) Next(into []driver.Value) error {
	if len(r.values) == 0 {
		return io.EOF
	}
	copy(into, r.values[0])
	r.values = r.values[1:]
	return nil
}

func newServer() *server { return &server{attributes: map[login]string{}} }

// apply forgets the earlier statements. A lineage is that of a former standby.
func (s *server) apply(t *testing.T, lineage string, wanted member.Accounts) member.AccountsResult {
	t.Helper()
	s.statements = nil
	db := sql.OpenDB(s)
	defer db.Close()
	result, err := Apply(t.Context(), db, wanted, lineage, false)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func (s *server) expect(t *testing.T, when string, want ...string) {
	t.Helper()
	if !slices.Equal(s.statements, want) {
		t.Errorf("%s:\n got %q\nwant %q", when, s.statements, want)
	}
}

// app declares one account, with privileges on the database shop.
func app(password string, privileges ...string) member.Accounts {
	account := member.Account{Name: "app", Hosts: []string{"%"}, Password: password}
	for _, privilege := range privileges {
		account.Grants = append(account.Grants, member.Grant{Privilege: privilege, Database: "shop"})
	}
	return member.Accounts{Accounts: []member.Account{account}, Grace: time.Hour}
}

const createUser = "CREATE USER ?@? IDENTIFIED BY ? PASSWORD EXPIRE NEVER"

func TestAPrivilegeThatStaysIsNeverMissing(t *testing.T) {
	s := newServer()
	withOption := app("secret", "ALL")
	withOption.Accounts[0].GrantOption = true
	s.apply(t, "", withOption)
	s.expect(t, "at first", createUser, "GRANT ALL ON `shop`.* TO `app`@`%` WITH GRANT OPTION")
	s.apply(t, "", withOption)
	s.expect(t, "with no change")

	s.apply(t, "", app("secret", "SELECT"))
	s.expect(t, "with fewer privileges",
		"GRANT SELECT ON `shop`.* TO `app`@`%`",
		"REVOKE IF EXISTS ALL ON `shop`.* FROM `app`@`%`",
		"REVOKE IF EXISTS GRANT OPTION ON `shop`.* FROM `app`@`%`",
		"GRANT SELECT ON `shop`.* TO `app`@`%`")
}

func TestAFailedEditTakesNothingAwayAndIsNotForgotten(t *testing.T) {
	s := newServer()
	s.apply(t, "", app("secret", "SELECT"))
	s.refused = "GRANT"
	if result := s.apply(t, "", app("secret", "INSERT")); !strings.Contains(result.Errors["app"], "SHOW PRIVILEGES") {
		t.Errorf("the errors are %q", result.Errors)
	}
	s.expect(t, "when the grant fails")

	s.refused = ""
	s.apply(t, "", app("secret"))
	s.expect(t, "once no privilege is declared",
		"REVOKE IF EXISTS SELECT ON `shop`.* FROM `app`@`%`",
		"REVOKE IF EXISTS INSERT ON `shop`.* FROM `app`@`%`")
}

func TestUsersTextStaysText(t *testing.T) {
	s := newServer()
	account := member.Account{Name: "a`b", Hosts: []string{"Web"}, Grants: []member.Grant{{Privilege: "SELECT", Database: "x_%\\`y"}}}
	s.apply(t, "", member.Accounts{Accounts: []member.Account{account}})
	s.expect(t, "with odd names", createUser, "GRANT SELECT ON `x\\_\\%\\\\``y`.* TO `a``b`@`web`")

	s = newServer()
	if result := s.apply(t, "", app("secret", "SELECT; DROP DATABASE shop")); result.Errors["app"] == "" {
		t.Error("a statement passes for a privilege")
	}
	s.apply(t, "", app("secret"))
	s.expect(t, "once that is taken back")

	s = newServer()
	s.refused = "CREATE USER"
	if message := s.apply(t, "", app("secret")).Errors["app"]; message == "" || strings.Contains(message, "secret") {
		t.Errorf("the error is %q", message)
	}
}

func TestAReplacedPasswordWorksForTheGracePeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		s.apply(t, "", app("old"))
		s.apply(t, "", app("new"))
		s.expect(t, "with a new password", "ALTER USER ?@? IDENTIFIED BY ? RETAIN CURRENT PASSWORD")

		time.Sleep(59 * time.Minute)
		if result := s.apply(t, "", app("new")); result.NextExpiry != time.Minute {
			t.Errorf("the old password ends in %s", result.NextExpiry)
		}
		s.expect(t, "within the grace period")
		time.Sleep(time.Minute)
		s.apply(t, "", app("new"))
		s.expect(t, "after it", "ALTER USER ?@? DISCARD OLD PASSWORD")
	})
}

func TestOnlyBerthsOwnUndeclaredAccountsAreLocked(t *testing.T) {
	s := newServer()
	s.attributes[login{"handmade", "%"}] = "null"
	s.apply(t, "", app("secret"))
	s.apply(t, "", member.Accounts{Unchanged: []string{"app"}})
	s.expect(t, "while its declaration has a mistake")
	s.apply(t, "standby", member.Accounts{})
	s.expect(t, "on a former standby of this cluster")
	s.apply(t, "", member.Accounts{})
	s.expect(t, "once it is not declared", "ALTER USER ?@? ACCOUNT LOCK")
	s.apply(t, "", app("secret"))
	s.expect(t, "once it is declared again", "ALTER USER ?@? ACCOUNT UNLOCK")
}

func TestAnAccountThatBerthDidNotMakeIsAdoptedOnlyByAFormerStandby(t *testing.T) {
	s := newServer()
	s.attributes[login{"app", "%"}] = "null"
	if result := s.apply(t, "", app("secret")); !strings.Contains(result.Errors["app"], "berth did not make it") {
		t.Errorf("the errors are %q", result.Errors)
	}
	s.expect(t, "on any other cluster")
	s.apply(t, "standby", app("secret"))
	s.expect(t, "on a former standby", "ALTER USER ?@? IDENTIFIED BY ? RETAIN CURRENT PASSWORD PASSWORD EXPIRE NEVER ACCOUNT UNLOCK")
}
