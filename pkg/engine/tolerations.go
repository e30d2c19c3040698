package engine

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine/merge"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// dropForbiddenTolerations heeds the namespace's allow-list, under which the API
// server would refuse the pod. A source whose nodes are then all out of reach
// gives up its node constraints too.
func (r *resolver) dropForbiddenTolerations() {
	if r.pod.namespace.allowed == nil {
		return
	}
	for position, s := range r.sources[:r.ownPosition] {
		forbidden := func(it scheduling.Item) bool {
			return it.List == scheduling.Tolerations && !r.pod.namespace.allows(&it.Toleration)
		}
		if !slices.ContainsFunc(s.items, forbidden) {
			continue
		}
		left := slices.Concat(slices.DeleteFunc(slices.Clone(s.items), forbidden), r.own.In(scheduling.Tolerations))
		left.Sort()
		shutOut := r.nodes.AllRefuse(left) && !r.nodes.AllRefuse(s.items)
		for i := range r.merge.Entries {
			if e := &r.merge.Entries[i]; e.Source == position && e.Live() && (forbidden(e.Item) || shutOut && e.List.ConstrainsNodes()) {
				e.Settle(merge.Dropped, merge.NoSource)
				r.notices.addGuard(ForbiddenToleration, "%s: %s skipped: the namespace's tolerationsWhitelist does not allow its toleration",
					s.origin.name, strings.TrimSpace(e.List.String()+" "+printable(e.Key())))
			}
		}
	}
}

// usualDelay is the default of the API server's two flags for eviction delays.
const usualDelay = 300

// markDefaultDelays finds the not-ready and unreachable tolerations that the API
// server added, whatever its flags say, if a source sets such a delay.
func (r *resolver) markDefaultDelays() {
	if !slices.ContainsFunc(r.sources, func(s source) bool { return s.delays }) {
		return
	}
	for i := range r.merge.Entries {
		if e := &r.merge.Entries[i]; e.Tier == merge.Own && e.Toleration.DelaysEviction() {
			e.Defaulted = e.Toleration.Seconds == usualDelay || r.addedByAPIServer(&e.Toleration)
		}
	}
}

func (r *resolver) addedByAPIServer(t *scheduling.Toleration) bool {
	switch template := r.pod.top.Template; {
	case r.pod.purpose == Render || r.pod.isTemplate() || t.Operator != corev1.TolerationOpExists || t.Seconds == scheduling.Forever:
		return false
	case r.pod.WroteNoToleration():
		return true
	case template != nil:
		return !slices.Contains(template.delayedTaints, t.Key)
	}
	// It appends two that are alike, after those that the pod's creator wrote.
	own := r.own.In(scheduling.Tolerations)
	return !own[0].Toleration.DelaysEviction() && slices.ContainsFunc(own, func(other scheduling.Item) bool {
		return other.Toleration.DelaysEviction() && other.Toleration.Key != t.Key && other.Toleration.Seconds == t.Seconds
	})
}

// openWayToTie keeps the tolerations that replace would take and a tie's nodes
// need. The pod gains one only where a source's selector has given way to its
// volume, since the source's tolerations were meant for other nodes.
func (r *resolver) openWayToTie() (changed bool) {
	yielded := merge.NoSource
	for _, c := range r.merge.Conflicts {
		if c.Tie != nil && c.Tie.Kind == merge.Volume {
			yielded = max(yielded, c.Weaker)
		}
	}
	replaced := func(taint *corev1.Taint) *merge.Entry {
		for i := range r.merge.Entries {
			e := &r.merge.Entries[i]
			if e.List == scheduling.Tolerations && e.Fate == merge.Replaced && !r.sources[e.By].enforced() && e.Toleration.Tolerates(taint) {
				return e
			}
		}
		return nil
	}
	gains := func(taint *corev1.Taint) bool {
		return yielded != merge.NoSource && r.mayGain(taint, yielded)
	}
	tie, taints := r.room.WayIn(r.selectionThatWon(), func(taint *corev1.Taint) bool { return replaced(taint) != nil || gains(taint) })
	for i := range taints {
		if e := replaced(&taints[i]); e != nil {
			r.keep(e, tie)
			changed = true
		} else if gains(&taints[i]) {
			r.merge.Add(yielded, tolerationOf(&taints[i]))
			// The source that yielded may be weaker than one that replaces tolerations.
			r.merge.Entries[len(r.merge.Entries)-1].Settle(merge.Kept, merge.NoSource)
			r.notices.addGuard(TieKept, "%s: tolerating %s to reach %s", r.sources[yielded].origin.name, printable(taints[i].ToString()), tieText(tie))
			changed = true
		}
	}
	return changed
}

// selectionThatWon is for a source that replaces tolerations to go with its nodes, and has lost those to the pod's own.
func (r *resolver) selectionThatWon() *merge.Tie {
	for i := range r.merge.Entries {
		e := &r.merge.Entries[i]
		if e.List.ConstrainsNodes() && e.By == r.ownPosition && e.Fate != merge.Duplicate && r.sources[e.Source].replace.Has(scheduling.Tolerations) {
			return &merge.Tie{Kind: merge.OwnSelection}
		}
	}
	return nil
}

func (r *resolver) mayGain(taint *corev1.Taint, yielded int) bool {
	toleration := tolerationOf(taint).Toleration
	if isSystemTaint(taint.Key) || !r.pod.namespace.allows(&toleration) {
		return false
	}
	if slices.ContainsFunc(r.sources, func(s source) bool { return s.enforced() && s.replace.Has(scheduling.Tolerations) }) {
		return false
	}
	return taint.Effect == corev1.TaintEffectNoSchedule || r.access.taintKeys[taint.Key] ||
		slices.ContainsFunc(r.sources[yielded].items, func(it scheduling.Item) bool { return it.Toleration.Key == taint.Key })
}

func tolerationOf(taint *corev1.Taint) scheduling.Item {
	return scheduling.ItemOf(scheduling.Tolerations, corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpEqual, Value: taint.Value, Effect: taint.Effect})
}

// systemTaints are parts of the keys that Kubernetes and the autoscalers set.
var systemTaints = []string{
	"node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master",
	"ClusterAutoscaler", "cluster-autoscaler.kubernetes.io/", "karpenter.sh/", "node.cluster.x-k8s.io/", "cloud.google.com/impending-node-termination",
}

func isSystemTaint(key string) bool {
	return slices.ContainsFunc(systemTaints, func(part string) bool { return strings.Contains(key, part) })
}
