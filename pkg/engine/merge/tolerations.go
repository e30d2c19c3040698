package merge

import "github.com/berth-k8s/berth/pkg/kube/scheduling"

// defaultSeconds is the tolerationSeconds of the two entries that the API
// server adds to a pod before webhooks see it.
const defaultSeconds = 300

// resolveTolerations takes two of one key, and keeps both unless they are the same.
func resolveTolerations(weaker, stronger *Entry) {
	switch {
	case weaker.Toleration != stronger.Toleration:
	case weaker.Tier == Own:
		stronger.Settle(Duplicate, weaker.Source)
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
			if winner.Tier < Own && e.Toleration.Seconds != defaultSeconds && !m.Replaces(scheduling.Tolerations, e.Source) {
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
