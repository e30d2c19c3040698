package cluster

import (
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/ruleset"
)

// A pool stays in force while a ruleset names it, even if its ConfigMap is
// deleted. It is then read from that ConfigMap's last good copy, which the
// pool's users own too, so that the garbage collector leaves it.

// retainPools adds to the set the pools that only an orphaned copy still has.
func (s *ruleState) retainPools() {
	copies := map[string]*corev1.ConfigMap{}
	s.set = s.set.Retain(func() (gone []ruleset.ConfigMap) {
		for _, o := range s.orphans {
			if stem := stemOfCopy(o.Name); copies[stem] == nil || newestFirst(o.ConfigMap, copies[stem]) < 0 {
				copies[stem] = o.ConfigMap
			}
		}
		for stem, cm := range copies {
			gone = append(gone, ruleset.ConfigMap{Name: stem, LastGood: parseContent(stem, cm)})
		}
		slices.SortFunc(gone, func(a, b ruleset.ConfigMap) int { return newestFirst(copies[a.Name], copies[b.Name]) })
		return gone
	})
	for _, m := range s.set[len(s.entries):] {
		o := s.orphans[copies[m.Name].Name]
		o.holdsPool = true
		s.orphans[o.Name] = o
	}
	for i, users := range s.set.PoolUsers() {
		for _, user := range users {
			if i < len(s.entries) {
				s.entries[i].poolUsers = append(s.entries[i].poolUsers, ownerReference(s.entries[user].configMap))
			}
		}
	}
}

func newestFirst(a, b *corev1.ConfigMap) int {
	if isNewer(a.Annotations[sourceVersionAnnotation], b.Annotations[sourceVersionAnnotation]) {
		return -1
	}
	return 1
}

func ownerReference(cm *corev1.ConfigMap) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: cm.Name, UID: cm.UID}
}

// copyLacksPoolUser reports whether the stored copy would not outlive its ConfigMap for some user of its pools.
func (e *entry) copyLacksPoolUser() bool {
	return slices.ContainsFunc(e.poolUsers, func(user metav1.OwnerReference) bool { return !slices.Contains(e.stored.OwnerReferences, user) })
}

// reportGone tells of each deleted ConfigMap whose pools have just been retained.
func (r *Rules) reportGone(log logr.Logger, before, state *ruleState, valid map[string]bool) {
	for _, m := range state.set[len(state.entries):] {
		valid[m.Name] = false
		if !slices.ContainsFunc(before.set, func(old ruleset.Member) bool { return old.Gone() && old.Name == m.Name }) {
			log.Error(m.Err, "A deleted ruleset's pools stay in force", "configMap", m.Name)
			about := corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: r.namespace, Name: m.Name}
			r.events.warn(about, "InvalidRuleset", "Its pools stay in force: "+strings.ReplaceAll(m.Err.Error(), "\n", " | "))
		}
	}
}
