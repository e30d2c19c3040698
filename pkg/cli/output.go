package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

const (
	formatText = "text"
	formatJSON = "json"
	formatYAML = "yaml"
)

// outputFlag is the value of -o.
type outputFlag struct {
	format  string
	choices []string
}

// addOutputFlag adds -o to a command. The first choice is the default.
func addOutputFlag(cmd *cobra.Command, choices ...string) *outputFlag {
	flag := &outputFlag{format: choices[0], choices: choices}
	cmd.Flags().VarP(flag, "output", "o", "output format: "+strings.Join(choices, " or "))
	// This fails only for a flag that is missing or already has completions.
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
	return flag
}

func (f *outputFlag) isJSON() bool { return f.format == formatJSON }

func (f *outputFlag) String() string { return f.format }

func (f *outputFlag) Type() string { return "format" }

func (f *outputFlag) Set(format string) error {
	if !slices.Contains(f.choices, format) {
		return fmt.Errorf("use %s", strings.Join(f.choices, " or "))
	}
	f.format = format
	return nil
}

// writeJSON writes a report for -o json.
func writeJSON(w io.Writer, report any) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(report); err != nil {
		return err
	}
	_, err := w.Write(rawjson.EscapeUnprintable(text.Bytes()))
	return err
}

// counted returns "1 rule" or "2 rules".
func counted(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", count, noun)
}

// warn prints a warning on standard error.
func warn(cmd *cobra.Command, message string) {
	cmd.PrintErrln(paletteFor(cmd.ErrOrStderr()).yellow("warning:"), safe(message))
}
