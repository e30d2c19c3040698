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
	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/manifest"
	"github.com/berth-k8s/berth/pkg/simulate"
)

type explainOptions struct {
	clusterFlags
	rules     []string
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
why each other rule does not apply. For a Pending pod, also what keeps it off
the nodes, the decisive constraint first.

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
	o.addSnapshotFlag(cmd)
	flags := cmd.Flags()
	addRulesFlag(cmd, &o.rules, "`file` of rulesets to use in place of the cluster's")
	flags.StringArrayVarP(&o.files, "filename", "f", nil, "`file` of pods and workloads to explain; may be repeated")
	flags.BoolVar(&o.allMisses, "all-rules", false, fmt.Sprintf("list every rule that does not apply, not only the nearest %d", nearestMisses))
	o.output = addOutputFlag(cmd, formatText, formatJSON)
	_ = cmd.RegisterFlagCompletionFunc("filename", completeManifestFiles)
	return cmd
}

func (o *explainOptions) run(cmd *cobra.Command, args []string) (err error) {
	var reports []*assess.Explanation
	switch {
	case len(args) > 0 == (len(o.files) > 0):
		return usageErrorf("name either a pod or workload, as KIND/NAME, or a file, with -f")
	case slices.Contains(o.rules, stdinName) && slices.Contains(o.files, stdinName):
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
		p.explain(reports[i], o.allMisses)
	}
	return p.Flush()
}

// explainable returns the kinds that explain can read from a cluster.
func explainable() []kube.Kind {
	kinds := slices.DeleteFunc(slices.Clone(kube.Kinds), func(k kube.Kind) bool { return !k.Reviewed && k.Name != kube.KindReplicaSet })
	slices.SortStableFunc(kinds, func(a, b kube.Kind) int { return strings.Compare(a.Resource.Group, b.Resource.Group) })
	return kinds
}

func kindNames(suffix string) []string {
	var names []string
	for _, k := range explainable() {
		names = append(names, strings.ToLower(k.Name)+suffix)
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
	for _, k := range explainable() {
		if given != "" && given == k.ShortName || given == k.Resource.Resource || given == strings.ToLower(k.Name) {
			return k.Name, name, nil
		}
	}
	return "", "", usageErrorf("cannot explain a %q; use one of %s, or name a file with -f", given, strings.Join(kindNames(""), ", "))
}

// connectToNamespace has one in mind even where a snapshot covers them all.
func (o *explainOptions) connectToNamespace(cmd *cobra.Command) (*connection, error) {
	c, err := o.connect(cmd)
	if err == nil {
		c.namespace = cmp.Or(c.namespace, metav1.NamespaceDefault)
	}
	return c, err
}

// onDemand lists some kinds, and reads each fact only when it is asked for.
func (c *connection) onDemand(kinds ...string) (*simulate.Snapshot, error) {
	defer c.progress.clear()
	snapshot, err := c.client.OnDemand(c.ctx, c.mode, c.scan(kinds...))
	if err == nil {
		c.warnIfPartial(snapshot)
	}
	return snapshot, err
}

// policy uses the connection only if no file has the rules.
func (o *explainOptions) policy(cmd *cobra.Command, c *connection) (*engine.Policy, error) {
	if len(o.rules) > 0 {
		rulesets, err := readRules(cmd, o.rules)
		if err != nil {
			return nil, err
		}
		return engine.Compile(rulesets)
	}
	inForce, err := c.readRules()
	if apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("%w\nThe rules are in those ConfigMaps; ask for access to them, or name a copy with --rules FILE", err)
	} else if err != nil {
		return nil, err
	}
	return engine.Compile(inForce.Rulesets())
}

func (o *explainOptions) explainLive(cmd *cobra.Command, args []string) ([]*assess.Explanation, error) {
	kind, name, err := parseTarget(args)
	if err != nil {
		return nil, err
	}
	c, err := o.connectToNamespace(cmd)
	if err != nil {
		return nil, err
	}
	pod, err := c.client.Get(c.ctx, c.scan(), kind, name)
	if err != nil {
		return nil, err
	}
	policy, err := o.policy(cmd, c)
	if err != nil {
		return nil, err
	}
	explain := func(kinds ...string) (*assess.Explanation, error) {
		snapshot, err := c.onDemand(kinds...)
		if err != nil {
			return nil, err
		}
		return assess.ExplainLive(c.ctx, policy, snapshot, pod)
	}
	// To list the other pods takes long, and few answers depend on them.
	if !pod.IsPending() {
		if e, err := explain(); err != nil || !c.mode.Balance || !pod.HasController() || e.Split == nil || e.Split.Basis != engine.ByDefault {
			return []*assess.Explanation{e}, err
		}
	}
	e, err := explain(kube.KindPod)
	return []*assess.Explanation{e}, err
}

func (o *explainOptions) explainFiles(cmd *cobra.Command) ([]*assess.Explanation, error) {
	stream := &manifest.Stream{}
	for _, file := range o.files {
		more, err := readManifests(cmd, file)
		if err != nil {
			return nil, err
		}
		stream.Append(more)
	}
	policy, facts, namespace, err := o.forFiles(cmd, stream)
	if err != nil {
		return nil, err
	}
	var reports []*assess.Explanation
	for _, object := range stream.Objects {
		if object.HasPod() {
			report, err := explainManifest(cmd.Context(), policy, facts, object, namespace)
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
func (o *explainOptions) forFiles(cmd *cobra.Command, stream *manifest.Stream) (*engine.Policy, engine.Facts, string, error) {
	if len(o.rules) > 0 && !fromFile(cmd) {
		policy, err := o.policy(cmd, nil)
		return policy, offlineFacts(stream), cmp.Or(o.overrides.Context.Namespace, metav1.NamespaceDefault), err
	}
	c, err := o.connectToNamespace(cmd)
	if err != nil && !fromFile(cmd) {
		err = fmt.Errorf("%w\nTo use no cluster, name the rules with --rules FILE", err)
	}
	if err != nil {
		return nil, nil, "", err
	}
	policy, err := o.policy(cmd, c)
	if err != nil {
		return nil, nil, "", err
	}
	snapshot, err := c.onDemand()
	if err != nil {
		return nil, nil, "", err
	}
	return policy, snapshot.Facts, c.namespace, nil
}

func explainManifest(ctx context.Context, policy *engine.Policy, facts engine.Facts, object *manifest.Object, namespace string) (*assess.Explanation, error) {
	data := object.JSON()
	// A pod from "kubectl get" has been through the API server and the scheduler.
	var stored corev1.Pod
	if object.Kind == kube.KindPod && json.Unmarshal(data, &stored) == nil && stored.ResourceVersion != "" {
		stored.Namespace = cmp.Or(stored.Namespace, namespace)
		pod, err := simulate.PodOf(&stored)
		if err != nil {
			return nil, err
		}
		return assess.ExplainStored(ctx, policy, facts, pod)
	}
	read, err := kube.ReadObject(data)
	if err != nil {
		return nil, err
	}
	read.Namespace = cmp.Or(read.Namespace, namespace)
	return assess.Explain(ctx, policy, facts, read)
}
