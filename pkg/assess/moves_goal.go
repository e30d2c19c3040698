package assess

import (
	"context"
	"fmt"
	"slices"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/engine/preset"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/ruleset"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// Motive is why a pod should move. The zero value is for a node that its new fields speak against in some other way.
type Motive struct {
	// Pending is set for a pod that has no node, Unmet for one whose node fails that, and Preset for one too many where it is.
	Pending bool
	Unmet   *Value
	Preset  ruleset.Preset
	// NoSlot is set for a pod whose replacement will get one.
	NoSlot bool
}

func (m Motive) String() string {
	switch {
	case m.Pending:
		return "Pending under other rules"
	case m.NoSlot:
		return "needs a slot, for its share"
	case m.Unmet != nil:
		return fmt.Sprint("needs ", *m.Unmet)
	case m.Preset != "":
		return "breaks " + string(m.Preset)
	default:
		return "today's rules want it elsewhere"
	}
}

// MarshalText makes it a phrase in JSON.
func (m Motive) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// goal is where a replacement must be, to be an improvement.
type goal struct {
	Motive
	// improves is nil if any node that it fits will do. topologyKey is set if it must change domain.
	improves    func(*simulate.Node) bool
	topologyKey string
	// mustHold is set if no preference steers it, so that every node that it fits must be an improvement.
	mustHold bool
}

// goalOf takes a pod that the audit found misplaced. It returns nil if the moves so far have mended that.
func (m *mover) goalOf(ctx context.Context, pod *simulate.Pod) (*goal, error) {
	today, err := m.rules.decide(ctx, pod)
	node := m.NodeOf(pod)
	if err != nil {
		return nil, err
	} else if node == nil {
		return &goal{Motive: Motive{Pending: pod.IsPending()}}, nil
	} else if _, dealt := m.rules.slots[pod.Ref()]; dealt {
		return &goal{Motive: Motive{NoSlot: true}}, nil
	} else if unmet := unmetOn(&node.Node, today.after); unmet != nil {
		return &goal{Motive: Motive{Unmet: unmet}}, nil
	}
	if unmet, err := m.unmetAmongPods(ctx, &auditedPod{Pod: pod, today: today}); unmet != nil || err != nil {
		return &goal{Motive: Motive{Unmet: unmet}}, err
	}
	m.checked, m.crowded = map[peerGroup]bool{}, map[crowding]bool{}
	if wanted, err := m.wouldMove(ctx, &auditedPod{Pod: pod, today: today}, &node.Node); !wanted || err != nil {
		return nil, err
	}
	for i := range today.presets {
		if spread := m.spreadOf(presetCheck{&today.presets[i], pod, today.after}); slices.Contains(spread.surplus(), pod) {
			return spread.goalFor(node, today), nil
		}
	}
	preferred := asRequired(scheduling.Diff(storedFields(pod), today.after).Added[scheduling.NodePreferred])
	if unmetOn(&node.Node, preferred) == nil {
		preferred = nil
	}
	return &goal{improves: func(other *simulate.Node) bool {
		return other.Name != node.Name && unmetOn(&other.Node, preferred) == nil
	}}, nil
}

// spread is how some peers stand under a preset, after the moves so far.
type spread struct {
	*engine.PresetInForce
	Imbalance
	domains []simulate.Domain
	// pods is nil unless they break it.
	pods map[string]int
}

func (m *mover) spreadOf(check presetCheck) *spread {
	census := m.censusFor(check)
	imbalance, surplus := surplusOf(&census, check.PresetInForce)
	s := &spread{PresetInForce: check.PresetInForce, Imbalance: imbalance}
	if surplus != nil {
		s.domains, s.pods = census.Occupied, map[string]int{}
		slices.SortStableFunc(s.domains, func(a, b simulate.Domain) int { return len(b.Pods) - len(a.Pods) })
		for _, d := range s.domains {
			s.pods[d.Name] = len(d.Pods)
		}
	}
	return s
}

// surplus returns the pods of each domain that has too many, the fullest first.
func (s *spread) surplus() (pods []*simulate.Pod) {
	for _, d := range s.domains {
		tooMany := d.Open && len(d.Pods)-s.Least > s.Imbalance.MaxSkew
		if preset.Gathers(s.Form) {
			tooMany = d.Name != s.Fullest.Name
		} else if s.Form == ruleset.OnePerNode {
			tooMany = len(d.Pods) > 1
		}
		if tooMany {
			pods = append(pods, d.Pods...)
		}
	}
	return pods
}

// goalFor takes the node of a pod in the surplus, and the decision for its replacement.
func (s *spread) goalFor(from *simulate.Node, today *decision) *goal {
	crowd := s.pods[from.Labels.Get(s.TopologyKey)]
	return &goal{
		Motive: Motive{Preset: s.Chosen}, topologyKey: s.TopologyKey,
		improves: func(node *simulate.Node) bool {
			domain, labelled := node.Labels.Lookup(s.TopologyKey)
			if preset.Gathers(s.Form) {
				return domain == s.Fullest.Name
			}
			return labelled && s.pods[domain]+1 < crowd
		},
		mustHold: !slices.ContainsFunc(today.presets, func(own engine.PresetInForce) bool {
			return own.TopologyKey == s.TopologyKey && preset.Soft(own.Form) == preset.Soft(s.Form) && (!preset.Hard(own.Form) || preset.Gathers(own.Form))
		}),
	}
}
