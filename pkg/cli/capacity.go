package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/pkg/simulate"
)

// capacityFlag is the value of --capacity.
type capacityFlag struct{ simulate.Capacity }

func addCapacityFlag(cmd *cobra.Command) *capacityFlag {
	flag := &capacityFlag{simulate.Fixed}
	cmd.Flags().Var(flag, "capacity", `"fixed", or "elastic" if an autoscaler adds a node for a pod that lacks room`)
	// This fails only for a flag that is missing or already has completions.
	_ = cmd.RegisterFlagCompletionFunc("capacity", cobra.FixedCompletions([]string{string(simulate.Fixed), string(simulate.Elastic)}, cobra.ShellCompDirectiveNoFileComp))
	return flag
}

func (f *capacityFlag) Type() string { return "mode" }

func (f *capacityFlag) String() string { return string(f.Capacity) }

func (f *capacityFlag) Set(mode string) error {
	if f.Capacity = simulate.Capacity(mode); f.Capacity != simulate.Fixed && f.Capacity != simulate.Elastic {
		return errors.New("use fixed or elastic")
	}
	return nil
}
