package gslb

import (
	"berth.dev/berth/internal/controller/gslb/site"
	"berth.dev/berth/internal/controller/gslb/withdrawal"
)

// The names by which the manager and the commands know the packages site and withdrawal.
type (
	// Flags is site.Flags.
	Flags = site.Flags
	// Options is site.DNS.
	Options = site.DNS
	// Site is site.Site.
	Site = site.Site
	// Withdrawal is withdrawal.Progress.
	Withdrawal = withdrawal.Progress
)

// The constants of package withdrawal.
const (
	WithdrawalByPerson    = withdrawal.ByPerson
	WithdrawalByUninstall = withdrawal.ByUninstall
)

// The functions of the packages site and withdrawal.
var (
	AddFlags        = site.AddFlags
	NewSite         = site.New
	AskToWithdraw   = withdrawal.Request
	LiftWithdrawals = withdrawal.Cancel
	Withdrawals     = withdrawal.List
)
