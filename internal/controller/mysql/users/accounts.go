package users

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"berth.dev/berth/internal/controller/mysql/secrets"
	"berth.dev/berth/internal/controller/mysql/specs"
	"berth.dev/berth/internal/instance/mysql/member"
)

// accountSet has the accounts that a cluster is to have, and how far they have got.
type accountSet struct {
	wanted member.Accounts
	// problems has what is wrong, by user.
	problems map[string]string
	// applied says that the primary has all accounts that have no problem.
	applied bool
}

func newAccountSet() *accountSet { return &accountSet{problems: map[string]string{}} }

// add takes the account's password from a Secret.
func (a *accountSet) add(account member.Account, secret *corev1.Secret, key string) {
	if err := specs.CheckPassword(secret.Data[key]); err != nil {
		a.reject(account.Name, "%s in Secret %s %v", key, secret.Name, err)
		return
	}
	account.Password = string(secret.Data[key])
	a.wanted.Accounts = append(a.wanted.Accounts, account)
}

// reject reports a declaration that cannot be used. The account stays on the servers as it is.
func (a *accountSet) reject(user, format string, args ...any) {
	a.problems[user] = fmt.Sprintf(format, args...)
	a.wanted.Unchanged = append(a.wanted.Unchanged, user)
}

// isApplied reports whether the servers are known to accept the user's wanted password.
func (a *accountSet) isApplied(user string) bool { return a.applied && a.problems[user] == "" }

// describeProblems is empty if there are none.
func (a *accountSet) describeProblems() string {
	var sentences []string
	for _, user := range slices.Sorted(maps.Keys(a.problems)) {
		sentences = append(sentences, fmt.Sprintf("user %q: %s", user, a.problems[user]))
	}
	return strings.Join(sentences, "; ")
}

// appliedPasswords returns the system users' passwords as the servers have them, given those that were stored before.
func (a *accountSet) appliedPasswords(stored secrets.Data) secrets.Data {
	data := secrets.Data{}
	maps.Copy(data, stored)
	for _, account := range a.wanted.Accounts {
		if specs.IsSystemUser(account.Name) && (data[account.Name] == nil || a.isApplied(account.Name)) {
			data[account.Name] = []byte(account.Password)
		}
	}
	return data
}

// bindingPassword returns the password for an account's binding, which changes only once the servers accept the new one.
// stored is the present binding, or nil. ok is false if the account is to have no binding.
func (a *accountSet) bindingPassword(account member.Account, stored *corev1.Secret) (password string, ok bool) {
	switch {
	case specs.IsSystemUser(account.Name) && account.Name != specs.Root:
		return "", false
	case stored == nil && a.problems[account.Name] != "":
		return "", false
	case stored != nil && !a.isApplied(account.Name):
		return string(stored.Data[specs.PasswordKey]), true
	}
	return account.Password, true
}
