package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/pkg/cluster"
	"github.com/berth-k8s/berth/pkg/cluster/snapshotfile"
)

func newSnapshotCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "snapshot",
		Short: "Print what the reports need of a cluster, for their --snapshot flag",
		Long: `Print a cluster's rules, nodes, namespaces, workloads, pods, claims and volumes as a
Kubernetes List. It has no environments, commands, other tools' annotations or
Cozystack values. It covers all namespaces, unless -n names one.`,
		Example: `  # Where there are credentials
  berth snapshot > cluster.json

  # Where there are none
  berth plan --snapshot cluster.json --rules rules.yaml`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var flags clusterFlags
	flags.addTo(cmd)
	cmd.Flags().Lookup("namespace").Usage = "the one namespace that reports can be about (default: all)"
	addOutputFlag(cmd, formatJSON)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		flags.all = flags.all || flags.overrides.Context.Namespace == ""
		c, err := flags.connect(cmd)
		if err != nil {
			return err
		}
		defer c.progress.clear()
		return c.client.Export(c.ctx, c.mode, c.scan(), cmd.OutOrStdout(), func(err error) { c.warn("left out of the snapshot: %v", err) })
	}
	return cmd
}

// addSnapshotFlag is for a command that only reads.
func (f *clusterFlags) addSnapshotFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.snapshot, "snapshot", "", "`file` from \"berth snapshot\" to read in place of a cluster")
	_ = cmd.RegisterFlagCompletionFunc("snapshot", cobra.FixedCompletions([]string{"json", "gz", "yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt))
}

// fromFile goes by the flag, so that an unset variable in a script never stands for a live cluster.
func fromFile(cmd *cobra.Command) bool { return cmd.Flags().Changed("snapshot") }

// staleAfter lets a nightly snapshot last over a weekend.
const staleAfter = 3 * 24 * time.Hour

// openSnapshot is openCluster for a file. With neither -n nor -A, a report covers all that the file does.
func (c *connection) openSnapshot(f *clusterFlags) error {
	file, err := readSnapshot(c.cmd, f.snapshot)
	if err != nil {
		return err
	}
	if c.namespace = f.overrides.Context.Namespace; f.all {
		c.namespace = ""
	} else if c.namespace == "" {
		c.namespace = file.Scope
	}
	if file.Scope != "" && c.namespace != file.Scope {
		return fmt.Errorf("nothing was checked: the snapshot is of namespace %s alone; take one without -n", file.Scope)
	}
	if c.cmd.Flags().Changed("berth-namespace") && f.mode.Namespace != file.Berth.Namespace {
		return fmt.Errorf("the snapshot has the rules of %s; take one with --berth-namespace=%s", file.Berth.Namespace, f.mode.Namespace)
	}
	if f.mode.Cozystack && !file.Berth.Cozystack {
		return errors.New("the snapshot has no HelmReleases; take one with --cozystack")
	}
	if age := time.Since(file.CreationTimestamp.Time); age > staleAfter {
		c.warn("the snapshot is %s old, and the cluster may have changed", counted(int(age.Hours()/24), "day"))
	}
	c.client, c.mode, err = cluster.NewFileClient(file)
	return err
}

func readSnapshot(cmd *cobra.Command, name string) (*snapshotfile.File, error) {
	switch name {
	case "":
		return nil, usageErrorf("--snapshot needs the name of a file")
	case stdinName:
		for _, flag := range []string{"rules", "filename"} {
			if names, _ := cmd.Flags().GetStringArray(flag); slices.Contains(names, stdinName) {
				return nil, usageErrorf("standard input cannot hold both the snapshot and --%s; name one with a file", flag)
			}
		}
		return snapshotfile.Read("stdin", cmd.InOrStdin())
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, inputError(safe(name), err)
	}
	defer file.Close()
	return snapshotfile.Read(safe(name), file)
}
