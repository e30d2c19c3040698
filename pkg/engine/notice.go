package engine

import (
	"fmt"
	"slices"
	"strconv"
)

// Notice is something that the pod's owner should know: a warning to whoever
// wrote the object and, since controllers discard those, an Event.
type Notice struct {
	Reason Reason `json:"reason"`
	// Message is one line of printable text.
	Message string `json:"message"`
	// Guard is set if one of the guards acted.
	Guard bool `json:"guard,omitempty"`
}

// Reason is an Event's reason.
type Reason string

// The reasons of guards.
const (
	BoundVolume         Reason = "BoundVolume"
	VolumeConflict      Reason = "VolumeConflict"
	NoZones             Reason = "NoZones"
	ZoneConflict        Reason = "ZoneConflict"
	ReservedPool        Reason = "ReservedPool"
	NoUsableNode        Reason = "NoUsableNode"
	TieConflict         Reason = "TieConflict"
	ShareTied           Reason = "ShareTied"
	TieKept             Reason = "TieKept"
	PendingClaim        Reason = "PendingClaim"
	SharedClaim         Reason = "SharedClaim"
	UnusableDomain      Reason = "UnusableDomain"
	FewerZones          Reason = "FewerZones"
	ForbiddenToleration Reason = "ForbiddenToleration"
)

// The reasons of other notices.
const (
	BadSetting       Reason = "BadSetting"
	FirstShare       Reason = "FirstShare"
	NodeConflict     Reason = "NodeConflict"
	NoPeers          Reason = "NoPeers"
	NotForDaemonSet  Reason = "NotForDaemonSet"
	OverLimit        Reason = "OverLimit"
	PoolSkipped      Reason = "PoolSkipped"
	UnknownNamespace Reason = "UnknownNamespace"
)

// Notices holds each notice once, and at most maxNotices.
type Notices []Notice

const maxNotices = 24

func (n *Notices) add(reason Reason, format string, args ...any) {
	n.put(Notice{Reason: reason, Message: fmt.Sprintf(format, args...)})
}

func (n *Notices) addGuard(reason Reason, format string, args ...any) {
	n.put(Notice{Reason: reason, Message: fmt.Sprintf(format, args...), Guard: true})
}

func (n *Notices) put(notice Notice) {
	if len(*n) < maxNotices && !slices.Contains(*n, notice) {
		*n = append(*n, notice)
	}
}

// printable shortens a user's text, and escapes what a terminal would obey.
func printable(text string) string {
	const maxRunes = 96
	quoted := strconv.Quote(fmt.Sprintf("%.*s", maxRunes, text))
	return quoted[1 : len(quoted)-1]
}
