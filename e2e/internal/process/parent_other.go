//go:build !linux

package process

import "syscall"

// tiedToParent leaves the child in the parent's process group, so that Ctrl-C reaches both.
// Only Linux can also end it when the parent is killed.
func tiedToParent() *syscall.SysProcAttr { return nil }
