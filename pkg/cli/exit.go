package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
)

const (
	exitOK      = 0
	exitFailure = 1
	exitUsage   = 2
)

// errFindings ends a command that has already printed what it found.
var errFindings = errors.New("findings")

// usageError is a mistake in the command line that only the command can see.
type usageError struct{ error }

func usageErrorf(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

// failure is an error from a command that ran. Every other error is cobra's,
// about the command line.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

func markFailures(cmd *cobra.Command) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			err := run(cmd, args)
			if _, usage := errors.AsType[usageError](err); err == nil || usage {
				return err
			}
			return failure{err}
		}
	} else if cmd.HasParent() && cmd.HasSubCommands() {
		// Without this, cobra answers "completion nosuchshell" with help and success.
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	for _, child := range cmd.Commands() {
		markFailures(child)
	}
}

// exitCode prints err. A failure has no prefix, so that editors can follow its
// "file:line:column".
func exitCode(cmd *cobra.Command, err error) int {
	if err == nil {
		return exitOK
	}
	if errors.Is(err, errFindings) {
		return exitFailure
	}
	cmd.PrintErrln(safeLines(err.Error()))
	if _, failed := errors.AsType[failure](err); failed {
		return exitFailure
	}
	cmd.PrintErrf("Run '%s --help' for usage.\n", cmd.CommandPath())
	return exitUsage
}
