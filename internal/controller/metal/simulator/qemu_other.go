//go:build !linux

package simulator

import "syscall"

func diesWithParent() *syscall.SysProcAttr { return nil }
