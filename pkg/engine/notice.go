package engine

import (
	"fmt"
	"strconv"

	"github.com/berth-k8s/berth/pkg/engine/merge"
)

// Notice is something that the pod's owner should know: a warning to whoever
// wrote the object and, since controllers discard those, an Event.
type Notice struct {
	// Reason is one of a fixed set of CamelCase words.
	Reason string `json:"reason"`
	// Message is one line of printable text.
	Message string `json:"message"`
	// Guard is set if one of the guards acted.
	Guard bool `json:"guard,omitempty"`
}

// The reasons of guards.
const (
	reasonBoundVolume    = "BoundVolume"
	reasonVolumeConflict = "VolumeConflict"
	reasonNoZones        = "NoZones"
	reasonZoneConflict   = "ZoneConflict"
	reasonNoUsableNode   = "NoUsableNode"
)

// The reasons of other notices.
const (
	reasonBadSetting       = "BadSetting"
	reasonNodeConflict     = "NodeConflict"
	reasonNoPeers          = "NoPeers"
	reasonDaemonSet        = "NotForDaemonSet"
	reasonOverLimit        = "OverLimit"
	reasonUnknownNamespace = "UnknownNamespace"
)

const maxNotices = 24

func (r *run) warn(reason, format string, args ...any) {
	r.notify(Notice{Reason: reason, Message: fmt.Sprintf(format, args...)})
}

func (r *run) guard(reason, format string, args ...any) {
	r.notify(Notice{Reason: reason, Message: fmt.Sprintf(format, args...), Guard: true})
}

func (r *run) notify(notice Notice) {
	for _, earlier := range r.decision.Notices {
		if earlier == notice {
			return
		}
	}
	if len(r.decision.Notices) < maxNotices {
		r.decision.Notices = append(r.decision.Notices, notice)
	}
}

// reportConflicts tells of the node constraints that the merge left out.
func (r *run) reportConflicts() {
	for _, c := range r.merge.Conflicts {
		weaker, key := r.sources[c.Weaker].label, printable(c.Key)
		switch {
		case c.Volume != "":
			r.guard(reasonVolumeConflict, "%s: node constraint on %s skipped: no such node can reach volume %s", weaker, key, printable(c.Volume))
		case c.Stronger == c.Weaker:
			r.warn(reasonNodeConflict, "%s: no node can meet its own node selector and required node affinity; berth validate says why", weaker)
		case c.Stronger == merge.NoSource:
			r.warn(reasonOverLimit, "%s: required node affinity skipped: the combined terms are too large, or over %d", weaker, merge.MaxTerms)
		default:
			r.warn(reasonNodeConflict, "%s: node constraint on %s dropped: it contradicts %s; use replace to choose",
				weaker, key, r.sources[c.Stronger].label)
		}
	}
}

// printable shortens a user's text, and escapes what a terminal would obey.
func printable(text string) string {
	const maxRunes = 96
	quoted := strconv.Quote(fmt.Sprintf("%.*s", maxRunes, text))
	return quoted[1 : len(quoted)-1]
}
