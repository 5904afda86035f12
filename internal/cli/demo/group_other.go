//go:build !linux

package demo

import "syscall"

// ownGroup keeps Ctrl-C from a child, so that its end is never taken for a failure.
func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
