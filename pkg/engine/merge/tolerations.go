package merge

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// defaultSeconds is the tolerationSeconds of the two entries that the API
// server adds to a pod before webhooks see it.
const defaultSeconds = "300"

// toleration is an item's other members. Its key and value are in the Item.
type toleration struct {
	operator corev1.TolerationOperator
	effect   corev1.TaintEffect
	// seconds is the number as it is written, or "" for ever.
	seconds string
}

func (it *Item) toleration() toleration {
	t := toleration{operator: corev1.TolerationOpEqual}
	r := rawjson.Open(it.JSON)
	for name := range r.Members() {
		switch string(name) {
		case "operator":
			if operator := r.Text(); operator != "" {
				t.operator = corev1.TolerationOperator(operator)
			}
		case "effect":
			t.effect = corev1.TaintEffect(r.Text())
		case "tolerationSeconds":
			t.seconds = r.Keep(r.Raw('0'))
		}
	}
	// A member of the wrong type reads as empty, and the API server refuses the pod.
	_ = r.Close()
	return t
}

// delaysEviction reports whether the item says how long a pod stays on a node
// that is not ready, or unreachable.
func (it *Item) delaysEviction() bool {
	return it.List == Tolerations && it.Value == "" &&
		(it.Key == corev1.TaintNodeNotReady || it.Key == corev1.TaintNodeUnreachable) &&
		it.toleration().effect == corev1.TaintEffectNoExecute
}

// resolveTolerations takes two of one key, and keeps both unless they are the same.
func (m *Merge) resolveTolerations(weaker, stronger *Entry) {
	switch {
	case weaker.Value != stronger.Value || weaker.toleration() != stronger.toleration():
	case weaker.Source == m.own:
		stronger.Settle(Duplicate, m.own)
	default:
		weaker.Settle(Duplicate, stronger.Source)
	}
}

// resolveEviction leaves one delay for a taint that some source sets a delay
// for: eviction heeds the first that matches, so a second would do nothing. The
// API server's default is no choice of the pod's, and gives way to any source.
func (m *Merge) resolveEviction(taint string) {
	var delays []*Entry
	var winner *Entry
	for i := range m.Entries {
		if e := &m.Entries[i]; e.Source != m.own && e.Key == taint && e.Live() && e.delaysEviction() {
			if delays = append(delays, e); winner == nil || e.Source > winner.Source {
				winner = e
			}
		}
	}
	if winner == nil {
		return
	}
	for i := range m.Entries {
		if e := &m.Entries[i]; e.Source == m.own && e.Key == taint && e.delaysEviction() {
			delays = append(delays, e)
			if winner.Source < m.own && e.toleration().seconds != defaultSeconds && !m.Replaces(Tolerations, m.own) {
				winner = e
			}
		}
	}
	for _, e := range delays {
		// The pod's own do not displace each other.
		if (e.Source != m.own || winner.Source != m.own) && e.toleration() != winner.toleration() {
			e.Settle(Overridden, winner.Source)
		}
	}
}

// Tolerate reports whether some toleration among the items covers a taint.
func (items Items) Tolerate(taint *corev1.Taint) bool {
	tolerations := items.In(Tolerations)
	for i := range tolerations {
		it := &tolerations[i]
		if it.Key != "" && it.Key != taint.Key || it.Value != "" && it.Value != taint.Value {
			continue
		}
		t := it.toleration()
		if (t.effect == "" || t.effect == taint.Effect) && (t.operator == corev1.TolerationOpExists || it.Value == taint.Value) {
			return true
		}
	}
	return false
}
