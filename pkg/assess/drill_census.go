package assess

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/engine/catalog"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// resident is a pod that an outage could take from a workload. A DaemonSet's is none: it goes with its node.
// It keeps little of its decision, since a drill holds every pod's.
type resident struct {
	*simulate.Pod
	order int
	crew  *crew
	*kin
	// placed is set if Berth would place its replacement, and guarded if a guard has a say in that.
	placed, guarded, primary bool
	// countsIn holds every headcount that has it.
	countsIn []*headcount
	// replacement is nil unless some outage takes its node.
	replacement *simulate.Replacement
}

// crew is a workload, and how many pods it has.
type crew struct {
	Workload
	pods int
	// missing counts the pods that it wants and lacks.
	missing           int
	reported, isBerth bool
}

// kin is who some replicas' peers are.
type kin struct {
	// peers may be a group of several applications. electorate is nil unless the replicas vote.
	peers, electorate kube.Selector
	votes, runsOnce   bool
	// fellows is nil for pods that run once, and voters unless they vote.
	fellows, voters *headcount
}

// headcount is some peers, and how many of them are up.
type headcount struct{ size, up int }

// takeCensus makes a replacement for each pod on the nodes at risk. Unless a webhook places those, they are as the pods are now.
func (d *drill) takeCensus(ctx context.Context, atRisk sets.Set[string], places bool) error {
	all, crews := make([]resident, 0, len(d.snapshot.Pods)), map[Workload]*crew{}
	d.residents = make(map[*simulate.Pod]*resident, len(d.snapshot.Pods))
	var kins recent[*decision, *kin]
	for _, pod := range d.snapshot.Pods {
		m, err := d.recogniser.recognise(ctx, pod)
		if err != nil {
			return err
		} else if m.decision == nil || pod.Terminating {
			continue
		}
		inScope := d.snapshot.Scope == "" || d.snapshot.Scope == pod.Object.Namespace
		if inScope && pod.Node != "" {
			d.inScope++
		}
		// Bare pods share a decision, but if they have no label they are no kin.
		k := kins[m.decision]
		if k == nil || len(k.peers) == 0 {
			k = kinOf(m)
			kins.put(m.decision, k)
		}
		all = append(all, resident{
			Pod: pod, order: len(all), crew: d.enrol(crews, m, inScope), kin: k, primary: m.app.Primacy(pod.Labels) == catalog.Primary,
			// The snapshot lacks the settings of other namespaces, so their pods return as they are.
			placed: m.placed && inScope && places, guarded: slices.ContainsFunc(m.notices, func(n engine.Notice) bool { return n.Guard }),
		})
		r := &all[len(all)-1]
		if d.residents[pod] = r; !atRisk.Has(pod.Node) {
			continue
		} else if !r.placed {
			m.decision = asStored(pod)
		}
		if r.replacement, err = d.replacement(ctx, pod, m.decision); err != nil {
			return err
		}
		d.Prepare(r.replacement)
	}
	for _, template := range d.snapshot.Templates {
		if c := crews[template.Ref()]; c != nil {
			c.missing = max(int(template.Replicas)-c.pods, 0)
		}
	}
	d.countHeads(all)
	return nil
}

func kinOf(m member) *kin {
	k := &kin{peers: m.peers, votes: m.app.Votes(), runsOnce: m.runsOnce()}
	if k.votes {
		k.electorate = m.app.Peers().Normalize()
	}
	return k
}

func (d *drill) enrol(crews map[Workload]*crew, m member, inScope bool) *crew {
	c := crews[m.workload()]
	if c == nil {
		c = &crew{Workload: m.workload(), isBerth: slices.Contains(d.snapshot.Webhook.Replicas, m.Pod)}
		c.reported, crews[c.Workload] = inScope || c.isBerth, c
	}
	c.pods++
	return c
}

// peerKey names the pods that a selector matches. Those with no usable label go by their workload.
type peerKey struct {
	Workload
	selector string
	voting   bool
}

func (d *drill) countHeads(all []resident) {
	known := map[peerKey]*headcount{}
	headcountOf := func(c *crew, selector kube.Selector, voting bool) *headcount {
		key := peerKey{Workload: c.Workload, voting: voting}
		if len(selector) > 0 {
			key = peerKey{Workload{Namespace: c.Namespace}, selectorText(selector), voting}
		}
		if known[key] == nil {
			known[key] = d.countMatching(c.Namespace, selector, voting)
		}
		return known[key]
	}
	for i := range all {
		r := &all[i]
		if !r.crew.reported || r.runsOnce {
			continue
		}
		if r.fellows == nil {
			if r.fellows = headcountOf(r.crew, r.peers, false); r.votes {
				r.voters = headcountOf(r.crew, r.electorate, true)
			}
			r.peers, r.electorate = nil, nil // They would outweigh the rest.
		}
		// It may lack a label that a new pod would get.
		for _, own := range []*headcount{r.fellows, r.voters} {
			if own != nil && !slices.Contains(r.countsIn, own) {
				own.add(r)
			}
		}
	}
}

func (d *drill) countMatching(namespace string, selector kube.Selector, voting bool) *headcount {
	count := &headcount{}
	if len(selector) == 0 {
		return count
	}
	var lacking []*crew
	for _, pod := range d.Matching(namespace, selector) {
		peer := d.residents[pod]
		if peer == nil || peer.runsOnce || voting && !peer.votes {
			continue
		}
		count.add(peer)
		// A member that has no pod for now still counts towards the majority that is needed.
		if peer.crew.missing > 0 && !slices.Contains(lacking, peer.crew) {
			count.size, lacking = count.size+peer.crew.missing, append(lacking, peer.crew)
		}
	}
	return count
}

func (h *headcount) add(r *resident) {
	r.countsIn = append(r.countsIn, h)
	if h.size++; isUp(r.Pod) {
		h.up++
	}
}
