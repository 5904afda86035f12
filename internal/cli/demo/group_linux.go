package demo

import "syscall"

// ownGroup keeps Ctrl-C from a child, so that its end is never taken for a failure. It ends with the demo, however that does.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
