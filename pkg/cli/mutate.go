package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/manifest"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

type mutateOptions struct {
	rules     string
	files     []string
	namespace string
	strict    bool
	output    *outputFlag
}

func newMutateCommand() *cobra.Command {
	var options mutateOptions
	cmd := &cobra.Command{
		Use:   "mutate --rules FILE [-f FILE]",
		Short: "Write placements into manifests, with no cluster",
		Long: `Read manifests, write every matching rule and setting into their pods and pod
templates, and print them. All else stays as it was written. Namespace objects in
the input supply their labels and settings. On any error nothing is printed.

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
	flags.StringVar(&options.rules, "rules", "", "`file` of rulesets, bare or in ConfigMaps")
	flags.StringArrayVarP(&options.files, "filename", "f", nil, "`file` of manifests; may be repeated (default: standard input)")
	flags.StringVarP(&options.namespace, "namespace", "n", "", "`namespace` of the objects that name none (default \"default\")")
	flags.BoolVar(&options.strict, "strict", false, "treat warnings as errors")
	options.output = addOutputFlag(cmd, formatYAML, formatJSON)
	for _, name := range []string{"rules", "filename"} {
		_ = cmd.RegisterFlagCompletionFunc(name, completeManifestFiles)
	}
	return cmd
}

func (o *mutateOptions) run(cmd *cobra.Command) error {
	stream, rulesets, err := o.read(cmd)
	if err != nil {
		return err
	}
	policy, err := engine.Compile(rulesets)
	if err != nil {
		return err
	}
	p := placer{policy: policy, facts: offlineFacts(stream), namespace: cmp.Or(o.namespace, metav1.NamespaceDefault)}
	err = p.placeAll(cmd.Context(), stream)
	if o.namespace == "" && p.namespaceMatters {
		p.warnings = slices.Insert(p.warnings, 0, `some objects name no namespace, so they count as being in "default"; say where they go with -n`)
	}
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
	case o.rules == "" && (!fromStdin || isTerminal(cmd.InOrStdin())):
		return nil, nil, noRules
	case fromStdin && o.rules == stdinName:
		return nil, nil, usageErrorf("standard input cannot hold both the rules and the manifests; name one with a file")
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
	if o.rules != "" {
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
	// namespace is for the objects that name none.
	namespace string
	// namespaceMatters is set if another one could place such an object otherwise.
	namespaceMatters bool
	warnings         []string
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
	read.Namespace = cmp.Or(read.Namespace, p.namespace)
	decision, err := p.policy.Decide(ctx, &engine.Input{Purpose: engine.Render, Object: read, Facts: p.facts})
	if err != nil {
		return nil, err
	}
	defer decision.Release()
	p.namespaceMatters = p.namespaceMatters || object.Namespace == "" && decision.DependsOnNamespace(p.facts)
	if patch := decision.Patch(); patch != nil {
		err = object.Patch(patch)
	}
	return decision.Notices, err
}
