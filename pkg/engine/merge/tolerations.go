package merge

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// ResolveTolerations settles them, and appends what is left.
func (m *Merge) ResolveTolerations(items scheduling.Items) scheduling.Items {
	m.resolveEviction(corev1.TaintNodeNotReady)
	m.resolveEviction(corev1.TaintNodeUnreachable)
	m.resolveUnion(scheduling.Tolerations, resolveTolerations)
	return m.appendLive(items, scheduling.Tolerations)
}

// resolveTolerations leaves no toleration that another covers. Under
// PodTolerationRestriction, a pod that is stored with one can never be updated.
func resolveTolerations(weaker, stronger *Entry) {
	weak, strong := &weaker.Toleration, &stronger.Toleration
	lasting := *weak
	lasting.Seconds = strong.Seconds
	switch {
	case *weak == *strong && weaker.Tier == Own:
		stronger.Settle(Duplicate, weaker.Source)
	case lasting == *strong && *weak != *strong:
		weaker.Settle(Overridden, stronger.Source)
	case strong.Covers(weak):
		weaker.Settle(Duplicate, stronger.Source)
	case weak.Covers(strong):
		stronger.Settle(Duplicate, weaker.Source)
	}
}

// resolveEviction leaves one delay for a taint that some source sets a delay
// for: eviction heeds the first that matches, so a second would do nothing. The
// API server's default is no choice of the pod's, and gives way to any source.
func (m *Merge) resolveEviction(taint string) {
	var delays []*Entry
	var winner *Entry
	for i := range m.Entries {
		if e := &m.Entries[i]; e.Tier != Own && e.Toleration.Key == taint && e.Live() && e.Toleration.DelaysEviction() {
			if delays = append(delays, e); winner == nil || e.Source > winner.Source {
				winner = e
			}
		}
	}
	if winner == nil {
		return
	}
	for i := range m.Entries {
		if e := &m.Entries[i]; e.Tier == Own && e.Toleration.Key == taint && e.Toleration.DelaysEviction() {
			delays = append(delays, e)
			if winner.Tier < Own && !e.Defaulted && !m.Replaces(scheduling.Tolerations, e.Source) {
				winner = e
			}
		}
	}
	for _, e := range delays {
		// The pod's own do not displace each other.
		if (e.Tier != Own || winner.Tier != Own) && e.Toleration != winner.Toleration {
			e.Settle(Overridden, winner.Source)
		}
	}
}
