package guard

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// Reach is where a volume can be used, or where a pod that names its node can run.
type Reach struct {
	// Nodes are all that it will ever have. Terms lead to places, such as zones,
	// that may gain any kind of node, and say what their zonal keys are.
	Nodes []*kube.Node
	Terms scheduling.Terms
	// now is nil if the nodes are not known.
	now set
}

// ReachOf judges a volume's terms by the nodes that they reach, never by their
// keys: every storage driver has keys of its own.
func (n *Nodes) ReachOf(terms []corev1.NodeSelectorTerm) *Reach {
	if n == nil {
		return &Reach{Terms: scheduling.TermsOf(terms)}
	}
	question := make([]byte, 0, 256)
	for i := range terms {
		for _, requirements := range [][]corev1.NodeSelectorRequirement{terms[i].MatchExpressions, terms[i].MatchFields} {
			for _, r := range requirements {
				question = append(appendTexts(appendTexts(question, r.Key, string(r.Operator)), r.Values...), ',')
			}
			question = append(question, ';')
		}
	}
	return n.reaches.get(question, func() *Reach { return n.reachOf(detached(scheduling.TermsOf(terms))) })
}

// detached copies the text of new terms. A pod's short string can share its
// memory with a long one, which a remembered answer would keep alive.
func detached(terms scheduling.Terms) scheduling.Terms {
	for _, t := range terms {
		for i := range t.Requirements {
			r := &t.Requirements[i]
			r.Key.Name, r.Values = strings.Clone(r.Key.Name), slices.Clone(r.Values)
			for j := range r.Values {
				r.Values[j] = strings.Clone(r.Values[j])
			}
		}
	}
	return terms
}

func (n *Nodes) reachOf(terms scheduling.Terms) *Reach {
	reach := &Reach{now: newSet(len(n.all))}
	var vacant scheduling.Terms
	for _, t := range terms {
		reached, local := n.reachedBy(t)
		for _, i := range reached {
			if reach.now.add(i); local {
				reach.Nodes = append(reach.Nodes, &n.all[i])
			}
		}
		if len(reached) == 0 {
			vacant = append(vacant, n.withZonalKeys(t, nil))
		} else if !local {
			reach.Terms = append(reach.Terms, n.withZonalKeys(t, reached))
		}
	}
	if reach.now.empty() {
		reach.Terms = vacant
	}
	return reach
}

// reachedBy returns the nodes that a term matches, and whether it will never match others.
func (n *Nodes) reachedBy(t *scheduling.Term) (reached []int, local bool) {
	if reached, local = n.namedBy(t); local {
		return reached, true
	}
	reached = slices.Collect(n.where(t.Matches).all())
	// A driver may know a node by an ID. One node is no zone unless a key says so.
	zonal := slices.ContainsFunc(t.Requirements, func(r scheduling.Requirement) bool { return n.IsZonal(r.Key.Name) })
	return reached, len(reached) == 1 && len(n.all) > 1 && !zonal
}

// withZonalKeys adds to a term what it implies for the other zone and region
// keys, so that a source is found to contradict it whichever key it uses.
func (n *Nodes) withZonalKeys(t *scheduling.Term, reached []int) *scheduling.Term {
	implied := &scheduling.Term{Requirements: slices.Clone(t.Requirements)}
	for _, key := range slices.Sorted(maps.Keys(n.zones.Keys)) {
		for _, r := range t.Requirements {
			if r.Key.Name != key && n.zones.Keys[r.Key.Name] == n.zones.Keys[key] && r.Operator == corev1.NodeSelectorOpIn {
				implied.Requirements = append(implied.Requirements, scheduling.NewRequirement(key, r.Operator, r.Values...))
			}
		}
		values, nodes := map[string]bool{}, 0
		for _, i := range reached {
			if value, found := n.all[i].Labels.Lookup(key); found && !values[value] {
				values[value], nodes = true, nodes+len(n.byLabel[kube.Label{Key: key, Value: value}])
			}
		}
		// A term that reaches every zone there is may reach a new one too.
		if len(values) == 1 || len(values) > 1 && nodes < len(slices.Collect(n.having[key].all())) {
			implied.Requirements = append(implied.Requirements, scheduling.NewRequirement(key, corev1.NodeSelectorOpIn, slices.Sorted(maps.Keys(values))...))
		}
	}
	return implied
}

// namedBy returns the nodes that a term matches, if it lists nodes by name.
func (n *Nodes) namedBy(t *scheduling.Term) (nodes []int, names bool) {
	for _, r := range t.Requirements {
		if r.Operator != corev1.NodeSelectorOpIn {
			continue
		}
		names = isNodeName(r.Key)
		for _, value := range r.Values {
			if i, found := n.named(r.Key, value); found {
				if names = true; t.Matches(&n.all[i]) && !slices.Contains(nodes, i) {
					nodes = append(nodes, i)
				}
			}
		}
		if names {
			break
		}
	}
	return nodes, names
}

func isNodeName(key scheduling.NodeKey) bool { return key.Field || key.Name == corev1.LabelHostname }

// named returns the node whose name a value is, if no other has that label.
func (n *Nodes) named(key scheduling.NodeKey, value string) (int, bool) {
	if n == nil {
		return 0, false
	}
	i, found := n.byName[value]
	if !found || key.Field {
		return i, found
	}
	labelled := n.byLabel[kube.Label{Key: key.Name, Value: value}]
	return i, len(labelled) == 1 && labelled[0] == i && !n.IsZonal(key.Name)
}

// Names reports whether a requirement is that the pod be on one of some named nodes.
func (n *Nodes) Names(key scheduling.NodeKey, values ...string) bool {
	return isNodeName(key) || slices.ContainsFunc(values, func(value string) bool {
		_, found := n.named(key, value)
		return found
	})
}

// Naming returns the part of a pod's own selection that lists nodes by name, as
// terms for ReachOf. It returns nil if the pod could go to any other node.
func (n *Nodes) Naming(own scheduling.Items) []corev1.NodeSelectorTerm {
	term := func(key scheduling.NodeKey, values ...string) corev1.NodeSelectorTerm {
		requirements := []corev1.NodeSelectorRequirement{{Key: key.Name, Operator: corev1.NodeSelectorOpIn, Values: values}}
		if key.Field {
			return corev1.NodeSelectorTerm{MatchFields: requirements}
		}
		return corev1.NodeSelectorTerm{MatchExpressions: requirements}
	}
	selector := own.In(scheduling.NodeSelector)
	for i := range selector {
		if key, value := (scheduling.NodeKey{Name: selector[i].Pair.Key}), selector[i].Pair.Value; n.Names(key, value) {
			return []corev1.NodeSelectorTerm{term(key, value)}
		}
	}
	var terms []corev1.NodeSelectorTerm
	required, names := own.In(scheduling.NodeRequired), 0
	for i := range required {
		requirements := required[i].Term.Requirements
		at := slices.IndexFunc(requirements, func(r scheduling.Requirement) bool {
			return r.Operator == corev1.NodeSelectorOpIn && n.Names(r.Key, r.Values...)
		})
		if at < 0 {
			return nil
		}
		if names += len(requirements[at].Values); names > maxNamed {
			return nil
		}
		terms = append(terms, term(requirements[at].Key, requirements[at].Values...))
	}
	return terms
}

// maxNamed is the longest list of nodes that counts as a tie.
const maxNamed = 128
