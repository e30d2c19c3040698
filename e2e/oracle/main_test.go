// Package oracle holds plan and the engine against the real scheduler, on
// clusters, workloads, volumes and rules that it generates from a seed:
//
//  1. What plan calls stranded stays Pending, and what it calls fine is bound.
//  2. The API server accepts every placed pod, and an update to it.
//  3. Unless a rule is enforced, a pod that binds without Berth and not with it only waits for room or for a node.
package oracle

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-k8s/berth/pkg/assess"
)

var (
	firstCase = flag.Int("first", 0, "the number of the first case, which is its seed")
	caseCount = flag.Int("cases", 1000, "how many cases to run")
	timeLimit = flag.Duration("for", 100*time.Second, "start no more cases after so long; 0 is no limit")
)

// testCase is some workloads, and a change of rules.
type testCase struct {
	number          int
	workloads       []*workload
	today, proposed []string
	// order interleaves its rollouts.
	order *rand.Rand

	// before describes the workloads under today's rules, and pending holds the pods that had no node then.
	before            []string
	pending           []*corev1.Pod
	bindsWithoutBerth bool
	plans             []*assess.PlanReport
	// changes says whose pods admission now gives other fields.
	changes map[*workload]bool
}

func (c *testCase) slot() int { return c.number % slots }

func (c *testCase) enforces() bool {
	return strings.Contains(strings.Join(c.proposed, ""), "enforce: true")
}

// counts is what a run has checked and found, by kind.
type counts struct {
	lock   sync.Mutex
	byKind map[string]int
}

func (c *counts) count(kind string) {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.byKind[kind]++
}

// batch is the cases that share a set of nodes.
type batch struct {
	*stage
	*counts
	mark  string
	nodes []*corev1.Node
	// nodeNames are those of all that exist.
	nodeNames []string
	cases     []*testCase
}

func TestAgainstTheScheduler(t *testing.T) {
	b := &batch{stage: newStage(t), counts: &counts{byKind: map[string]int{}}, nodeNames: []string{"first-a1"}}
	start, next, end := time.Now(), *firstCase, *firstCase+*caseCount
	for next < end && (*timeLimit == 0 || time.Since(start) < *timeLimit) {
		number := next / slots
		b.mark, b.nodes, b.cases = fmt.Sprint("batch-", number), generateNodes(number), nil
		for ; next < min(end, (number+1)*slots); next++ {
			b.cases = append(b.cases, generateCase(next, b.nodes))
		}
		b.run()
	}
	t.Logf("%d cases in %s", next-*firstCase, time.Since(start).Round(time.Second))
	for _, kind := range slices.Sorted(maps.Keys(b.byKind)) {
		t.Logf("%6d %s", b.byKind[kind], kind)
	}
}

func (b *batch) run() {
	var today, proposed []string
	for _, c := range b.cases {
		today, proposed, c.changes = append(today, c.today...), append(proposed, c.proposed...), map[*workload]bool{}
	}
	all := slices.Clone(b.cases)
	b.each(func(s *stage, c *testCase) {
		for _, w := range c.workloads {
			s.create(w)
		}
	})
	b.changeNodes(b.mark, b.nodes, b.nodeNames)
	b.nodeNames = namesOf(b.nodes)
	b.setRules(b.mark+"-today", b.mark, today)
	b.each((*stage).start)
	b.plan(b.compile(today), b.compile(proposed))
	b.setRules(b.mark+"-proposed", b.mark, proposed)
	b.each(func(s *stage, c *testCase) {
		s.roll(c)
		b.checkPlan(s, c)
	})
	b.checkNoHarm()
	b.cases = all
	b.each(func(s *stage, c *testCase) {
		namespaces := map[string]bool{}
		for _, w := range c.workloads {
			namespaces[w.namespace] = true
			s.remove(w)
		}
		for namespace := range namespaces {
			require.NoError(s, s.Client.CoreV1().Pods(namespace).DeleteCollection(s.Context(), atOnce, metav1.ListOptions{}))
		}
	})
}

// each runs one phase for all cases at once, and drops those that fail a requirement, which ends only their goroutine.
func (b *batch) each(phase func(*stage, *testCase)) {
	var running sync.WaitGroup
	ended := make([]bool, slots)
	for _, c := range b.cases {
		running.Go(func() {
			phase(b.stage, c)
			ended[c.slot()] = true
		})
	}
	running.Wait()
	b.cases = slices.DeleteFunc(b.cases, func(c *testCase) bool {
		if !ended[c.slot()] {
			b.report(c, "check 2: a request failed", nil)
		}
		return !ended[c.slot()]
	})
}

// report fails the test with all that it takes to write the case as a plain one.
func (b *batch) report(c *testCase, kind string, about *workload) {
	b.count("FOUND " + kind)
	var text strings.Builder
	fmt.Fprintf(&text, "%s\nagain: make oracle ARGS='-first=%d -cases=1'\n", kind, c.number)
	for _, node := range b.nodes {
		labels, room := node.Labels, node.Status.Allocatable
		fmt.Fprintf(&text, "node %s: zone=%s pool=%s disk=%s room=%s gpus=%s cordoned=%t %v\n",
			node.Name, labels[zoneKey], labels["pool"], labels["disk"], room.Cpu(), room.Name(gpu, ""), node.Spec.Unschedulable, taintsOf(node))
	}
	fmt.Fprintf(&text, "today: %s\nproposed: %s\n", strings.Join(c.today, "\n  "), strings.Join(c.proposed, "\n  "))
	for i, w := range c.workloads {
		fmt.Fprintf(&text, "%s/%s (%s): grouped=%t terminating=%t volumes=%v\n  spec: %s\n", w.namespace, w.name, w.strategy, w.grouped, w.terminating, w.volumes, w.spec)
		if i < len(c.before) {
			fmt.Fprintf(&text, "  before: %s\n  after: %s\n", c.before[i], w.describe())
		}
		if w != about {
			continue
		}
		for _, report := range c.plans {
			effect := *effectOn(w, report)
			effect.Changes = effect.Changes[:min(len(effect.Changes), 1)]
			fmt.Fprintf(&text, "  AT FAULT; plan: %s\n", asJSON(effect))
		}
		if w.refused != nil {
			fmt.Fprintf(&text, "  refused: %s\n", asJSON(schedulingOf(w.refused)))
		}
	}
	b.Error(text.String())
}

func taintsOf(node *corev1.Node) (taints []string) {
	for _, taint := range node.Spec.Taints {
		taints = append(taints, taint.ToString())
	}
	return taints
}

func asJSON(value any) []byte {
	text, _ := json.Marshal(value) // These types all encode.
	return text
}

// describe says where a workload's pods are.
func (w *workload) describe() string {
	nodes := make([]string, len(w.replicas))
	for i, pod := range w.replicas {
		if nodes[i] = "none"; pod != nil {
			nodes[i] = pod.Spec.NodeName
		}
	}
	if w.refused != nil {
		return fmt.Sprintf("%s; %s: %s", nodes, w.refused.Name, refusalOf(w.refused))
	}
	return fmt.Sprint(nodes)
}
