package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/pkg/engine/catalog"
	"github.com/berth-k8s/berth/pkg/ruleset"
	"github.com/berth-k8s/berth/pkg/ruleset/lint"
)

type validateReport struct {
	Valid        bool            `json:"valid"`
	Rules        int             `json:"rules"`
	Profiles     int             `json:"profiles"`
	Applications int             `json:"applications"`
	Errors       []ruleset.Error `json:"errors"`
	Warnings     []ruleset.Error `json:"warnings"`
}

func newValidateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate FILE...",
		Short: "Check rulesets, and warn of likely mistakes",
		Long: `Check rulesets, bare or inside ConfigMap manifests, as the webhook would.
The files are checked together, as if all were in one cluster. "-" is standard input.`,
		Example: `  # Check a file
  berth validate rules.yaml

  # In CI, fail on warnings too
  berth validate --strict rules/*.yaml

  # Check the rules in a cluster
  kubectl get configmaps -n berth-system -l berth.dev/ruleset=true -o yaml | berth validate -`,
		Args: func(_ *cobra.Command, files []string) error {
			if len(files) == 0 {
				return errors.New(`name a file to check, or "-" for standard input`)
			}
			return nil
		},
		ValidArgsFunction: completeManifestFiles,
	}
	output := addOutputFlag(cmd, formatText, formatJSON)
	strict := cmd.Flags().Bool("strict", false, "exit with 1 on warnings too")
	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		report := validateFiles(cmd, files)
		var err error
		if output.isJSON() {
			err = writeJSON(cmd.OutOrStdout(), report)
		} else {
			err = report.print(cmd)
		}
		if err == nil && (!report.Valid || *strict && len(report.Warnings) > 0) {
			return errFindings
		}
		return err
	}
	return cmd
}

func validateFiles(cmd *cobra.Command, files []string) validateReport {
	report := validateReport{Errors: []ruleset.Error{}, Warnings: []ruleset.Error{}}
	var all []ruleset.Manifest
	for _, file := range files {
		manifests, err := readRuleFile(cmd, file)
		report.addError(err)
		all = append(all, manifests...)
	}
	set := ruleset.Link(ruleset.ConfigMapsOf(all))
	report.addError(set.Err())
	if report.Valid = len(report.Errors) == 0; report.Valid {
		report.Warnings = lint.Check(set.Rulesets(), catalog.Roles())
	}
	for _, m := range set {
		for _, rs := range m.Current.Rulesets {
			report.Rules += len(rs.Rules)
			report.Profiles += len(rs.Profiles)
			report.Applications += len(rs.Applications)
		}
	}
	return report
}

func (r *validateReport) addError(err error) {
	if list, ok := errors.AsType[ruleset.ErrorList](err); ok {
		r.Errors = append(r.Errors, list...)
	} else if err != nil {
		r.Errors = append(r.Errors, ruleset.Error{Detail: err.Error()})
	}
}

func (r *validateReport) print(cmd *cobra.Command) error {
	for _, err := range r.Errors {
		cmd.PrintErrln(safe(err.Error()))
	}
	for _, warning := range r.Warnings {
		warn(cmd, warning.Error())
	}
	if !r.Valid {
		return nil
	}
	summary := counted(r.Rules, "rule") + ", " + counted(r.Profiles, "profile")
	if r.Applications > 0 {
		summary += ", " + counted(r.Applications, "application")
	}
	if len(r.Warnings) > 0 {
		summary += "; " + counted(len(r.Warnings), "warning")
	}
	out := cmd.OutOrStdout()
	_, err := fmt.Fprintf(out, "%s: %s\n", paletteFor(out).green("valid"), summary)
	return err
}
