package ruleset

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube"
)

// Pool names a set of nodes once.
type Pool struct {
	Name string `json:"name"`
	// NodeLabel is KEY=VALUE, or with NamespaceLabel just KEY.
	NodeLabel string `json:"nodeLabel"`
	// NamespaceLabel gives the value of NodeLabel, and of each taint that has none.
	NamespaceLabel string `json:"namespaceLabel,omitempty"`
	// Taints are KEY[=VALUE]:EFFECT, as for kubectl taint.
	Taints OneOrMore[string] `json:"taints,omitempty"`
	// Reserved closes the nodes to all namespaces but those in Allow and, with
	// NamespaceLabel, those that have a node's own value.
	Reserved bool   `json:"reserved,omitempty"`
	Allow    *Allow `json:"allow,omitempty"`

	Position Position `json:"-"`
}

// PerNamespace reports whether each namespace has its own part of the pool.
func (p *Pool) PerNamespace() bool { return p.NamespaceLabel != "" }

// Label returns the label of the pool's nodes. If the pool is per namespace, it has no value.
func (p *Pool) Label() kube.Label {
	key, value, _ := strings.Cut(p.NodeLabel, "=")
	return kube.Label{Key: key, Value: value}
}

// Holds reports whether a node with these labels is in the pool.
func (p *Pool) Holds(node kube.Labels) bool {
	label := p.Label()
	value, found := node.Lookup(label.Key)
	return found && (p.PerNamespace() || value == label.Value)
}

// TaintsFor returns the taints of the pool's nodes whose label has a value.
func (p *Pool) TaintsFor(value string) []corev1.Taint {
	taints := make([]corev1.Taint, len(p.Taints))
	for i, text := range p.Taints {
		if taints[i] = parseTaint(text); p.PerNamespace() && taints[i].Value == "" {
			taints[i].Value = value
		}
	}
	return taints
}

// MissingTaints returns the pool's taints that one of its nodes lacks.
func (p *Pool) MissingTaints(node *kube.Node) []corev1.Taint {
	return slices.DeleteFunc(p.TaintsFor(node.Labels.Get(p.Label().Key)), func(taint corev1.Taint) bool { return slices.Contains(node.Taints, taint) })
}

func parseTaint(text string) corev1.Taint {
	pair, effect, _ := strings.Cut(text, ":")
	key, value, _ := strings.Cut(pair, "=")
	return corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)}
}

// Pools returns the pools of some rulesets.
func Pools(rulesets []Ruleset) []*Pool {
	var pools []*Pool
	for _, rs := range rulesets {
		for i := range rs.Pools {
			pools = append(pools, &rs.Pools[i])
		}
	}
	return pools
}
