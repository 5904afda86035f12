package member

import (
	"regexp"
	"time"
)

// Accounts is every account that berth keeps in a cluster.
type Accounts struct {
	Accounts []Account `json:"accounts"`
	// Unchanged names accounts that are to stay as they are, since their declaration has a mistake.
	Unchanged []string `json:"keep,omitempty"`
	// Grace is how long a replaced password goes on working.
	Grace time.Duration `json:"grace"`
}

// Account is one user, from each of its hosts.
type Account struct {
	Name        string   `json:"name"`
	Hosts       []string `json:"hosts"`
	Password    string   `json:"password"`
	Grants      []Grant  `json:"grants,omitempty"`
	GrantOption bool     `json:"grantOption,omitempty"`
	// Databases are made if they are missing.
	Databases []string `json:"databases,omitempty"`
}

// Grant is one privilege, on one database or with none on all.
type Grant struct {
	Privilege string `json:"privilege"`
	Database  string `json:"database,omitempty"`
}

// IsPrivilege reports whether a text has the form of a privilege's name, and so cannot change what a statement does.
var IsPrivilege = regexp.MustCompile(`^[A-Za-z_]+( [A-Za-z_]+){0,2}$`).MatchString

// AccountsResult says what became of the accounts.
type AccountsResult struct {
	// Errors has what is wrong, by the name of each account that is not as declared.
	Errors map[string]string `json:"faults,omitempty"`
	// NextExpiry is when the next replaced password is due to end, if any is.
	NextExpiry time.Duration `json:"again,omitempty"`
}
