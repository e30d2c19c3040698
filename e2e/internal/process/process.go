// Package process runs the servers of a test as child processes that end with their parent.
package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// A Process is a running or finished child.
type Process struct {
	cmd     *exec.Cmd
	logPath string
	done    chan struct{}
	exit    error // set before done is closed
}

// Start runs cmd, and appends its output to the file logPath.
func Start(cmd *exec.Cmd, logPath string) (*Process, error) {
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = tiedToParent()

	p := &Process{cmd: cmd, logPath: logPath, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux signals the child when the thread that started it ends, so this thread must outlast the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			p.exit = cmd.Wait()
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// PID returns the process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal and does not wait.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Done is closed once the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Log returns all output so far.
func (p *Process) Log() string {
	log, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	return string(log)
}

// Kill ends the process as kill -9 does, and waits for it.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It fails only if the process has ended.
	<-p.done
}

// Stop sends SIGTERM and waits. It is an error unless the process exits, or has exited, with status 0.
func (p *Process) Stop() error {
	_ = p.Signal(syscall.SIGTERM) // It fails only if the process has ended.
	select {
	case <-p.done:
	case <-time.After(time.Minute):
		p.Kill()
		return p.failure(errors.New("still running a minute after SIGTERM"))
	}
	if p.exit != nil {
		return p.failure(p.exit)
	}
	return nil
}

// WaitReady polls ready until it returns nil, and gives up as soon as the process ends.
func (p *Process) WaitReady(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-p.done:
			cancel()
		case <-ctx.Done():
		}
	}()
	err := Eventually(ctx, ready)
	if err == nil {
		return nil
	}
	select {
	case <-p.done:
		return p.failure(fmt.Errorf("ended before it was ready: %s", p.cmd.ProcessState))
	default:
		return p.failure(fmt.Errorf("not ready: %w", err))
	}
}

func (p *Process) failure(cause error) error {
	const shown = 100
	lines := strings.Split(strings.TrimSpace(p.Log()), "\n")
	tail := strings.Join(lines[max(0, len(lines)-shown):], "\n")
	return fmt.Errorf("%s: %w; its log ends:\n%s", filepath.Base(p.cmd.Path), cause, tail)
}

// PeakMiB returns the most resident memory that the process has had. It needs Linux.
func (p *Process) PeakMiB() (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	if err != nil {
		return 0, err
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kiB float64
	_, err = fmt.Sscan(peak, &kiB)
	return kiB / 1024, err
}
