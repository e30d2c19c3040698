package cluster

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-k8s/berth/pkg/ruleset"
)

// restoreWindow is how long a copy from a backup waits for its ConfigMap.
const restoreWindow = time.Hour

// orphan is a last good copy whose ConfigMap is gone, unlabelled, or has another UID.
type orphan struct {
	*corev1.ConfigMap
	// abandoned says that it outlived its ConfigMap, or its use. Any other may
	// come from a backup, whose restore gives every object a new UID.
	abandoned bool
	// holdsPool says that a pool in use is defined nowhere else.
	holdsPool bool
}

// isDue reports whether to delete it. A restore drops owner references; with
// one, the garbage collector would not let it wait either.
func (o orphan) isDue() bool {
	return !o.holdsPool && (o.abandoned || len(o.OwnerReferences) > 0 || time.Since(o.CreationTimestamp.Time) > restoreWindow)
}

// orphansIn finds the orphans among the ConfigMaps that follow s.
func (s *ruleState) orphansIn(configMaps map[string]*corev1.ConfigMap) map[string]orphan {
	orphans := map[string]orphan{}
	for name, cm := range configMaps {
		if isLastGood(cm) {
			before := s.orphans[name]
			orphans[name] = orphan{ConfigMap: cm, abandoned: before.abandoned && before.UID == cm.UID}
		}
	}
	for _, e := range s.entries {
		if o, found := orphans[lastGoodName(e.Name, e.configMap.UID)]; found {
			orphans[o.Name] = orphan{ConfigMap: o.ConfigMap, abandoned: true}
		}
	}
	for _, cm := range configMaps {
		if isRuleset(cm) {
			delete(orphans, lastGoodName(cm.Name, cm.UID))
		}
	}
	return orphans
}

// isLastGood knows a copy by its name and annotation, so also when it has lost its label.
func isLastGood(cm *corev1.ConfigMap) bool {
	format, labelled := cm.Labels[ruleset.LastGoodLabel]
	if isRuleset(cm) || labelled {
		return !isRuleset(cm) && format == lastGoodFormat
	}
	return cm.Name == lastGoodName(stemOfCopy(cm.Name), types.UID(cm.Annotations[sourceUIDAnnotation]))
}

// restoredCopies returns, by stem, the newest orphan that a ConfigMap of that name may inherit.
func restoredCopies(orphans map[string]orphan) map[string]*corev1.ConfigMap {
	restored := map[string]*corev1.ConfigMap{}
	for name, o := range orphans {
		stem := stemOfCopy(name)
		if rival := restored[stem]; !o.abandoned &&
			(rival == nil || isNewer(o.Annotations[sourceVersionAnnotation], rival.Annotations[sourceVersionAnnotation])) {
			restored[stem] = o.ConfigMap
		}
	}
	return restored
}
