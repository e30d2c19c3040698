package simulate

import (
	"context"
	"fmt"
	"slices"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
)

// Cluster is a snapshot in which pods can be moved, and put back. A move costs
// the same in a cluster of any size. It is for one goroutine.
type Cluster struct {
	facts      engine.Facts
	nodes      *nodeIndex
	stored     map[*Pod]*podInfo
	namespaces map[string]*podIndex
	// journal holds where each moved pod was.
	journal []move
}

type move struct {
	pod  *podInfo
	node int
}

// NewCluster starts with every pod where the snapshot has it.
func NewCluster(s *Snapshot) *Cluster {
	c := &Cluster{facts: s.Facts, nodes: newNodeIndex(s.Nodes), stored: make(map[*Pod]*podInfo, len(s.Pods)), namespaces: map[string]*podIndex{}}
	for _, pod := range s.Pods {
		c.stored[pod] = &podInfo{Pod: pod, labels: pod.Labels, node: c.nodes.find(pod.Node)}
		c.podsIn(pod.Object.Namespace).add(c.stored[pod])
	}
	return c
}

func (c *Cluster) podsIn(namespace string) *podIndex {
	if c.namespaces[namespace] == nil {
		c.namespaces[namespace] = newPodIndex()
	}
	return c.namespaces[namespace]
}

// Checkpoint returns a function that takes back every later move.
func (c *Cluster) Checkpoint() (restore func()) {
	length := len(c.journal)
	return func() {
		for _, m := range slices.Backward(c.journal[length:]) {
			m.apply()
		}
		c.journal = c.journal[:length]
	}
}

// move puts a pod on a node, or on noNode.
func (c *Cluster) move(pod *podInfo, node int) {
	c.journal = append(c.journal, move{pod, pod.node})
	move{pod, node}.apply()
}

func (m move) apply() {
	for _, g := range m.pod.groups {
		for _, t := range g.tallies {
			t.add(m.pod.node, -1)
			t.add(m.node, 1)
		}
	}
	m.pod.node = m.node
}

// Replacement is a pod as it would be made again. It starts on no node.
type Replacement struct {
	podInfo
	// Strategy says when the pod that it replaces goes.
	Strategy Strategy
	items    scheduling.Items
	fit      *nodeFit
	// usable passes fit and the pod's volumes.
	usable *nodeSet
	// volumes holds the node affinity of those that are bound.
	volumes []Obstacle
	// constraints are compiled when it first looks for a node.
	constraints []constraint
	compiled    bool
}

// NewReplacement returns a pod's replacement, with these labels and scheduling fields.
func (c *Cluster) NewReplacement(ctx context.Context, pod *Pod, labels kube.Labels, items scheduling.Items) (*Replacement, error) {
	r := &Replacement{podInfo: podInfo{Pod: pod, labels: labels, node: noNode}, items: items, fit: c.nodes.fitOf(items)}
	r.usable = r.fit.usable
	for _, claim := range pod.Template().Spec.Claims {
		volume, err := c.facts.Volume(ctx, pod.Object.Namespace, claim)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", pod.Ref(), err)
		} else if volume == nil {
			continue
		}
		reach := Obstacle{Cause: Volume, Name: claim}
		for _, term := range scheduling.TermsOf(volume.Terms) {
			reach.Items = append(reach.Items, term.Item())
		}
		r.volumes, r.usable = append(r.volumes, reach), c.nodes.both(r.usable, c.nodes.fitOf(reach.Items).selected)
	}
	return r, nil
}

// Eligible reports whether some node would take the pod if no other pod were in its way.
func (r *Replacement) Eligible() bool { return len(r.usable.members) > 0 }

// Fits reports whether the scheduler would find the pod a node now.
func (c *Cluster) Fits(r *Replacement) bool { return c.choose(r, 0) != noNode }
