package process

import "syscall"

// tiedToParent has the kernel kill the child when the parent ends, however it ends.
// In a process group of its own the child misses Ctrl-C, so the parent can stop its children in order.
func tiedToParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
