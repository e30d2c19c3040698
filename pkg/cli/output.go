package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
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

// writeJSON writes a report for -o json, as encoding/json would but piece by piece: a large cluster's is tens of megabytes.
func writeJSON(w io.Writer, report any) error {
	encoder := jsontext.NewEncoder(printableWriter{w}, jsonv1.DefaultOptionsV1(), jsontext.EscapeForHTML(false), jsontext.WithIndent("  "))
	return json.MarshalEncode(encoder, report)
}

// printableWriter takes whole JSON tokens, and escapes what a terminal could act on.
type printableWriter struct{ io.Writer }

func (w printableWriter) Write(tokens []byte) (int, error) {
	if _, err := w.Writer.Write(rawjson.EscapeUnprintable(tokens)); err != nil {
		return 0, err
	}
	return len(tokens), nil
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
