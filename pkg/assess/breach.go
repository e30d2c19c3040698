package assess

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/engine/preset"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/ruleset"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// Breach is a group of peers whose real spread breaks a hard preset.
type Breach struct {
	Preset      ruleset.Preset `json:"preset"`
	Source      string         `json:"source"`
	TopologyKey string         `json:"topologyKey"`
	Peers       string         `json:"peers"`
	Detail      Imbalance      `json:"detail"`
	// Domains counts the peers. For a node preset it leaves out empty nodes.
	Domains []Domain `json:"domains"`
	// Move is a pod whose replacement would help, and Tied says that a volume
	// would bring it back to where it is.
	Move string `json:"move"`
	Tied bool   `json:"tied"`

	foundIn *Finding
	move    *simulate.Pod
	check   presetCheck
}

// presetCheck is a preset, with a pod that has it and the fields that say which domains are open.
type presetCheck struct {
	*engine.PresetInForce
	pod   *simulate.Pod
	items scheduling.Items
}

func (s *simulation) censusFor(check presetCheck) simulate.Census {
	peers, twinKey := wholeGroup(check.Peers, check.pod.Object.Labels)
	return s.Census(check.TopologyKey, withoutTwins(s.Select(check.pod.Object.Namespace, peers), twinKey), check.items)
}

// Domain is a zone or a node, and the pods in it.
type Domain struct {
	Name string `json:"name"`
	Pods int    `json:"pods"`
}

// Imbalance is how a group's pods stand, in the terms of one preset.
type Imbalance struct {
	Preset  ruleset.Preset
	Fullest Domain
	// Least is the size of the emptiest domain, and Occupied how many have a pod.
	Least, Occupied, MaxSkew int
}

func (i Imbalance) String() string {
	switch i.Preset {
	case ruleset.SingleZone:
		return fmt.Sprintf("the pods are in %d zones", i.Occupied)
	case ruleset.OnePerNode:
		return fmt.Sprintf("%d pods share %s", i.Fullest.Pods, i.Fullest.Name)
	default:
		return fmt.Sprintf("%s has %d pods and another has %d, and maxSkew is %d", i.Fullest.Name, i.Fullest.Pods, i.Least, i.MaxSkew)
	}
}

// MarshalText makes it a sentence in JSON.
func (i Imbalance) MarshalText() ([]byte, error) { return []byte(i.String()), nil }

type peerGroup struct {
	preset                               ruleset.Preset
	namespace, topologyKey, peers, share string
}

// crowding is a pod that is one too many for a preset where it is.
type crowding struct {
	pod    *simulate.Pod
	preset ruleset.Preset
}

func (a *auditor) checkPresets(ctx context.Context, f *Finding, pod *simulate.Pod, intended *decision) error {
	for i := range intended.presets {
		p := &intended.presets[i]
		if !preset.Hard(p.Form) || p.Overridden {
			continue
		}
		if b, surplus := a.checkGroup(pod, p, intended.after); surplus != nil {
			b.foundIn = f
			if err := a.chooseMove(ctx, &b, surplus, intended); err != nil {
				return err
			}
			a.breaches = append(a.breaches, b)
		}
	}
	return nil
}

// checkGroup returns the surplus of a pod's peers only at its first call for them.
func (a *auditor) checkGroup(pod *simulate.Pod, p *engine.PresetInForce, items scheduling.Items) (_ Breach, surplus []*simulate.Pod) {
	peers, _ := wholeGroup(p.Peers, pod.Object.Labels)
	g := peerGroup{p.Form, pod.Object.Namespace, p.TopologyKey, selectorText(peers), p.Share}
	if a.checked[g] {
		return Breach{}, nil
	}
	a.checked[g] = true
	check := presetCheck{p, pod, items}
	census := a.censusFor(check)
	imbalance, surplus := surplusOf(&census, p)
	if surplus == nil {
		return Breach{}, nil
	}
	for _, peer := range surplus {
		a.crowded[crowding{peer, p.Form}] = true
	}
	return Breach{
		Preset: p.Form, Source: p.Source.Name, TopologyKey: p.TopologyKey, Peers: g.peers, Detail: imbalance, Domains: domainsOf(census, p.Form.ZoneLevel()),
		check: check,
	}, surplus
}

// chooseMove prefers a pod that no volume ties, and then one that is not the primary.
func (a *auditor) chooseMove(ctx context.Context, b *Breach, surplus []*simulate.Pod, made *decision) error {
	for _, peer := range slices.Backward(surplus) {
		r, err := a.NewReplacement(ctx, peer, peer.Labels, nil)
		if err != nil {
			return err
		}
		if tied := a.Tied(r, b.TopologyKey); b.move == nil || b.Tied && !tied || b.Tied == tied && leads(made, b.move) {
			b.move, b.Move, b.Tied = peer, peer.Name, tied
		}
	}
	return nil
}

// breaksPreset must follow checkPresets.
func (a *auditor) breaksPreset(p *auditedPod) bool {
	return slices.ContainsFunc(p.intended.presets, func(in engine.PresetInForce) bool { return preset.Hard(in.Form) && a.crowded[crowding{p.Pod, in.Form}] })
}

// isCrowded holds a soft preset to what it aims at.
func (a *auditor) isCrowded(pod *simulate.Pod, soft *engine.PresetInForce, items scheduling.Items) bool {
	a.checkGroup(pod, soft, items)
	return a.crowded[crowding{pod, soft.Form}]
}

// wholeGroup puts back what a VM's selector leaves out: itself and its
// migration twin. It returns the label that twins share.
func wholeGroup(peers kube.Selector, labels kube.Labels) (_ kube.Selector, twinKey string) {
	if unmet := peers.FirstUnmet(labels); unmet != nil && unmet.Op == kube.NotEquals {
		return peers.Without(unmet.Key), unmet.Key
	}
	return peers, ""
}

func withoutTwins(pods []*simulate.Pod, twinKey string) []*simulate.Pod {
	seen := map[string]bool{}
	return slices.DeleteFunc(pods, func(pod *simulate.Pod) bool {
		twin, hasTwin := pod.Labels.Lookup(twinKey)
		repeated := hasTwin && seen[twin]
		seen[twin] = true
		return repeated
	})
}

func domainsOf(census simulate.Census, withEmpty bool) []Domain {
	domains := []Domain{}
	for _, d := range census.Occupied {
		domains = append(domains, Domain{d.Name, len(d.Pods)})
	}
	if withEmpty {
		for _, name := range census.OpenNames() {
			domains = append(domains, Domain{Name: name})
		}
	}
	slices.SortStableFunc(domains, func(a, b Domain) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(domains, func(a, b Domain) bool { return a.Name == b.Name })
}

// surplusOf returns the pods that are too many for a preset where they are, if any.
func surplusOf(census *simulate.Census, p *engine.PresetInForce) (_ Imbalance, surplus []*simulate.Pod) {
	domains, spreads := census.Occupied, !preset.Gathers(p.Form) && p.Form != ruleset.OnePerNode
	if spreads {
		// A zone that is tainted or lost is no fault of the group's.
		domains = slices.DeleteFunc(slices.Clone(domains), func(d simulate.Domain) bool { return !d.Open })
	}
	if len(domains) == 0 {
		return Imbalance{}, nil
	}
	bySize := func(a, b simulate.Domain) int { return len(a.Pods) - len(b.Pods) }
	fullest := slices.MaxFunc(domains, bySize)
	i := Imbalance{Preset: p.Form, Fullest: Domain{fullest.Name, len(fullest.Pods)}, Occupied: len(domains), MaxSkew: int(p.MaxSkew)}
	if len(domains) >= census.OpenCount() {
		i.Least = len(slices.MinFunc(domains, bySize).Pods)
	}
	switch {
	case preset.Gathers(p.Form):
		for _, d := range domains {
			if d.Name != fullest.Name {
				surplus = append(surplus, d.Pods...)
			}
		}
		slices.SortFunc(surplus, func(a, b *simulate.Pod) int { return a.Ref().Compare(b.Ref()) })
	case spreads && i.Fullest.Pods-i.Least > i.MaxSkew, !spreads && i.Fullest.Pods > 1:
		surplus = fullest.Pods
	}
	return i, surplus
}
