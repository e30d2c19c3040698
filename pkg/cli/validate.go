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
	Pools        int             `json:"pools,omitempty"`
	Rules        int             `json:"rules"`
	Profiles     int             `json:"profiles"`
	Applications int             `json:"applications"`
	Errors       []ruleset.Error `json:"errors"`
	Warnings     []ruleset.Error `json:"warnings"`
	// Notes are about what only the cluster could tell.
	Notes []ruleset.Error `json:"notes,omitempty"`
}

func newValidateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate FILE...",
		Short: "Check rulesets, and warn of likely mistakes",
		Long: `Check rulesets, bare or inside ConfigMap manifests, as the webhook would.
The files and folders are checked together, as if all were in one cluster. "-" is standard input.`,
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
	all, err := readRuleFiles(cmd, files)
	report.addError(err)
	set := ruleset.Link(ruleset.ConfigMapsOf(all))
	report.addError(set.Err())
	rulesets := set.Rulesets()
	if report.Valid = len(report.Errors) == 0; report.Valid {
		linter := lint.New(catalog.Roles(), rulesets, nil)
		for _, m := range set {
			report.Warnings = append(report.Warnings, linter.Check(m.Current.Rulesets)...)
			report.Notes = append(report.Notes, lint.NeedBalance(m.Current.Rulesets)...)
		}
	}
	for _, rs := range rulesets {
		report.Pools += len(rs.Pools)
		report.Rules += len(rs.Rules)
		report.Profiles += len(rs.Profiles)
		report.Applications += len(rs.Applications)
	}
	return report
}

func (r *validateReport) addError(err error) {
	switch err := err.(type) { //nolint:errorlint // It takes a joined error apart.
	case nil:
	case ruleset.ErrorList:
		r.Errors = append(r.Errors, err...)
	case interface{ Unwrap() []error }:
		for _, each := range err.Unwrap() {
			r.addError(each)
		}
	default:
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
	for _, note := range r.Notes {
		cmd.PrintErrln("note: " + safe(note.Error()))
	}
	if !r.Valid {
		return nil
	}
	summary := counted(r.Rules, "rule") + ", " + counted(r.Profiles, "profile")
	if r.Pools > 0 {
		summary += ", " + counted(r.Pools, "pool")
	}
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
