package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/berth-k8s/berth/pkg/ruleset"
)

// addRulesFlag adds --rules, whose usage must name a `file`.
func addRulesFlag(cmd *cobra.Command, names *[]string, usage string) {
	cmd.Flags().StringArrayVar(names, "rules", nil, usage+"; may be a folder, and may be repeated")
	_ = cmd.RegisterFlagCompletionFunc("rules", completeManifestFiles)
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
		if info, err := os.Stat(name); name != stdinName && err == nil && info.IsDir() {
			r.folder(name)
		} else {
			r.file(name, ruleset.ParseFile)
		}
	}
	slices.SortStableFunc(r.manifests, func(a, b ruleset.Manifest) int { return ruleset.ByName(a.ConfigMap, b.ConfigMap) })
	return r.manifests, errors.Join(append(r.errs, ruleset.CheckDistinct(r.manifests))...)
}

type ruleReader struct {
	cmd       *cobra.Command
	manifests []ruleset.Manifest
	errs      []error
	// holdsRules has each file that was read, by its absolute path.
	holdsRules map[string]bool
}

// file reports whether a file holds rules, or an error. One named twice counts once.
func (r *ruleReader) file(name string, parse func(string, []byte) ([]ruleset.Manifest, error)) bool {
	path, _ := filepath.Abs(name)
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

// folder reads the YAML and JSON files at any depth. Hidden entries include the
// second copy of each file in a mounted ConfigMap.
func (r *ruleReader) folder(name string) {
	found := false
	err := fs.WalkDir(os.DirFS(name), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		extension := strings.ToLower(filepath.Ext(path))
		switch hidden := strings.HasPrefix(entry.Name(), "."); {
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden || entry.IsDir() || entry.Name() == "kustomization"+extension:
		case extension == ".yaml" || extension == ".yml" || extension == ".json":
			found = r.file(filepath.Join(name, path), ruleset.ParseFileInFolder) || found
		}
		return nil
	})
	if err == nil && !found {
		err = errors.New("no .yaml, .yml or .json file in this folder holds a ruleset")
	}
	if err != nil {
		r.errs = append(r.errs, fmt.Errorf("%s: %w", safe(name), err))
	}
}
