package assess

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/engine/preset"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// Breach is a group of peers whose real spread breaks a hard preset.
type Breach struct {
	Preset      ruleset.Preset `json:"preset"`
	Source      string         `json:"source"`
	TopologyKey string         `json:"topologyKey"`
	Peers       string         `json:"peers"`
	Detail      string         `json:"detail"`
	// Domains counts the peers. For a node preset it leaves out empty nodes.
	Domains []Domain `json:"domains"`
	// Move is a pod whose replacement would help, and Tied says that a volume
	// would bring it back to where it is.
	Move string `json:"move"`
	Tied bool   `json:"tied"`
}

// Domain is a zone or a node, and the pods in it.
type Domain struct {
	Name string `json:"name"`
	Pods int    `json:"pods"`
}

// foundBreach waits until every pod has its finding.
type foundBreach struct {
	Breach
	foundIn *Finding
	// move is the position of Move.
	move int
}

type group struct {
	preset             ruleset.Preset
	topologyKey, peers string
}

func (a *auditor) checkPresets(ctx context.Context, f *Finding, subject *Subject, o *outcome) error {
	for _, p := range o.presets {
		if !preset.Hard(p.Form) || p.Overridden {
			continue
		}
		peers, twinKey := wholeGroup(p.Peers, subject.Object.Labels)
		g := group{p.Form, p.TopologyKey, selectorText(peers)}
		if a.checked[g] {
			continue
		}
		a.checked[g] = true
		members := a.members(peers, twinKey)
		if len(members) < 2 {
			continue
		}
		c := a.census(p.TopologyKey, members, a.nodes.fitOf(o.after).usable)
		detail, surplus := c.breach(&p)
		if detail == "" {
			continue
		}
		breach := foundBreach{foundIn: f, Breach: Breach{
			Preset: p.Form, Source: p.Source.Name, TopologyKey: p.TopologyKey, Peers: g.peers, Detail: detail, Domains: c.domains(p.Form.ZoneLevel()),
		}}
		// A pod with no volume is the easiest to move.
		for _, position := range slices.Backward(surplus) {
			volumes, err := a.nodes.volumeFilters(ctx, a.facts, a.pods[position])
			if err != nil {
				return err
			}
			if tied := c.confines(passing(a.nodes.every, volumes)) && len(volumes) > 0; breach.Move == "" || breach.Tied && !tied {
				breach.move, breach.Move, breach.Tied = position, a.pods[position].Object.Name, tied
			}
		}
		a.breaches = append(a.breaches, breach)
	}
	return nil
}

// wholeGroup puts back what a VM's selector leaves out: itself and its
// migration twin. It returns the label that twins share.
func wholeGroup(peers kube.Selector, labels kube.Labels) (_ kube.Selector, twinKey string) {
	if unmet := peers.FirstUnmet(labels); unmet != nil && unmet.Op == kube.NotEquals {
		return peers.Without(unmet.Key), unmet.Key
	}
	return peers, ""
}

// members returns the peers that have a node, twins counting as one.
func (a *auditor) members(peers kube.Selector, twinKey string) []int {
	var members []int
	seen := map[string]bool{}
	for position := range a.selected(peers) {
		twin, hasTwin := a.pods[position].labels.Lookup(twinKey)
		if a.nodeOf[position] != noNode && (!hasTwin || !seen[twin]) {
			members, seen[twin] = append(members, position), true
		}
	}
	return members
}

// census is where some pods are, among the domains of one key.
type census struct {
	*topology
	pods map[int][]int
	// open marks the domains that a new pod could go to.
	open      []bool
	openCount int
}

func (l *layout) census(topologyKey string, pods []int, usable nodeSet) *census {
	c := &census{topology: l.nodes.topology(topologyKey), pods: map[int][]int{}}
	c.open, c.openCount = c.domainsOf(usable)
	for _, position := range pods {
		if node := l.nodeOf[position]; c.labelled.has(node) {
			c.pods[c.domainOf[node]] = append(c.pods[c.domainOf[node]], position)
		}
	}
	return c
}

func (c *census) confines(nodes nodeSet) bool {
	_, domains := c.domainsOf(nodes)
	return domains <= 1
}

func (c *census) domains(withEmpty bool) []Domain {
	domains := []Domain{}
	for domain, name := range c.names {
		if pods := len(c.pods[domain]); pods > 0 || withEmpty && c.open[domain] {
			domains = append(domains, Domain{name, pods})
		}
	}
	slices.SortFunc(domains, func(a, b Domain) int { return strings.Compare(a.Name, b.Name) })
	return domains
}

// extremes returns the fullest of the domains that count, and the size of the
// emptiest of those that are occupied.
func (c *census) extremes(counts func(domain int) bool) (fullest, least, occupied int) {
	fullest = noDomain
	for domain, pods := range c.pods {
		if !counts(domain) {
			continue
		}
		if most := len(c.pods[fullest]); len(pods) > most || len(pods) == most && domain < fullest {
			fullest = domain
		}
		if occupied++; occupied == 1 || len(pods) < least {
			least = len(pods)
		}
	}
	return fullest, least, occupied
}

// breach says how the pods break a preset, if they do, and which are too many.
func (c *census) breach(p *engine.PresetInForce) (detail string, surplus []int) {
	fullest, _, occupied := c.extremes(func(int) bool { return true })
	switch {
	case p.Form == ruleset.SingleZone && occupied > 1:
		for domain, pods := range c.pods {
			if domain != fullest {
				surplus = append(surplus, pods...)
			}
		}
		slices.Sort(surplus)
		return fmt.Sprintf("the pods are in %d zones", occupied), surplus
	case p.Form == ruleset.OnePerNode && len(c.pods[fullest]) > 1:
		return fmt.Sprintf("%d pods share %s", len(c.pods[fullest]), c.names[fullest]), c.pods[fullest]
	case p.Form == ruleset.SpreadAcrossZones || p.Form == ruleset.SpreadAcrossNodes:
		return c.skew(p)
	default:
		return "", nil
	}
}

// skew looks only at the domains that a new pod could go to: a zone that is
// tainted or lost is no fault of the group's.
func (c *census) skew(p *engine.PresetInForce) (detail string, surplus []int) {
	fullest, least, occupied := c.extremes(func(domain int) bool { return c.open[domain] })
	if occupied < c.openCount {
		least = 0
	}
	most := len(c.pods[fullest])
	if most-least <= int(p.MaxSkew) {
		return "", nil
	}
	return fmt.Sprintf("%s has %d pods and another has %d, and maxSkew is %d", c.names[fullest], most, least, p.MaxSkew), c.pods[fullest]
}
