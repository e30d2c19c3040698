package assess

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/ruleset"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// Installation is what a status needs besides a snapshot.
type Installation struct {
	Namespace string
	Rules     ruleset.Set
	// Unlabelled names the ConfigMaps in Namespace that hold a ruleset and lack its label. Astray have the label, in another namespace.
	Unlabelled []string
	Astray     []simulate.Ref
	// Policies are the admission policies for its reserved pools, unless PoliciesUnread says why they are not known.
	Policies       []*admissionv1.ValidatingAdmissionPolicy
	PoliciesUnread error
	Probe          Probe
	Now            time.Time
}

// StatusReport is whether Berth works.
type StatusReport struct {
	Healthy bool `json:"healthy"`
	// Checks has the worst first.
	Checks []Check   `json:"checks"`
	Rules  []RuleUse `json:"rules"`
}

// RuleUse is a rule in force, and how many workloads it matches.
type RuleUse struct {
	Name      string `json:"name"`
	Workloads int    `json:"workloads"`
}

// Check is one thing that was looked at. Unless it is Fine, it has a reason and a remedy.
type Check struct {
	Subject  string        `json:"subject"`
	Severity Severity      `json:"severity"`
	Reason   engine.Reason `json:"reason,omitempty"`
	Message  string        `json:"message"`
	Remedy   string        `json:"remedy,omitempty"`
}

// Severity is how a check turned out. Greater is worse.
type Severity uint8

// The severities. From Unchecked on, Berth does not count as healthy.
const (
	Fine Severity = iota
	Warning
	Unchecked
	Problem
)

func (s Severity) String() string { return [...]string{"ok", "warning", "unchecked", "problem"}[s] }

// MarshalText gives the word.
func (s Severity) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// The reasons of the checks on rules, namespaces and pools.
const (
	InvalidRuleset     engine.Reason = "InvalidRuleset"
	UnlabelledRuleset  engine.Reason = "UnlabelledRuleset"
	RulesetElsewhere   engine.Reason = "RulesetElsewhere"
	NoRuleset          engine.Reason = "NoRuleset"
	NoNamespace        engine.Reason = "NoNamespace"
	NamespaceNotCalled engine.Reason = "NamespaceNotCalled"
	UntaintedNode      engine.Reason = "UntaintedNode"
)

// Status needs a snapshot of pods and workloads.
func Status(ctx context.Context, snapshot *simulate.Snapshot, installation *Installation) (*StatusReport, error) {
	policy, err := engine.Compile(installation.Rules.Rulesets())
	if err != nil {
		return nil, err
	}
	namespaces, err := TakingPart(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	shares, err := checkShares(ctx, snapshot, policy)
	if err != nil {
		return nil, err
	}
	report := &StatusReport{Checks: slices.Concat(
		checkWebhook(&snapshot.Webhook, installation),
		checkRulesets(installation, len(policy.Rules())),
		checkNamespaces(snapshot, namespaces),
		checkPools(snapshot.Nodes, policy.Pools()),
		checkPolicies(installation, policy.Reserved()),
		checkGates(snapshot, installation.Now),
		shares,
	)}
	slices.SortStableFunc(report.Checks, func(a, b Check) int { return cmp.Compare(b.Severity, a.Severity) })
	report.Healthy = report.Checks[0].Severity < Unchecked
	report.Rules, err = ruleUses(ctx, snapshot, policy)
	return report, err
}

// TakingPart returns the namespaces in scope that do, in order of name.
func TakingPart(ctx context.Context, snapshot *simulate.Snapshot) (names []string, _ error) {
	for _, name := range slices.Sorted(maps.Keys(snapshot.Namespaces)) {
		if snapshot.Scope != "" && snapshot.Scope != name {
			continue
		}
		if namespace, err := snapshot.Facts.Namespace(ctx, name); err != nil {
			return nil, err
		} else if namespace != nil {
			names = append(names, name)
		}
	}
	return names, nil
}

func ruleUses(ctx context.Context, snapshot *simulate.Snapshot, policy *engine.Policy) ([]RuleUse, error) {
	list, err := List(ctx, snapshot, policy)
	if err != nil {
		return nil, err
	}
	// A workload with several roles has a listing for each, side by side.
	counts, last := map[string]int{}, map[string]Workload{}
	for _, listing := range list.Workloads {
		for _, rule := range listing.rules {
			if last[rule] != listing.Workload {
				counts[rule], last[rule] = counts[rule]+1, listing.Workload
			}
		}
	}
	uses := []RuleUse{}
	for _, rule := range slices.Sorted(slices.Values(policy.Rules())) {
		uses = append(uses, RuleUse{rule, counts[rule]})
	}
	return uses, nil
}

func checkRulesets(in *Installation, rules int) (checks []Check) {
	const subject = "rulesets"
	label := ruleset.ConfigMapLabel + "=true"
	for _, cm := range in.Rules {
		if cm.Err == nil {
			continue
		}
		outcome := "its last valid content is in force"
		if cm.InForce == nil {
			outcome = "none of it is in force"
		}
		first, _, _ := strings.Cut(cm.Err.Error(), "\n")
		message, remedy := fmt.Sprintf("ConfigMap %s is invalid, and %s: %s", cm.Name, outcome, first), fmt.Sprintf("kubectl edit configmap -n %s %s", in.Namespace, cm.Name)
		if cm.Gone() {
			message, remedy = fmt.Sprintf("of ConfigMap %s, only the pools that others name are in force: %s", cm.Name, first), "apply that ConfigMap again"
		}
		checks = append(checks, Check{subject, Problem, InvalidRuleset, message, remedy})
	}
	for _, name := range in.Unlabelled {
		checks = append(checks, Check{subject, Problem, UnlabelledRuleset,
			fmt.Sprintf("ConfigMap %s holds a ruleset, but lacks the label %s, so it is not in force", name, label),
			fmt.Sprintf("kubectl label configmap -n %s %s --overwrite %s (or false, to keep it out)", in.Namespace, name, label)})
	}
	if len(in.Astray) > 0 {
		names := make([]string, len(in.Astray))
		for i, cm := range in.Astray {
			names[i] = cm.Namespace + "/" + cm.Name
		}
		checks = append(checks, Check{subject, Warning, RulesetElsewhere,
			"these are not in force, being in another namespace: " + someOf(names), "apply them in " + in.Namespace})
	}
	if len(in.Rules) == 0 {
		return append(checks, Check{subject, Warning, NoRuleset,
			"there is none, so only annotations place pods", fmt.Sprintf("put rules in a ConfigMap in %s, labelled %s", in.Namespace, label)})
	}
	return append(checks, Check{Subject: subject, Message: fmt.Sprintf("%s in force, from %s", several(rules, "rule"), several(len(in.Rules), "ConfigMap"))})
}

func checkNamespaces(snapshot *simulate.Snapshot, takingPart []string) []Check {
	const subject = "namespaces"
	if len(takingPart) == 0 {
		message := "none takes part, so no pod is placed"
		if snapshot.Scope != "" {
			message = snapshot.Scope + " takes no part, so none of its pods is placed"
		}
		return []Check{{subject, Problem, NoNamespace, message,
			fmt.Sprintf("kubectl label namespace %s --overwrite %s=true", cmp.Or(snapshot.Scope, "NAME"), engine.EnabledLabel)}}
	}
	missed := slices.DeleteFunc(slices.Clone(takingPart), func(name string) bool { return snapshot.Webhook.Namespaces.Matches(snapshot.Namespaces[name]) })
	if len(missed) > 0 {
		return []Check{{subject, Problem, NamespaceNotCalled, "these take part, but the registration leaves them out: " + someOf(missed),
			"make its namespaceSelector agree with --namespaces and --exclude-namespaces, as the chart does"}}
	}
	return []Check{{Subject: subject, Message: "taking part: " + someOf(takingPart)}}
}

func checkPools(nodes []simulate.Node, pools []*ruleset.Pool) (checks []Check) {
	const subject = "pools"
	for _, pool := range pools {
		// The nodes of a pool per namespace differ in their taints.
		lacking := map[string][]string{}
		for i := range nodes {
			if node := &nodes[i].Node; pool.Holds(node.Labels) {
				for _, taint := range pool.MissingTaints(node) {
					lacking[taint.ToString()] = append(lacking[taint.ToString()], node.Name)
				}
			}
		}
		for _, taint := range slices.Sorted(maps.Keys(lacking)) {
			names := slices.Sorted(slices.Values(lacking[taint]))
			checks = append(checks, Check{subject, Problem, UntaintedNode,
				fmt.Sprintf("in pool %s, the taint %s is missing from %s, so other pods can run there", pool.Name, taint, someOf(names)),
				fmt.Sprintf("have the nodes register with it, and for now: kubectl taint node --overwrite %s %s", strings.Join(names, " "), taint)})
		}
	}
	if len(checks) == 0 && len(pools) > 0 {
		checks = append(checks, Check{Subject: subject, Message: several(len(pools), "pool") + ", and no node lacks a taint"})
	}
	return checks
}

// someOf lists the first few names.
func someOf(names []string) string {
	const most = 5
	if len(names) > most {
		names = append(slices.Clone(names[:most]), fmt.Sprintf("%d more", len(names)-most))
	}
	return inWords(names)
}

// several returns "1 rule" or "2 rules".
func several(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", count, noun)
}
