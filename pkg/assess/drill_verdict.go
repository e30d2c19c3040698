package assess

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine/preset"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// toll is what one outage takes from each headcount.
type toll map[*headcount]headcount

func (t toll) add(r *resident) {
	for _, h := range r.countsIn {
		lost := t[h]
		if lost.size++; isUp(r.Pod) {
			lost.up++
		}
		t[h] = lost
	}
}

func (t toll) verdictOn(r *resident) Verdict {
	switch {
	case r.fellows != nil && r.fellows.up == t[r.fellows].up:
		return Down
	case r.voters != nil && !isMajority(r.voters.up-t[r.voters].up, r.voters.size):
		return QuorumLost
	default:
		return Degraded
	}
}

func isMajority(some, of int) bool { return 2*some > of }

// Prevention is what would have kept a workload up.
type Prevention struct {
	// Unready is set if it would do that the peers elsewhere were ready. Nothing else is set then.
	Unready bool
	Preset  ruleset.Preset
	// ZoneKey is set if the preset must spread over another label than it does.
	ZoneKey string
	// InForce is set if the preset is, and the pods stand otherwise.
	InForce bool
	// Replicas and Domains are how many it takes, if there are too few.
	Replicas, Domains int
	// Controller is set for a bare pod, and OwnVolumes if a claim that all replicas mount would keep them together.
	Controller, OwnVolumes bool
}

func (d *drill) prevention(ctx context.Context, r *resident, lost toll, topologyKey string) (Prevention, error) {
	// Spread over so many domains, so many peers survive the loss of the fullest.
	peers, fewestDomains, survive := r.fellows, 2, func(left, _ int) bool { return left > 0 }
	if r.voters != nil {
		peers, fewestDomains, survive = r.voters, 3, isMajority
	}
	if survive(peers.size-lost[peers].size, peers.size) {
		return Prevention{Unready: true}, nil
	} else if topologyKey == "" || isVirtualMachine(r.Pod) || r.Object.Spec.NodeName != "" {
		return Prevention{}, nil
	}
	made, err := d.decisionFor(ctx, r)
	if err != nil {
		return Prevention{}, err
	}
	p, census := Prevention{Preset: ruleset.SpreadAcrossZones}, d.Census(topologyKey, nil, made.after)
	p.Controller = !r.HasController()
	if p.OwnVolumes, err = d.sharesTyingClaim(ctx, r, topologyKey); err != nil {
		return Prevention{}, err
	}
	domains := max(census.OpenCount(), fewestDomains)
	if census.OpenCount() < fewestDomains {
		p.Domains = fewestDomains
	}
	for size := peers.size; !survive(size-(size+domains-1)/domains, size); p.Replicas = size {
		size++
	}
	switch {
	case topologyKey == corev1.LabelHostname && domains >= max(peers.size, p.Replicas):
		p.Preset = ruleset.OnePerNode
	case topologyKey == corev1.LabelHostname:
		p.Preset = ruleset.SpreadAcrossNodes
	case topologyKey == zoneKeyOf(made.presets):
	case p.Domains > 0:
		return Prevention{}, nil // The label is more likely a pool's than a failure domain's.
	default:
		p.ZoneKey = topologyKey
	}
	for _, has := range made.presets {
		if has.TopologyKey == topologyKey && preset.Hard(has.Chosen) && !preset.Gathers(has.Chosen) {
			p.Preset, p.InForce = has.Chosen, true
		}
	}
	return p, nil
}

// sharesTyingClaim reports whether a pod's claim is every replica's, and keeps them on one node or in one domain.
func (d *drill) sharesTyingClaim(ctx context.Context, r *resident, topologyKey string) (bool, error) {
	if !r.Object.Controller.Is(kube.KindReplicaSet) {
		return false, nil
	}
	claims, err := oneNodeClaims(ctx, d.snapshot.Facts, r.Pod)
	return claims != nil || d.Tied(r.replacement, topologyKey), err
}

func (p Prevention) String() string {
	if p.Unready {
		return "its other replicas being ready"
	}
	var needs []string
	if p.Controller {
		needs = append(needs, "a workload in place of the pod")
	}
	if p.OwnVolumes {
		needs = append(needs, "a volume for each replica")
	}
	if p.Replicas > 0 {
		needs = append(needs, fmt.Sprintf("%d replicas", p.Replicas))
	}
	if p.Domains > 0 && p.Preset.ZoneLevel() {
		needs = append(needs, fmt.Sprintf("nodes for it in %d zones", p.Domains))
	} else if p.Domains > 0 {
		needs = append(needs, fmt.Sprintf("%d nodes for it", p.Domains))
	}
	switch {
	case p.InForce && len(needs) == 0:
		return fmt.Sprintf("moving its pods to follow %s, which is in force", p.Preset)
	case p.InForce:
	case p.ZoneKey != "":
		needs = append(needs, fmt.Sprintf("%s with zoneKey %s", p.Preset, p.ZoneKey))
	case p.Preset != "":
		needs = append(needs, string(p.Preset))
	}
	return inWords(needs)
}

// MarshalText makes it a phrase in JSON.
func (p Prevention) MarshalText() ([]byte, error) { return []byte(p.String()), nil }
