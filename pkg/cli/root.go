// Package cli is Berth's command line.
package cli

import (
	"context"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/pkg/text/version"
)

// Run runs a command line, whose first element is the program's name, and
// returns the exit code: 0 when all is fine, 1 for findings or invalid input,
// and 2 for wrong usage.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	// Given nil, cobra would read the process's own arguments.
	root.SetArgs([]string{})
	if len(args) > 0 {
		root.SetArgs(invokedAs(root, args[0], args[1:]))
	}
	root.InitDefaultCompletionCmd()
	markFailures(root)
	cmd, err := root.ExecuteContextC(ctx)
	return exitCode(cmd, err)
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "berth",
		Short: "Decide where Kubernetes pods may run",
		Long: `Berth recognises a pod's application and role, and gives it the node selector,
tolerations, affinity and topology spread that your rules say.

Exit codes: 0 when all is fine, 1 for findings or invalid input, 2 for wrong usage.`,
		Example: `  # Check a ruleset, then see what it does to some manifests
  berth validate rules.yaml
  berth mutate --rules rules.yaml -f app.yaml`,
		Version:       version.Get(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(
		newServeCommand(),
		newStatusCommand(),
		newListCommand(),
		newExplainCommand(),
		newPlanCommand(),
		newAuditCommand(),
		newSnapshotCommand(),
		newDrillCommand(),
		newRebalanceCommand(),
		newReleaseCommand(),
		newValidateCommand(),
		newMutateCommand(),
		newPolicyCommand(),
		newVersionCommand(),
	)
	return root
}

// invokedAs adapts the command to the names under which kubectl runs a plugin
// and asks it for completions. It returns the arguments to run.
func invokedAs(root *cobra.Command, program string, args []string) []string {
	switch strings.TrimSuffix(filepath.Base(program), ".exe") {
	case "kubectl-berth":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl berth"}
		for _, cmd := range append(root.Commands(), root) {
			cmd.Example = strings.NewReplacer("  berth ", "  kubectl berth ", "| berth ", "| kubectl berth ").Replace(cmd.Example)
		}
	case "kubectl_complete-berth":
		return append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	return args
}
