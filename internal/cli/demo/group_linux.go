package demo

import "syscall"

// ownGroup keeps Ctrl-C from a child, so that its end is never taken for a failure.
// The kernel kills the child if the demo's process dies.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
