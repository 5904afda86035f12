package specs

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	perconav1 "berth.dev/berth/api/percona/v1"
	"berth.dev/berth/internal/instance/mysql/member"
	"berth.dev/berth/internal/runtime/digest"
)

// Root is the user of the cluster's own binding.
const Root = "root"

// PasswordKey is that of a generated password, and of the one in a binding.
const PasswordKey = "password"

// SystemUsers are those of Percona's operator, for the tools that expect them. berth itself logs in as none of them.
var SystemUsers = []member.Account{
	systemUser(Root, "%", true, "ALL"),
	systemUser("operator", "%", true, "ALL"),
	systemUser(MonitorUser, "%", false,
		"SYSTEM_USER", "SELECT", "PROCESS", "REPLICATION CLIENT", "RELOAD", "BACKUP_ADMIN", "SERVICE_CONNECTION_ADMIN"),
	systemUser("replication", "%", false,
		"SYSTEM_USER", "REPLICATION SLAVE", "REPLICATION CLIENT", "BACKUP_ADMIN", "GROUP_REPLICATION_STREAM"),
	systemUser("orchestrator", "%", false, "SYSTEM_USER", "PROCESS", "REPLICATION SLAVE", "REPLICATION CLIENT", "RELOAD"),
	systemUser("clusterset", "%", false, "SYSTEM_USER", "PROCESS", "REPLICATION SLAVE", "REPLICATION CLIENT", "BACKUP_ADMIN"),
	systemUser("configurator", "%", false, "SYSTEM_USER", "SYSTEM_VARIABLES_ADMIN"),
	systemUser("xtrabackup", "localhost", false, "SYSTEM_USER", "BACKUP_ADMIN", "PROCESS", "RELOAD", "LOCK TABLES", "REPLICATION CLIENT"),
	systemUser("heartbeat", "localhost", false, "SYSTEM_USER", "REPLICATION CLIENT"),
}

func systemUser(name, host string, grantOption bool, privileges ...string) member.Account {
	account := member.Account{Name: name, Hosts: []string{host}, GrantOption: grantOption}
	for _, privilege := range privileges {
		account.Grants = append(account.Grants, member.Grant{Privilege: privilege})
	}
	return account
}

// IsSystemUser reports whether a name is one of SystemUsers.
func IsSystemUser(name string) bool {
	return slices.ContainsFunc(SystemUsers, func(account member.Account) bool { return account.Name == name })
}

// NewPassword needs no quoting in a URL or a shell.
func NewPassword() []byte { return []byte(member.PolicyPrefix + rand.Text()) }

// CheckPassword says why MySQL could not take one.
func CheckPassword(password []byte) error {
	switch {
	case len(password) == 0:
		return errors.New("is empty")
	case len(password) > 256:
		return errors.New("has over 256 bytes")
	case !utf8.Valid(password) || bytes.ContainsRune(password, 0):
		return errors.New("is not text")
	}
	return nil
}

// AccountOf returns a declared user's account, without its password.
func AccountOf(user perconav1.User) (member.Account, error) {
	account := member.Account{Name: user.Name, Hosts: user.Hosts, GrantOption: user.WithGrantOption}
	switch {
	case user.Name == "" || utf8.RuneCountInString(user.Name) > 32:
		return account, errors.New("a name has 1 to 32 characters")
	case IsSystemUser(user.Name) || user.Name == "berth" || user.Name == "berth_replication" || strings.HasPrefix(user.Name, "mysql."):
		return account, errors.New("the name is that of a system user: choose another")
	case slices.Contains(user.DBs, ""):
		return account, errors.New("dbs has an empty name: leave dbs out for all databases")
	case len(user.Hosts) == 0:
		account.Hosts = []string{"%"}
	}
	scopes := []string{""}
	if len(user.DBs) > 0 && !slices.Contains(user.DBs, "*") {
		scopes = user.DBs
		account.Databases = user.DBs
	}
	for privilege := range strings.SplitSeq(strings.Join(user.Grants, ","), ",") {
		privilege = strings.ToUpper(strings.Join(strings.Fields(privilege), " "))
		switch {
		case privilege == "":
			continue
		case privilege == "GRANT OPTION":
			return account, errors.New("grants has GRANT OPTION: set withGrantOption instead")
		case !member.IsPrivilege(privilege):
			return account, fmt.Errorf("grants has %q: give names of privileges, such as SELECT, and put databases in dbs", privilege)
		}
		for _, scope := range scopes {
			account.Grants = append(account.Grants, member.Grant{Privilege: privilege, Database: scope})
		}
	}
	return account, nil
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// slug fits a user's name into a Secret's, and keeps different ones apart.
func slug(user string) string {
	plain := strings.Trim(notInName.ReplaceAllString(strings.ToLower(user), "-"), "-")
	if plain == user {
		return plain
	}
	return strings.TrimLeft(plain+"-"+digest.Short(user, 3), "-")
}

// PasswordOf says where a declared user's password is, and whether berth makes it.
func (c Cluster) PasswordOf(user perconav1.User) (secret, key string, generated bool) {
	if ref := user.PasswordSecretRef; ref != nil {
		return ref.Name, ref.Key, false
	}
	return c.Name + "-user-" + slug(user.Name), PasswordKey, true
}

// BindingName is the name of the Secret with all that a user needs to connect.
func (c Cluster) BindingName(user string) string { return c.Name + "-psuser-" + slug(user) }

// BindingData has the entries of the Service Binding specification, and those of Percona's operator.
func (c Cluster) BindingData(account member.Account, authority []byte) map[string][]byte {
	service, write, read := c.entryService()
	host := service + "." + c.Namespace + ".svc"
	entries := map[string]string{
		"type":      "mysql",
		"provider":  "berth",
		"username":  account.Name,
		"user":      account.Name,
		PasswordKey: account.Password,
	}
	path := ""
	if len(account.Databases) > 0 {
		entries["database"] = account.Databases[0]
		path = "/" + url.PathEscape(account.Databases[0])
	}
	// URL parsers differ on which characters may stand in a password.
	escape := func(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
	addAddress := func(prefix string, number int32) {
		port := strconv.Itoa(int(number))
		entries[prefix+"host"] = host
		entries[prefix+"port"] = port
		entries[prefix+"uri"] = "mysql://" + escape(account.Name) + ":" + escape(account.Password) + "@" + net.JoinHostPort(host, port) + path
	}
	addAddress("", write)
	if c.Proxy() != "" {
		addAddress("proxy-", write)
		addAddress("proxy-readonly-", read)
	}
	data := map[string][]byte{}
	for key, value := range entries {
		data[key] = []byte(value)
	}
	if len(authority) > 0 {
		data[CAKey] = authority
	}
	return data
}
