package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/assess"
	"github.com/berth-k8s/berth/pkg/cluster"
	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/manifest"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

type explainOptions struct {
	clusterFlags
	rules     string
	files     []string
	allMisses bool
	output    *outputFlag
}

func newExplainCommand() *cobra.Command {
	var o explainOptions
	cmd := &cobra.Command{
		Use:   "explain (KIND/NAME | -f FILE) [--rules FILE]",
		Short: "Show how a pod or a workload is placed, and why",
		Long: `Show what a pod is recognised as, which source sets each scheduling field, and
why each other rule does not apply. For a Pending pod, also how many nodes each
constraint rules out.

With both --rules and -f it uses no cluster.`,
		Example: `  # A live pod, or the pods of a workload
  berth explain pod/acid-main-0 -n shop
  berth explain deployment/web -n shop

  # A live workload under rules that are not applied yet
  berth explain deployment/web -n shop --rules rules.yaml

  # Files alone
  berth explain --rules rules.yaml -f app.yaml`,
		Args:              cobra.MaximumNArgs(2),
		ValidArgsFunction: completeKinds,
		RunE:              o.run,
	}
	o.addTo(cmd)
	flags := cmd.Flags()
	flags.StringVar(&o.rules, "rules", "", "`file` of rulesets to use in place of the cluster's")
	flags.StringArrayVarP(&o.files, "filename", "f", nil, "`file` of pods and workloads to explain; may be repeated")
	flags.BoolVar(&o.allMisses, "all-rules", false, fmt.Sprintf("list every rule that does not apply, not only the nearest %d", nearestMisses))
	o.output = addOutputFlag(cmd, formatText, formatJSON)
	for _, name := range []string{"rules", "filename"} {
		_ = cmd.RegisterFlagCompletionFunc(name, completeManifestFiles)
	}
	return cmd
}

func (o *explainOptions) run(cmd *cobra.Command, args []string) (err error) {
	var reports []explainReport
	switch {
	case len(args) > 0 == (len(o.files) > 0):
		return usageErrorf("name either a pod or workload, as KIND/NAME, or a file, with -f")
	case o.rules == stdinName && slices.Contains(o.files, stdinName):
		return usageErrorf("standard input cannot hold both the rules and the manifests; name one with a file")
	case o.all:
		return usageErrorf("explain looks at one namespace; use -n in place of -A")
	case len(args) > 0:
		reports, err = o.explainLive(cmd, args)
	default:
		reports, err = o.explainFiles(cmd)
	}
	if err != nil {
		return err
	}
	if o.output.isJSON() {
		return writeJSON(cmd.OutOrStdout(), explainOutput{reports})
	}
	p := newPage(cmd.OutOrStdout())
	for i := range reports {
		if i > 0 {
			p.blank()
		}
		p.explain(&reports[i], o.allMisses)
	}
	return p.Flush()
}

// kinds gives each kind's names as kubectl takes them; a plural adds "s".
var kinds = []struct{ kind, short string }{
	{"Pod", "po"}, {"Deployment", "deploy"}, {"StatefulSet", "sts"}, {"DaemonSet", "ds"}, {"ReplicaSet", "rs"}, {"Job", "job"}, {"CronJob", "cj"},
}

func kindNames(suffix string) []string {
	var names []string
	for _, k := range kinds {
		names = append(names, strings.ToLower(k.kind)+suffix)
	}
	return names
}

func completeKinds(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return kindNames("/"), cobra.ShellCompDirectiveNoSpace | cobra.ShellCompDirectiveNoFileComp
}

// parseTarget takes KIND/NAME, KIND NAME, or a pod's NAME.
func parseTarget(args []string) (kind, name string, err error) {
	target := strings.Join(args, "/")
	given, name, hasKind := strings.Cut(target, "/")
	if !hasKind {
		given, name = "pod", target
	}
	if name == "" || strings.Contains(name, "/") {
		return "", "", usageErrorf("%q is not KIND/NAME; name a file with -f", target)
	}
	given = strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(given), ".apps"), ".batch")
	for _, k := range kinds {
		if given == k.short || strings.TrimSuffix(given, "s") == strings.ToLower(k.kind) {
			return k.kind, name, nil
		}
	}
	return "", "", usageErrorf("cannot explain a %q; use one of %s, or name a file with -f", given, strings.Join(kindNames(""), ", "))
}

// explainer holds what explanations are made from.
type explainer struct {
	policy *assess.Rules
	facts  engine.Facts
}

// fromCluster takes the facts from a cluster, and the rules too unless a file has them.
func (o *explainOptions) fromCluster(c *connection) (explainer, *cluster.Facts, error) {
	var rulesets []ruleset.Ruleset
	var err error
	if o.rules != "" {
		rulesets, err = readRules(c.cmd, o.rules)
	} else {
		var inForce ruleset.Set
		inForce, err = c.readRules()
		if rulesets = inForce.Rulesets(); apierrors.IsForbidden(err) {
			err = fmt.Errorf("%w\nThe rules are in those ConfigMaps; ask for access to them, or name a copy with --rules FILE", err)
		}
	}
	if err != nil {
		return explainer{}, nil, err
	}
	facts, err := c.client.OnDemand(c.ctx, c.mode, c.scan())
	if err != nil {
		return explainer{}, nil, err
	}
	policy, err := assess.Compile(rulesets)
	return explainer{policy, facts}, facts, err
}

func (o *explainOptions) explainLive(cmd *cobra.Command, args []string) ([]explainReport, error) {
	kind, name, err := parseTarget(args)
	if err != nil {
		return nil, err
	}
	c, err := o.connect(cmd)
	if err != nil {
		return nil, err
	}
	stored, err := c.client.Get(c.ctx, kind, c.namespace, name)
	if err != nil {
		return nil, fmt.Errorf("%w in namespace %s", err, c.namespace)
	}
	subject, err := new(assess.Reader).Read(stored)
	if err != nil {
		return nil, err
	}
	if err := c.restoreLabels(subject); err != nil {
		return nil, err
	}
	e, facts, err := o.fromCluster(c)
	if err != nil {
		return nil, err
	}
	report, err := e.explainStored(c.ctx, subject)
	if err != nil {
		return nil, err
	}
	if kind == "Pod" && subject.Node == "" && !subject.Ended {
		neighbours, err := c.list(kind)
		if err != nil {
			return nil, err
		}
		obstacles, err := assess.WhyPending(c.ctx, &assess.Snapshot{Facts: facts, Nodes: facts.NodeList(), Subjects: neighbours}, subject, report.Before)
		if err != nil {
			return nil, err
		}
		report.Pending = &obstacles
	}
	return []explainReport{report}, nil
}

func (o *explainOptions) explainFiles(cmd *cobra.Command) ([]explainReport, error) {
	stream := &manifest.Stream{}
	for _, file := range o.files {
		more, err := readManifests(cmd, file)
		if err != nil {
			return nil, err
		}
		stream.Append(more)
	}
	e, namespace, err := o.forFiles(cmd, stream)
	if err != nil {
		return nil, err
	}
	var reports []explainReport
	for _, object := range stream.Objects {
		if object.HasPod() {
			report, err := e.explainManifest(cmd.Context(), object, namespace)
			if err != nil {
				return nil, fmt.Errorf("%s: %s: %w", object.Position, safe(object.String()), err)
			}
			reports = append(reports, report)
		}
	}
	if len(reports) == 0 {
		return nil, errors.New(strings.Join(o.files, ", ") + ": holds no pod or workload")
	}
	return reports, nil
}

// forFiles also returns the namespace of the objects that name none.
func (o *explainOptions) forFiles(cmd *cobra.Command, stream *manifest.Stream) (explainer, string, error) {
	if o.rules == "" {
		c, err := o.connect(cmd)
		if err != nil {
			return explainer{}, "", fmt.Errorf("%w\nTo use no cluster, name the rules with --rules FILE", err)
		}
		e, _, err := o.fromCluster(c)
		return e, c.namespace, err
	}
	rulesets, err := readRules(cmd, o.rules)
	if err != nil {
		return explainer{}, "", err
	}
	policy, err := assess.Compile(rulesets)
	return explainer{policy, offlineFacts(stream)}, cmp.Or(o.overrides.Context.Namespace, metav1.NamespaceDefault), err
}

func (e explainer) explainManifest(ctx context.Context, object *manifest.Object, namespace string) (explainReport, error) {
	data := object.JSON()
	// A pod from "kubectl get" has been through the API server and the scheduler.
	var pod corev1.Pod
	if object.Kind == "Pod" && json.Unmarshal(data, &pod) == nil && pod.ResourceVersion != "" {
		pod.Namespace = cmp.Or(pod.Namespace, namespace)
		subject, err := new(assess.Reader).Read(&pod)
		if err != nil {
			return explainReport{}, err
		}
		return e.explainStored(ctx, subject)
	}
	read, err := kube.ReadObject(data)
	if err != nil {
		return explainReport{}, err
	}
	read.Namespace = cmp.Or(read.Namespace, namespace)
	return e.explain(ctx, read)
}

func (e explainer) explainStored(ctx context.Context, subject *assess.Subject) (explainReport, error) {
	report, err := e.explain(ctx, subject.Object)
	if err != nil || subject.Object.Kind != "Pod" {
		return report, err
	}
	report.Node, report.LaterLabels = subject.Node, subject.LaterLabels
	report.Outdated, err = assess.Drift(ctx, e.policy, e.facts, subject)
	return report, err
}
