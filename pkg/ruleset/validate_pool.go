package ruleset

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/text/document"
)

const (
	taintSyntax = "write KEY=VALUE:EFFECT or KEY:EFFECT, such as dedicated=db:NoSchedule"
	// maxPoolTaints bounds what a pool adds to a pod, and what its admission policy costs.
	maxPoolTaints = 8
)

func (v *validator) pool(pool *Pool, at *path) {
	v.dnsLabel(pool.Name, at.field("name"))
	v.nodeLabel(pool, at.field("nodeLabel"))
	v.optionalLabelKey(pool.NamespaceLabel, at.field("namespaceLabel"))
	v.poolTaints(pool, at.field("taints"))
	v.allow(pool.Allow, at.field("allow"))
}

func (v *validator) nodeLabel(pool *Pool, at *path) {
	key, value, hasValue := strings.Cut(pool.NodeLabel, "=")
	switch {
	case pool.NodeLabel == "":
		v.invalid(at, "is required; give the label that the pool's nodes have, such as pool=gpu")
	case strings.Contains(pool.NodeLabel, ","):
		v.invalid(at, "%s is more than one label; give the pool's nodes one label of their own", document.Quote(pool.NodeLabel))
	case !isLabelKey(key):
		v.labelKey(key, at)
	case hasValue && pool.PerNamespace():
		v.invalid(at, "takes its value from namespaceLabel; write just %s", key)
	case !hasValue && !pool.PerNamespace():
		v.invalid(at, "has no value; write %s=VALUE, or take the value from a namespaceLabel", key)
	default:
		v.labelValue(value, at)
	}
}

func (v *validator) poolTaints(pool *Pool, at *path) {
	if len(pool.Taints) > maxPoolTaints {
		v.invalid(at, "has more than %d taints; one is enough to keep other pods off", maxPoolTaints)
		return
	}
	seen, repels := map[corev1.Taint]bool{}, false
	for i, text := range pool.Taints {
		taint, at := parseTaint(text), at.oneOf(i, len(pool.Taints))
		id := corev1.Taint{Key: taint.Key, Effect: taint.Effect}
		switch {
		case taint.Effect == "" || taint.Key == "" || strings.Contains(text, ","):
			v.invalid(at, "%s is not a taint; %s", document.Quote(text), fixForList(text, taintSyntax))
		case strings.HasPrefix(taint.Key, "node.kubernetes.io/"):
			v.invalid(at, "Kubernetes sets and removes %s itself; give the nodes a taint of your own", document.Quote(taint.Key))
		case seen[id]:
			v.invalid(at, "a node can have only one taint with this key and effect; keep one")
		default:
			v.labelKey(taint.Key, at)
			v.labelValue(taint.Value, at)
			checkChoice(v, taint.Effect, taintEffects, at)
		}
		seen[id], repels = true, repels || taint.Effect != corev1.TaintEffectPreferNoSchedule
	}
	if pool.Reserved && !repels {
		v.invalid(at, "a reserved pool needs a NoSchedule or NoExecute taint, to keep off the pods that Berth never sees; add one, and taint the nodes")
	}
}

// poolName checks a reference to a pool, and notes it for linking, which finds out whether there is one.
func (v *validator) poolName(name string, at *path) {
	if v.dnsLabel(name, at); isDNSLabel(name) {
		n, _ := at.follow(v.root)
		v.poolUses = append(v.poolUses, poolUse{name, at.String(), v.origin.at(n)})
	}
}
