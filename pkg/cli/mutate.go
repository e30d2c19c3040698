package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/manifest"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// mutateGCPercent spends CPU to save memory: the whole input stays in memory as a tree.
const mutateGCPercent = 50

type mutateOptions struct {
	rules          []string
	namespaceFiles []string
	files          []string
	namespace      string
	strict         bool
	output         *outputFlag
}

func newMutateCommand() *cobra.Command {
	var options mutateOptions
	cmd := &cobra.Command{
		Use:   "mutate --rules FILE [-f FILE]",
		Short: "Write placements into manifests, with no cluster",
		Long: `Read manifests, write every matching rule and setting into their pods and pod
templates, and print them. All else stays as it was written. Namespace objects in
the input, or in --namespace-file, supply their labels and settings. A rule that
needs a namespace or labels that are not given is an error. On any error nothing
is printed.

It also works as a Helm post-renderer and as a kustomize function.`,
		Example: `  # See what the rules change
  berth mutate --rules rules.yaml -f app.yaml | diff app.yaml -

  # Place a chart that has no scheduling values
  helm template app ./chart | berth mutate --rules rules.yaml -n shop`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf("unexpected argument %q; name manifests with -f", args[0])
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return options.run(cmd) },
	}
	flags := cmd.Flags()
	addRulesFlag(cmd, &options.rules, "`file` of rulesets, bare or in ConfigMaps")
	flags.StringArrayVarP(&options.files, "filename", "f", nil, "`file` of manifests; may be repeated (default: standard input)")
	flags.StringVarP(&options.namespace, "namespace", "n", "", "`namespace` of the objects that name none (default \"default\")")
	flags.StringArrayVar(&options.namespaceFiles, "namespace-file", nil, "`file` of Namespace objects, read for their labels and settings and not printed; may be repeated")
	flags.BoolVar(&options.strict, "strict", false, "treat warnings as errors")
	options.output = addOutputFlag(cmd, formatYAML, formatJSON)
	for _, name := range []string{"filename", "namespace-file"} {
		_ = cmd.RegisterFlagCompletionFunc(name, completeManifestFiles)
	}
	return cmd
}

func (o *mutateOptions) run(cmd *cobra.Command) error {
	if os.Getenv("GOGC") == "" {
		defer debug.SetGCPercent(debug.SetGCPercent(mutateGCPercent))
	}
	stream, rulesets, err := o.read(cmd)
	if err != nil {
		return err
	}
	policy, err := engine.Compile(rulesets)
	if err != nil {
		return err
	}
	known := &manifest.Stream{}
	for _, file := range o.namespaceFiles {
		namespaces, err := readManifests(cmd, file)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(namespaces.Objects, (*manifest.Object).IsNamespace) {
			return fmt.Errorf(`%s: holds no Namespace; "kubectl get namespaces -o yaml" prints a file that does`, safe(file))
		}
		known.Append(namespaces)
	}
	known.Append(stream)
	p := placer{policy: policy, facts: offlineFacts(known), namespace: o.namespace, asked: map[string]bool{}}
	err = p.placeAll(cmd.Context(), stream)
	for _, warning := range p.warnings {
		warn(cmd, warning)
	}
	if err != nil {
		return err
	}
	if o.strict && len(p.warnings) > 0 {
		return errFindings
	}
	encode := stream.YAML
	if o.output.isJSON() {
		encode = stream.JSON
	}
	text, err := encode()
	if err != nil {
		return err
	}
	_, err = cmd.OutOrStdout().Write(text)
	return err
}

// read reports what is wrong with the rules and the manifests at once.
func (o *mutateOptions) read(cmd *cobra.Command) (*manifest.Stream, []ruleset.Ruleset, error) {
	files, noRules := o.files, usageErrorf("name the rules with --rules FILE")
	if len(files) == 0 {
		files = []string{stdinName}
	}
	switch fromStdin := slices.Contains(files, stdinName); {
	case len(o.rules) == 0 && (!fromStdin || isTerminal(cmd.InOrStdin())):
		return nil, nil, noRules
	case fromStdin && slices.Contains(o.rules, stdinName):
		return nil, nil, usageErrorf("standard input cannot hold both the rules and the manifests; name one with a file")
	case slices.Contains(o.namespaceFiles, stdinName):
		return nil, nil, usageErrorf("--namespace-file takes a file, not standard input")
	case len(o.files) == 0 && isTerminal(cmd.InOrStdin()):
		return nil, nil, usageErrorf("pipe manifests in, or name them with -f FILE")
	}
	stream := &manifest.Stream{}
	var errs []error
	for _, file := range files {
		more, err := readManifests(cmd, file)
		if errs = append(errs, err); err == nil {
			stream.Append(more)
		}
	}
	var rulesets []ruleset.Ruleset
	var err error
	if len(o.rules) > 0 {
		rulesets, err = readRules(cmd, o.rules)
	} else if config := stream.FunctionConfig(); config != nil {
		rulesets, err = linkManifests(ruleset.ParseFile("functionConfig", config))
	} else {
		return nil, nil, noRules
	}
	return stream, rulesets, errors.Join(err, errors.Join(errs...))
}

// offlineFacts takes what there is to know from a stream's Namespace objects.
func offlineFacts(stream *manifest.Stream) engine.Offline {
	facts := engine.Offline{Namespaces: map[string]*engine.Namespace{}}
	for _, object := range stream.Objects {
		if object.IsNamespace() {
			facts.Namespaces[object.Name] = engine.NewNamespace(object.Name, object.Labels(), object.Annotations())
		}
	}
	return facts
}

// placer writes a policy's decisions into manifests.
type placer struct {
	policy *engine.Policy
	facts  engine.Offline
	// namespace is for the objects that name none. It may be empty.
	namespace string
	// asked holds the namespaces that an error has asked for, so that each does so once.
	asked    map[string]bool
	warnings []string
}

func (p *placer) placeAll(ctx context.Context, stream *manifest.Stream) error {
	var errs []error
	for _, object := range stream.Objects {
		if !object.HasPod() {
			continue
		}
		where := object.Position + ": " + safe(object.String())
		notices, err := p.place(ctx, object)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", where, err))
		}
		for _, notice := range notices {
			p.warnings = append(p.warnings, where+": "+notice.Message)
		}
	}
	return errors.Join(errs...)
}

func (p *placer) place(ctx context.Context, object *manifest.Object) ([]engine.Notice, error) {
	read, err := kube.ReadObject(object.JSON())
	if err != nil {
		return nil, err
	}
	read.Namespace = cmp.Or(read.Namespace, p.namespace, metav1.NamespaceDefault)
	decision, err := p.policy.Decide(ctx, &engine.Input{Purpose: engine.Render, Object: read, Facts: p.facts})
	if err != nil {
		return nil, err
	}
	defer decision.Release()
	namespace := cmp.Or(object.Namespace, p.namespace)
	if err := p.missingFact(namespace, decision); err != nil {
		if p.asked[namespace] {
			return nil, nil
		}
		p.asked[namespace] = true
		return nil, err
	}
	if decision.Refusal != "" {
		return nil, errors.New(decision.Refusal)
	}
	if patch := decision.Patch(); patch != nil {
		err = object.Patch(patch)
	}
	return decision.Notices, err
}

// missingFact says what to pass, if a decision rests on a guess. A warning would
// not do: Helm hides those, and the pods would go out unplaced.
func (p *placer) missingFact(namespace string, decision *engine.Decision) error {
	if namespace == "" && decision.DependsOnNamespace(p.facts) {
		return errors.New("its placement depends on its namespace, and it names none; pass --namespace NAME")
	}
	for _, notice := range decision.Notices {
		if notice.Reason == engine.UnknownNamespace {
			return fmt.Errorf("%s; add that Namespace to the input, or pass it with --namespace-file FILE", notice.Message)
		}
	}
	return nil
}
