package assess

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/pkg/engine/catalog"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// Hold is why a pod is not moved. The zero value is none.
type Hold struct {
	Reason HoldReason
	// Peer is the one that is not ready, or nil if it has no pod.
	Peer *simulate.Pod
	// Settling is set for a reason that should pass by itself: a budget that
	// has a ready pod to spare and has yet to count it, or a primary's label that no pod has.
	Settling bool

	// detail is a name, or someone's message.
	detail, switchover string
	remedy             Remedy
}

// HoldReason is a kind of Hold.
type HoldReason string

// The reasons.
const (
	IsPrimary      HoldReason = "primary"
	UnknownPrimary HoldReason = "unknownPrimary"
	VolumeTied     HoldReason = "volume"
	SharedClaim    HoldReason = "sharedClaim"
	NewerTemplate  HoldReason = "newerTemplate"
	Followed       HoldReason = "followed"
	NoNode         HoldReason = "noNode"
	NoBetterNode   HoldReason = "noImprovement"
	StaysPending   HoldReason = "pending"
	BarePod        HoldReason = "barePod"
	RunsOnce       HoldReason = "job"
	VirtualMachine HoldReason = "virtualMachine"
	Marked         HoldReason = "doNotDisrupt"
	LoneReplica    HoldReason = "loneReplica"
	NeededForVote  HoldReason = "quorum"
	HasLocalData   HoldReason = "emptyDir"
	PeerNotReady   HoldReason = "notReady"
	BudgetSpent    HoldReason = "disruptionBudget"
	TwoBudgets     HoldReason = "twoBudgets"
	MovedAlready   HoldReason = "movedAlready"
	// Refused is by the API server.
	Refused HoldReason = "refused"
	// ByHand is for a finding that no eviction mends, such as a DaemonSet's.
	ByHand HoldReason = "byHand"
)

// Refusal is the hold for a request that the API server refused.
func Refusal(request string, err error) Hold {
	detail := request + " was refused: " + err.Error()
	// Only the message tells. Whoever waits for a full quota could take the room that an eviction frees.
	if strings.Contains(detail, "exceeded quota: ") {
		detail += "; raise the quota by one pod's worth, and run again"
	}
	return Hold{Reason: Refused, detail: detail}
}

// harms reports whether an eviction by hand would leave some pod unable to start.
func (h Hold) harms() bool {
	return h.Reason == SharedClaim || h.Reason == NewerTemplate || h.Reason == Followed
}

func firstHold(holds ...Hold) Hold {
	for _, hold := range holds {
		if hold.Reason != "" {
			return hold
		}
	}
	return Hold{}
}

// Lines returns the hold as sentences. A command has a line of its own.
func (h Hold) Lines() []string {
	switch way := (Remedy{Switchover: h.switchover}); h.Reason {
	case ByHand:
		return slices.Concat([]string{"no eviction would mend it. Instead:"}, h.remedy.Lines())
	case IsPrimary:
		return way.operatorsWay("it is the primary, which is never evicted.")
	case UnknownPrimary:
		return way.operatorsWay("no label tells which pod is the primary, so none is evicted.")
	case PeerNotReady:
		if h.Peer == nil {
			return []string{"a peer has no pod; run again once all are ready"}
		}
		return []string{"pod " + h.Peer.Name + " is not ready; run again once all its peers are"}
	default:
		return []string{strings.Replace(holdTexts[h.Reason], "%s", h.detail, 1)}
	}
}

var holdTexts = map[HoldReason]string{
	VolumeTied:     "its volume holds it where it is; rebuild that replica on a new volume, as its operator documents",
	SharedClaim:    "it shares the ReadWriteOnce claim %s, so a replacement could not start on another node; stop all the pods that mount it, and start them again",
	NewerTemplate:  "its StatefulSet has a newer template, and for that %s",
	Followed:       "%s must run near it, and could not follow; give that pod the same rule",
	NoNode:         "its replacement would have no node: %s",
	NoBetterNode:   "its replacement might land in no better place",
	StaysPending:   "it is Pending, and its replacement would be too: %s",
	BarePod:        "no controller would make it again; create it anew from its manifest",
	RunsOnce:       "it runs to an end, and later runs get today's rules",
	VirtualMachine: "it is a virtual machine; migrate it, or stop and start it",
	Marked:         "its annotation %s asks that it be left alone",
	LoneReplica:    "it is the only replica; --allow-downtime moves it",
	NeededForVote:  "its peers have no majority without it; --allow-downtime moves it",
	HasLocalData:   "what it keeps in an emptyDir, a hostPath or an ephemeral volume would be lost; --delete-emptydir-data moves it",
	BudgetSpent:    "disruption budget %s allows no eviction",
	TwoBudgets:     "Kubernetes evicts no pod under two disruption budgets, and it has %s",
	MovedAlready:   "this run has moved it once already",
	Refused:        "%s",
}

func (h Hold) String() string { return strings.Join(h.Lines(), "\n") }

// MarshalJSON gives the reason, and the text.
func (h Hold) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Reason  HoldReason `json:"reason"`
		Message string     `json:"message"`
	}{h.Reason, h.String()})
}

// natureHold is for a pod that is never evicted, whatever its peers do.
func (m *Move) natureHold(pod *simulate.Pod) Hold {
	switch {
	case isVirtualMachine(pod):
		return Hold{Reason: VirtualMachine}
	case !pod.HasController():
		return Hold{Reason: BarePod}
	case member{Pod: pod}.runsOnce():
		return Hold{Reason: RunsOnce}
	case pod.Mark != "":
		return Hold{Reason: Marked, detail: pod.Mark}
	default:
		return Hold{}
	}
}

// primaryHold goes by the labels that the replicas have now. The pod must be among them.
func (m *Move) primaryHold(replicas []*simulate.Pod) Hold {
	pod, hold := m.among(replicas), Hold{}
	switch primacy := m.today.app.Primacy(pod.Labels); {
	case primacy == catalog.Primary:
		hold.Reason = IsPrimary
	case primacy == catalog.MayBePrimary:
		hold.Reason = UnknownPrimary
	case primacy == catalog.Replica && !slices.ContainsFunc(replicas, func(peer *simulate.Pod) bool { return leads(m.today, peer) }):
		hold.Reason, hold.Settling = UnknownPrimary, true
	default:
		return hold
	}
	hold.switchover = switchover(m.today, pod)
	return hold
}

// disruptionHold is about what the pod's users would lose. A Pending pod has none.
func (m *mover) disruptionHold(move *Move) Hold {
	pod, replicas := move.pod, len(move.replicas)
	if hold, refused := m.options.Refused[move.Workload]; refused {
		return hold
	} else if m.options.Made.Has(pod.UID) {
		return Hold{Reason: MovedAlready}
	} else if pod.IsPending() && isScheduled(pod) {
		return Hold{}
	}
	switch template, readiness := m.templates[move.Workload], readinessHold(move.peers, m.moved.Has); {
	case template != nil && int(template.Replicas) > len(m.findingOf[pod].pods):
		return Hold{Reason: PeerNotReady}
	case replicas == 1 && !m.options.AllowDowntime:
		return Hold{Reason: LoneReplica}
	case move.today.app.Votes() && !isMajority(replicas-1, replicas) && !m.options.AllowDowntime:
		return Hold{Reason: NeededForVote}
	case pod.HasLocalData && !m.options.DeleteEmptyDirData:
		return Hold{Reason: HasLocalData}
	default:
		return firstHold(readiness, m.budgetHold(pod))
	}
}

func readinessHold(peers []*simulate.Pod, replaced func(*simulate.Pod) bool) Hold {
	if i := slices.IndexFunc(peers, func(peer *simulate.Pod) bool { return !isUp(peer) && !replaced(peer) }); i >= 0 {
		return Hold{Reason: PeerNotReady, Peer: peers[i]}
	}
	return Hold{}
}

// budgetHold needs a budget to allow only one eviction, since each replacement is ready before the next.
func (m *mover) budgetHold(pod *simulate.Pod) Hold {
	switch budgets := m.snapshot.BudgetsOf(pod); {
	case len(budgets) > 1:
		names := []string{budgets[0].Name, budgets[1].Name}
		return Hold{Reason: TwoBudgets, detail: inWords([]string{slices.Min(names), slices.Max(names)})}
	case len(budgets) == 1 && budgets[0].Allowed == 0:
		up := slices.DeleteFunc(m.Matching(pod.Object.Namespace, budgets[0].Selector), func(other *simulate.Pod) bool { return !isUp(other) })
		return Hold{Reason: BudgetSpent, detail: budgets[0].Name, Settling: len(up) > budgets[0].Needed && budgets[0].Expected > 0}
	default:
		return Hold{}
	}
}
