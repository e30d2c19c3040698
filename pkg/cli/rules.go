package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/pkg/ruleset"
)

// addRulesFlag adds --rules, whose usage must name a `file`, to a command that has Args.
func addRulesFlag(cmd *cobra.Command, names *[]string, usage string) {
	cmd.Flags().StringArrayVar(names, "rules", nil, usage+"; may be a folder, and may be repeated")
	_ = cmd.RegisterFlagCompletionFunc("rules", completeManifestFiles)
	// The shell turns "--rules *.yaml" into one value and some arguments.
	checkArgs := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		err := checkArgs(cmd, args)
		if err != nil && len(*names) > 0 && slices.ContainsFunc(args, isYAMLOrJSON) {
			return fmt.Errorf("%w\nFor several files of rules, give --rules before each, or name their folder", err)
		}
		return err
	}
}

func isYAMLOrJSON(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

// readRules returns the rules that files and folders would put in force, weakest first.
func readRules(cmd *cobra.Command, names []string) ([]ruleset.Ruleset, error) {
	return linkManifests(readRuleFiles(cmd, names))
}

func linkManifests(manifests []ruleset.Manifest, err error) ([]ruleset.Ruleset, error) {
	set := ruleset.Link(ruleset.ConfigMapsOf(manifests))
	return set.Rulesets(), cmp.Or(err, set.Err())
}

// readRuleFiles returns the bare rulesets in the order given, and then the
// ConfigMaps by name. With an error, it still returns what it could read.
func readRuleFiles(cmd *cobra.Command, names []string) ([]ruleset.Manifest, error) {
	r := ruleReader{cmd: cmd, holdsRules: map[string]bool{}}
	for _, name := range names {
		if !isFolder(name) {
			r.file(name, ruleset.ParseFile)
		} else if !r.folder(name) {
			r.errs = append(r.errs, fmt.Errorf("%s: no .yaml, .yml or .json file in this folder holds a ruleset", safe(name)))
		}
	}
	slices.SortStableFunc(r.manifests, func(a, b ruleset.Manifest) int { return ruleset.ByName(a.ConfigMap, b.ConfigMap) })
	return r.manifests, errors.Join(append(r.errs, ruleset.CheckDistinct(r.manifests))...)
}

type ruleReader struct {
	cmd       *cobra.Command
	manifests []ruleset.Manifest
	errs      []error
	// holdsRules has each file and folder that was read, by its real path.
	holdsRules map[string]bool
}

// file reports whether a file holds rules, or an error. One named twice counts once.
func (r *ruleReader) file(name string, parse func(string, []byte) ([]ruleset.Manifest, error)) bool {
	path := realPath(name)
	if r.holdsRules[path] {
		return true
	}
	var manifests []ruleset.Manifest
	source, data, err := readInput(r.cmd, name)
	if err == nil {
		manifests, err = parse(source, data)
	}
	r.manifests, r.errs = append(r.manifests, manifests...), append(r.errs, err)
	r.holdsRules[path] = len(manifests) > 0 || err != nil
	return r.holdsRules[path]
}

// folder reads the YAML and JSON files at any depth, and reports as file does. A
// mounted ConfigMap is made of links, and of a hidden folder that they point into.
func (r *ruleReader) folder(name string) bool {
	path := realPath(name)
	if holds, seen := r.holdsRules[path]; seen {
		return holds
	}
	r.holdsRules[path] = false // A link may lead back here.
	entries, err := os.ReadDir(name)
	if err != nil {
		r.errs = append(r.errs, inputError(safe(name), err))
	}
	found := err != nil
	for _, entry := range entries {
		switch inner := filepath.Join(name, entry.Name()); {
		case strings.HasPrefix(entry.Name(), ".") || entry.Name() == "kustomization"+filepath.Ext(inner):
		case isFolder(inner):
			found = r.folder(inner) || found
		case isYAMLOrJSON(inner):
			found = r.file(inner, ruleset.ParseFileInFolder) || found
		}
	}
	r.holdsRules[path] = found
	return found
}

func isFolder(name string) bool {
	info, err := os.Stat(name)
	return name != stdinName && err == nil && info.IsDir()
}

// realPath leaves a name that leads nowhere for reading to report.
func realPath(name string) string {
	path, _ := filepath.Abs(name)
	target, _ := filepath.EvalSymlinks(path)
	return cmp.Or(target, path)
}
