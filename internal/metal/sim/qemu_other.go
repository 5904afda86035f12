//go:build !linux

package sim

import "syscall"

func diesWithParent() *syscall.SysProcAttr { return nil }
