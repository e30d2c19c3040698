package cli

import (
	"errors"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-k8s/berth/pkg/cluster"
)

const (
	defaultBerthNamespace = "berth-system"

	namespacesLabelled = "labelled"
	namespacesAll      = "all"
)

// addModeFlags adds the flags that serve and the cluster commands share.
func addModeFlags(flags *pflag.FlagSet, mode *cluster.Mode) {
	flags.Var(namespacesFlag{&mode.AllNamespaces}, "namespaces",
		`which namespaces take part: "labelled" berth.dev/enabled=true, or "all" but those labelled false`)
	flags.StringSliceVar(&mode.Excluded, "exclude-namespaces", nil, "namespaces that never take part, besides kube-system and Berth's own")
	flags.BoolVar(&mode.Cozystack, "cozystack", false, "take settings from Cozystack's HelmReleases")
	flags.BoolVar(&mode.Balance, "balance", false, "split Deployments into shares, and keep spread ones even as they shrink")
}

// namespacesFlag is the value of --namespaces.
type namespacesFlag struct{ all *bool }

func (f namespacesFlag) Type() string { return "mode" }

func (f namespacesFlag) String() string {
	if *f.all {
		return namespacesAll
	}
	return namespacesLabelled
}

func (f namespacesFlag) Set(mode string) error {
	if mode != namespacesLabelled && mode != namespacesAll {
		return errors.New("use labelled or all")
	}
	*f.all = mode == namespacesAll
	return nil
}

func checkNamespaceFlag(flag string, names ...string) error {
	for _, name := range names {
		if len(validation.IsDNS1123Label(name)) > 0 {
			return usageErrorf("--%s: %q is not a namespace name: use lower-case letters, digits and hyphens", flag, name)
		}
	}
	return nil
}
