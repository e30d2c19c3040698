package assess

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine/preset"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/ruleset"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// resident is a pod that an outage could take from a workload. A DaemonSet's is none: it goes with its node.
type resident struct {
	member
	order int
	crew  *crew
	// fellows is nil for a pod that runs once, and voters unless it votes. countsIn holds every headcount that has it.
	fellows, voters *headcount
	countsIn        []*headcount
	// replacement is kept from one outage to the next, for as long as its fields stay the same.
	replacement *simulate.Replacement
	fields      scheduling.Items
}

// crew is a workload, and how many pods it has.
type crew struct {
	Workload
	pods int
	// missing counts the pods that it wants and lacks.
	missing           int
	reported, isBerth bool
}

// headcount is some peers, and how many of them are up.
type headcount struct{ size, up int }

func (d *drill) takeCensus(ctx context.Context) error {
	recogniser, crews := newRecogniser(d.policy, d.snapshot.Facts), map[Workload]*crew{}
	all := make([]resident, 0, len(d.snapshot.Pods))
	d.residents = make(map[*simulate.Pod]*resident, len(d.snapshot.Pods))
	for _, pod := range d.snapshot.Pods {
		m, err := recogniser.recognise(ctx, pod)
		if err != nil {
			return err
		} else if m.decision == nil || pod.Terminating {
			continue
		}
		inScope, c := d.snapshot.Scope == "" || d.snapshot.Scope == pod.Object.Namespace, crews[m.workload()]
		if c == nil {
			c = &crew{Workload: m.workload(), isBerth: slices.Contains(d.snapshot.Webhook.Replicas, pod)}
			c.reported, crews[c.Workload] = inScope || c.isBerth, c
		}
		if c.pods++; inScope && pod.Node != "" {
			d.inScope++
		}
		// The snapshot lacks the settings of other namespaces, so their pods return as they are.
		m.placed = m.placed && inScope
		all = append(all, resident{member: m, order: len(all), crew: c})
		d.residents[pod] = &all[len(all)-1]
	}
	for _, template := range d.snapshot.Templates {
		if c := crews[template.Ref()]; c != nil {
			c.missing = max(int(template.Replicas)-c.pods, 0)
		}
	}
	counts := map[peerKey]*headcount{}
	for i := range all {
		if r := &all[i]; r.crew.reported && !r.runsOnce() {
			if r.fellows = d.headcount(counts, r, r.peers, false); r.app.Votes() {
				r.voters = d.headcount(counts, r, r.app.Peers().Normalize(), true)
			}
		}
	}
	return nil
}

// peerKey names the pods that a selector matches. Those with no usable label go by their workload.
type peerKey struct {
	Workload
	selector string
	voting   bool
}

// headcount returns that of the pods that a selector matches, and of the resident: it may lack a label that a new pod would get.
func (d *drill) headcount(known map[peerKey]*headcount, r *resident, selector kube.Selector, voting bool) *headcount {
	key := peerKey{Workload: r.crew.Workload, voting: voting}
	if len(selector) > 0 {
		key = peerKey{Workload{Namespace: r.crew.Namespace}, string(selector.AppendJSON(nil)), voting}
	}
	count := known[key]
	if count == nil {
		count = &headcount{}
		if known[key] = count; len(selector) > 0 {
			d.countMatching(count, r.crew.Namespace, selector, voting)
		}
	}
	if !slices.Contains(r.countsIn, count) {
		count.add(r)
	}
	return count
}

func (d *drill) countMatching(count *headcount, namespace string, selector kube.Selector, voting bool) {
	var lacking []*crew
	for _, pod := range d.Matching(namespace, selector) {
		peer := d.residents[pod]
		if peer == nil || peer.runsOnce() || voting && !peer.app.Votes() {
			continue
		}
		count.add(peer)
		// A member that has no pod for now still counts towards the majority that is needed.
		if peer.crew.missing > 0 && !slices.Contains(lacking, peer.crew) {
			count.size, lacking = count.size+peer.crew.missing, append(lacking, peer.crew)
		}
	}
}

func (h *headcount) add(r *resident) {
	r.countsIn = append(r.countsIn, h)
	if h.size++; isUp(r.Pod) {
		h.up++
	}
}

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
}

func (d *drill) prevention(r *resident, verdict Verdict, lost toll, topologyKey string) Prevention {
	if verdict == Degraded {
		return Prevention{}
	}
	// Spread over so many domains, so many peers survive the loss of the fullest.
	peers, fewestDomains, survive := r.fellows, 2, func(left, _ int) bool { return left > 0 }
	if r.voters != nil {
		peers, fewestDomains, survive = r.voters, 3, isMajority
	}
	if survive(peers.size-lost[peers].size, peers.size) {
		return Prevention{Unready: true}
	} else if topologyKey == "" {
		return Prevention{}
	}
	p, census := Prevention{Preset: ruleset.SpreadAcrossZones}, d.Census(topologyKey, nil, r.fields)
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
	case topologyKey == zoneKeyOf(r.presets):
	case p.Domains > 0:
		return Prevention{} // The label is more likely a pool's than a failure domain's.
	default:
		p.ZoneKey = topologyKey
	}
	for _, has := range r.presets {
		if r.placed && has.TopologyKey == topologyKey && preset.Hard(has.Chosen) && !preset.Gathers(has.Chosen) {
			p.Preset, p.InForce = has.Chosen, true
		}
	}
	return p
}

func (p Prevention) String() string {
	if p.Unready {
		return "its other replicas being ready"
	}
	var needs []string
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
