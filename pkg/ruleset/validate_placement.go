package ruleset

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/text/document"
)

// maxPlacementSize keeps a placed pod far below the size that etcd refuses.
const maxPlacementSize = 64 << 10

var (
	replaceable = []Field{
		FieldNodeSelector, FieldTolerations, FieldNodeAffinity, FieldPodAffinity, FieldPodAntiAffinity, FieldTopologySpreadConstraints,
	}
	// Lt and Gt are left out: API servers refuse them by default.
	tolerationOperators = []corev1.TolerationOperator{corev1.TolerationOpEqual, corev1.TolerationOpExists}
	taintEffects        = []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	unsatisfiable       = []corev1.UnsatisfiableConstraintAction{corev1.DoNotSchedule, corev1.ScheduleAnyway}
	inclusionPolicies   = []corev1.NodeInclusionPolicy{corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore}
)

func (v *validator) placement(p *Placement, at *path) {
	stored := corev1.PodSpec{
		NodeSelector: p.NodeSelector, Tolerations: p.Tolerations, Affinity: p.Affinity, TopologySpreadConstraints: p.TopologySpreadConstraints,
	}
	if stored.Size() > maxPlacementSize {
		v.invalid(at, "would add more than %d KiB to a pod; label the nodes, and select that label", maxPlacementSize>>10)
	}
	if p.Pool != "" {
		v.poolName(p.Pool, at.field("pool"))
	}
	v.shares(p, at.field("shares"))
	v.labelSet(p.NodeSelector, at.field("nodeSelector"))
	for i := range p.Tolerations {
		v.toleration(&p.Tolerations[i], at.field("tolerations").item(i))
	}
	if p.Affinity != nil {
		v.affinity(p.Affinity, at.field("affinity"))
	}
	v.spreadConstraints(p.TopologySpreadConstraints, at.field("topologySpreadConstraints"))
	v.topologyPolicy(p.TopologyPolicy, at.field("topologyPolicy"))
	v.topologyOptions(p.TopologyOptions, at.field("topologyOptions"))
	v.labelKeys(p.PeerLabels, at.field("peerLabels"))
	for i, field := range p.Replace {
		if at := at.field("replace").item(i); field == "affinity" {
			v.invalid(at, "affinity is replaced in parts; name nodeAffinity, podAffinity or podAntiAffinity")
		} else {
			checkChoice(v, field, replaceable, at)
		}
	}
}

func (v *validator) toleration(t *corev1.Toleration, at *path) {
	v.optionalLabelKey(t.Key, at.field("key"))
	switch t.Operator {
	case corev1.TolerationOpExists:
		if t.Value != "" {
			v.invalid(at.field("value"), "Exists takes no value; remove it, or use operator Equal")
		}
	case corev1.TolerationOpEqual, "":
		if t.Key == "" {
			v.invalid(at.field("key"), "is required; to tolerate every taint, use operator Exists")
		}
		v.labelValue(t.Value, at.field("value"))
	default:
		checkChoice(v, t.Operator, tolerationOperators, at.field("operator"))
	}
	if t.Effect != "" && !checkChoice(v, t.Effect, taintEffects, at.field("effect")) {
		return
	}
	if t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute {
		v.invalid(at.field("effect"), "must be NoExecute with tolerationSeconds; change it, or remove tolerationSeconds")
	}
}

func (v *validator) spreadConstraints(constraints []corev1.TopologySpreadConstraint, at *path) {
	type identity struct {
		key    string
		action corev1.UnsatisfiableConstraintAction
	}
	first := map[identity]int{}
	for i := range constraints {
		c := &constraints[i]
		v.spreadConstraint(c, at.item(i))
		id := identity{c.TopologyKey, c.WhenUnsatisfiable}
		if earlier, seen := first[id]; seen {
			v.invalid(at.item(i), "has the same topologyKey and whenUnsatisfiable as item %d; keep one", earlier)
		} else if id.key != "" && id.action != "" {
			first[id] = i
		}
	}
}

func (v *validator) spreadConstraint(c *corev1.TopologySpreadConstraint, at *path) {
	if c.MaxSkew < 1 {
		v.invalid(at.field("maxSkew"), "must be at least 1; use 1 for an even spread")
	}
	v.labelKey(c.TopologyKey, at.field("topologyKey"))
	checkChoice(v, c.WhenUnsatisfiable, unsatisfiable, at.field("whenUnsatisfiable"))
	if c.MinDomains != nil && *c.MinDomains < 1 {
		v.invalid(at.field("minDomains"), "must be at least 1; raise it, or remove it")
	} else if c.MinDomains != nil && c.WhenUnsatisfiable == corev1.ScheduleAnyway {
		v.invalid(at.field("minDomains"), "cannot be used with ScheduleAnyway; remove it, or use DoNotSchedule")
	}
	if c.NodeAffinityPolicy != nil {
		checkChoice(v, *c.NodeAffinityPolicy, inclusionPolicies, at.field("nodeAffinityPolicy"))
	}
	if c.NodeTaintsPolicy != nil {
		checkChoice(v, *c.NodeTaintsPolicy, inclusionPolicies, at.field("nodeTaintsPolicy"))
	}
	v.selector(c.LabelSelector, at.field("labelSelector"))
	v.matchLabelKeys(c.MatchLabelKeys, c.LabelSelector, at.field("matchLabelKeys"))
}

func (v *validator) topologyPolicy(presets OneOrMore[Preset], at *path) {
	var zone, node Preset
	for i, preset := range presets {
		at := at.oneOf(i, len(presets))
		switch {
		case strings.Contains(string(preset), ","):
			v.invalid(at, "%s is not a preset; write a list as [a, b]", document.Quote(string(preset)))
		case !checkChoice(v, preset, Presets(), at):
		case preset == None && len(presets) > 1:
			v.invalid(at, "none clears both levels, so it stands alone; remove it or the others")
		case preset.ZoneLevel() && zone != "":
			v.invalid(at, "%s and %s both decide the zones; keep one", zone, preset)
		case preset.NodeLevel() && node != "":
			v.invalid(at, "%s and %s both decide the nodes; keep one", node, preset)
		case preset.ZoneLevel():
			zone = preset
		default:
			node = preset
		}
	}
}

func (v *validator) topologyOptions(options TopologyOptions, at *path) {
	v.optionalLabelKey(options.ZoneKey, at.field("zoneKey"))
	v.optionalLabelKey(options.NodeKey, at.field("nodeKey"))
	v.optionalCount(options.MaxSkew, at.field("maxSkew"))
	v.optionalCount(options.MinZones, at.field("minZones"))
}

func (v *validator) optionalCount(count int32, at *path) {
	if count < 0 || len(v.zeros) > 0 && v.zeros[at.String()] {
		v.invalid(at, "must be at least 1; raise it, or remove it")
	}
}
