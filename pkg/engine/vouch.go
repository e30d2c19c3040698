package engine

import (
	"crypto/sha256"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine/match"
	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// A tenant can write a record, and so claim that Berth added what another
// webhook did. Berth takes a node constraint, a toleration or a term about other
// namespaces' pods off a pod only if an admin's rule or the stored template of
// its workload vouches for the claim.

// Template is what Berth needs to know of a workload's stored pod template.
type Template struct {
	// record is the SHA-256 of RecordAnnotation, or zero.
	record [sha256.Size]byte
	// delayedTaints are those that it sets an eviction delay for.
	delayedTaints []string
}

var plainTemplate = &Template{}

// TemplateOf keeps no pointer to the template.
func TemplateOf(from *corev1.PodTemplateSpec) *Template {
	var t Template
	for _, toleration := range from.Spec.Tolerations {
		if (toleration.Key == corev1.TaintNodeNotReady || toleration.Key == corev1.TaintNodeUnreachable) && !slices.Contains(t.delayedTaints, toleration.Key) {
			t.delayedTaints = append(t.delayedTaints, toleration.Key)
		}
	}
	if record, found := from.Annotations[RecordAnnotation]; found {
		t.record = sha256.Sum256([]byte(record))
	} else if t.delayedTaints == nil {
		return plainTemplate
	}
	return &t
}

// recordIsOurs reports whether Berth can tell that it wrote the pod's whole
// record. It writes a template's anew at each change, unless that is a Job's or
// a managed one.
func (p *pod) recordIsOurs(old *kube.Object) bool {
	record := p.Annotations.Get(RecordAnnotation)
	if !p.storedTemplate {
		kind := kube.KindNamed(p.top.Kind)
		return p.top.Template != nil && kind.Reviewed && kind.Name != kube.KindJob && !p.managed && p.top.Template.record == sha256.Sum256([]byte(record))
	}
	if old == nil || old.Controller != (kube.Reference{}) && old.Kind != kube.KindDaemonSet {
		return false
	}
	was, _ := old.Pod()
	return was != nil && was.Annotations.Get(RecordAnnotation) == record
}

// orphaned reports whether a controller made the pod, and it names none: a backup
// restores pods so, ahead of the workloads whose settings placed them.
func (p *pod) orphaned() bool {
	return !p.isTemplate() && p.Controller.Name == "" &&
		slices.ContainsFunc(kube.Kinds, func(kind kube.Kind) bool { return slices.ContainsFunc(kind.PodLabels, p.Labels.Has) })
}

// undo returns the pod's items with all that its record claims undone, and with
// only what is vouched for undone. sound is set if there is no difference.
func undo(policy *Policy, pod *pod, s *sources, items scheduling.Items) (claimed, vouched scheduling.Items, sound bool) {
	claimed = pod.record.Undo(items, nil)
	switch {
	case pod.record == nil:
		return claimed, claimed, true
	case pod.orphaned():
		return claimed, items, false
	case pod.trustsRecord:
		return claimed, claimed, true
	}
	vouched = pod.record.Undo(items, &voucher{policy: policy, subject: &pod.subject, ranked: s.ranked, access: policy.accessOf(pod.namespace), items: items})
	// What was removed may contradict what has to stay in its place.
	if selection := scheduling.SelectionOf(vouched); !selection.Satisfiable() {
		vouched = items
	}
	return claimed, vouched, vouched.Same(claimed)
}

// claim is one thing that a source may have written, in a form that can be looked up.
type claim struct {
	toleration scheduling.Toleration
	// text is a requirement on nodes, the JSON of a preferred term, or the outline of a term about pods.
	text string
	// pool stands for what a pool means in each namespace.
	pool *ruleset.Pool
	// replace is set for the discarding of a pod's tolerations.
	replace bool
}

func requirementClaim(r *scheduling.Requirement) claim {
	return claim{text: strings.Join(append([]string{r.Key.Name, string(r.Operator)}, r.Values...), "\x00")}
}

// itemClaim takes any item but a term of required node affinity. A pair may reach the pod as a requirement.
func itemClaim(item *scheduling.Item) claim {
	switch item.List {
	case scheduling.NodeSelector:
		return requirementClaim(&scheduling.Requirement{Key: scheduling.NodeKey{Name: item.Pair.Key}, Operator: corev1.NodeSelectorOpIn, Values: []string{item.Pair.Value}})
	case scheduling.Tolerations:
		return claim{toleration: item.Toleration}
	case scheduling.NodePreferred:
		return claim{text: string(item.AppendCanonical(nil))}
	default:
		return podTermClaim(item)
	}
}

// podTermClaim leaves out what Berth fits to each pod: the selector, and whether
// the term is required. Only a term that names namespaces needs one.
func podTermClaim(item *scheduling.Item) claim {
	if !item.NamesNamespaces {
		return claim{}
	}
	term, list := item.PodTerm(), scheduling.PodRequired
	if item.List >= scheduling.AntiRequired {
		list = scheduling.AntiRequired
	}
	outline := scheduling.ItemOf(list, corev1.PodAffinityTerm{TopologyKey: term.TopologyKey, Namespaces: term.Namespaces, NamespaceSelector: term.NamespaceSelector})
	return claim{text: list.String() + string(outline.JSON)}
}

func eachClaim(items scheduling.Items, visit func(claim)) {
	for i := range items {
		if item := &items[i]; item.List != scheduling.NodeRequired {
			visit(itemClaim(item))
		} else {
			for j := range item.Term.Requirements {
				visit(requirementClaim(&item.Term.Requirements[j]))
			}
		}
	}
}

func (p *placement) eachClaim(visit func(claim)) {
	eachClaim(p.items, visit)
	for i := range p.open {
		visit(podTermClaim(new(p.open[i].With([]byte("{}"), nil))))
	}
	if p.replace.Has(scheduling.Tolerations) {
		visit(claim{replace: true})
	}
}

// indexClaims finds the rules that write each thing.
func (p *Policy) indexClaims() map[claim][]*rule {
	index := map[claim][]*rule{}
	for _, r := range p.rules {
		if r.dryRun {
			continue
		}
		add := func(c claim) { index[c] = append(index[c], r) }
		r.eachClaim(add)
		for _, share := range r.poolsNamed() {
			switch pool := p.pools.byName[share.Pool]; {
			case pool == nil:
			case pool.PerNamespace():
				add(claim{pool: pool})
			case share.Prefer:
				eachClaim(preferring(poolItems(pool, pool.Label().Value)), add)
			default:
				eachClaim(poolItems(pool, pool.Label().Value), add)
			}
		}
	}
	return index
}

// voucher vouches for what an admin asks of pods in a namespace: by a rule that
// could match there, or by the namespace's own settings. An application's
// settings vouch for nothing, since a tenant can ask for any selector.
type voucher struct {
	policy  *Policy
	subject *match.Subject
	ranked  []source
	access  *access
	// items are the pod's.
	items scheduling.Items
	// tolerated holds the tolerations among them, with no seconds.
	tolerated map[scheduling.Toleration]bool
	// asked holds the claims of the admin's sources among the ranked.
	asked map[claim]bool
}

// Item passes whatever counts only the namespace's own pods: a tenant can void that anyway, by how it labels them.
func (v *voucher) Item(item *scheduling.Item) bool {
	return item.List >= scheduling.PodRequired && !item.NamesNamespaces || v.vouches(itemClaim(item))
}

func (v *voucher) Requirement(r *scheduling.Requirement) bool { return v.vouches(requirementClaim(r)) }

// Removal keeps a record from giving a pod a toleration that another webhook took
// away. Short of a replace, Berth removes one only for another that does its job.
func (v *voucher) Removal(removed *scheduling.Toleration) bool {
	if v.vouches(claim{replace: true}) {
		return true
	}
	if v.tolerated == nil {
		v.tolerated = map[scheduling.Toleration]bool{}
		for _, item := range v.items.In(scheduling.Tolerations) {
			item.Toleration.Seconds = 0
			v.tolerated[item.Toleration] = true
		}
	}
	covering := []scheduling.Toleration{
		{Key: removed.Key, Operator: removed.Operator, Value: removed.Value},
		{Key: removed.Key, Operator: corev1.TolerationOpExists},
		{Operator: corev1.TolerationOpExists},
	}
	if removed.DelaysEviction() {
		covering = append(covering, scheduling.Toleration{Key: removed.Key, Operator: corev1.TolerationOpEqual})
	}
	return slices.ContainsFunc(covering, func(ofAnyEffect scheduling.Toleration) bool {
		ofItsEffect := ofAnyEffect
		ofItsEffect.Effect = removed.Effect
		return v.tolerated[ofAnyEffect] || v.tolerated[ofItsEffect]
	})
}

func (v *voucher) vouches(c claim) bool {
	if v.asked == nil {
		v.asked = map[claim]bool{}
		for _, s := range v.ranked {
			if s.tier != merge.Setting {
				s.eachClaim(func(c claim) { v.asked[c] = true })
			}
		}
		v.askForPools()
	}
	return v.asked[c] || v.ruleAsks(c)
}

func (v *voucher) ruleAsks(c claim) bool {
	elsewhere := func(c match.Condition) bool { return testsNamespace(c) && !c.Holds(v.subject) }
	return slices.ContainsFunc(v.policy.claims()[c], func(r *rule) bool {
		return !slices.ContainsFunc(r.matcher, elsewhere) && !r.spec.exceptsNamespace(v.subject)
	})
}

// askForPools adds the namespace's own part of the pools that rules name, and its
// fence. To undo that is safe, since every decision raises it anew.
func (v *voucher) askForPools() {
	for _, pool := range v.access.perNamespace {
		if value, found := v.subject.NamespaceLabels.Lookup(pool.NamespaceLabel); found && v.ruleAsks(claim{pool: pool}) {
			eachClaim(poolItems(pool, value), func(c claim) { v.asked[c] = true })
		}
	}
	if v.access.fence == nil {
		return
	}
	offered := map[claim]bool{}
	eachClaim(v.items.In(scheduling.NodeRequired), func(c claim) { offered[c] = true })
	for _, t := range v.access.fence.Terms() {
		for i := range t.Requirements {
			// Without its other half, "only on its own nodes" is a confinement, and another webhook's.
			r := &t.Requirements[i]
			if r.Operator != corev1.NodeSelectorOpIn || offered[requirementClaim(&scheduling.Requirement{Key: r.Key, Operator: corev1.NodeSelectorOpDoesNotExist})] {
				v.asked[requirementClaim(r)] = true
			}
		}
	}
}
