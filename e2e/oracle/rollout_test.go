package oracle

import (
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The test replaces pods itself, in the order that their controllers would. The
// real ones write several times as much, and give no sign of having halted.

// rollout is one workload's pods being made again.
type rollout struct {
	*workload
	// todo holds the replicas whose old pods still run.
	todo []int
}

// try offers one pod to the scheduler, and checks that a placed one can be updated, unless one with the same fields could.
func (s *stage) try(w *workload, replica, revision int) *corev1.Pod {
	pod, bound := s.offer(w.pod(replica, revision), func(pod *corev1.Pod) {
		if pod.Annotations["berth.dev/applied"] != "" && (w.updated == nil || !equality.Semantic.DeepEqual(schedulingOf(w.updated), schedulingOf(pod))) {
			w.updated = pod
			_, err := s.Client.CoreV1().Pods(pod.Namespace).Patch(s.Context(), pod.Name, types.MergePatchType,
				[]byte(`{"metadata": {"labels": {"role": "primary"}}}`), metav1.PatchOptions{DryRun: dryRun})
			require.NoError(s, err, "the API server must accept an update to every placed pod")
		}
	})
	if !bound {
		w.refused = pod
		return nil
	}
	return pod
}

// step does the next thing that a controller would, and reports whether that changed anything.
func (s *stage) step(r *rollout) (changed bool) {
	if slices.Contains(r.replicas, nil) {
		for i := range r.replicas {
			if r.replicas[i] != nil {
				continue
			}
			r.replicas[i] = s.try(r.workload, i, r.revision)
			if changed = changed || r.replicas[i] != nil; r.replicas[i] == nil && len(r.volumes) <= 1 {
				break // The rest are just like it.
			}
		}
		return changed
	}
	if len(r.todo) == 0 {
		return false
	}
	ending, next := r.todo[:1], (*corev1.Pod)(nil)
	switch r.strategy {
	case recreating:
		ending = r.todo
	case surging:
		if next = s.try(r.workload, ending[0], r.revision); next == nil {
			return false
		}
	}
	for _, i := range ending {
		s.deletePod(r.replicas[i])
		r.replicas[i] = next
	}
	r.todo = r.todo[len(ending):]
	return true
}

// settle interleaves rollouts at random until none can go on. It asks twice at
// the end, since the scheduler may try a pod a moment before it notices another's deletion.
func (s *stage) settle(c *testCase, rollouts []*rollout) {
	for idle := 0; idle < 2; {
		idle++
		for _, i := range c.order.Perm(len(rollouts)) {
			if s.step(rollouts[i]) {
				idle = 0
			}
		}
	}
	for _, r := range rollouts {
		if len(r.todo) == 0 && !slices.Contains(r.replicas, nil) {
			r.refused = nil
		}
	}
}

// trySpare offers the pod that a workload would make next: the first of its
// next rollout if that starts beside the old ones, or its first of all.
func (s *stage) trySpare(c *testCase, w *workload) {
	if w.refused != nil || w.namespace != homeOf(c.slot()) || w.strategy != surging && len(w.replicas) > 0 {
		return
	}
	for range 2 {
		if pod := s.try(w, 0, w.revision+1); pod != nil {
			s.deletePod(pod)
			w.refused = nil
			return
		}
	}
}

// start makes a case's pods under today's rules, and leaves Pending those at home that find no node.
func (s *stage) start(c *testCase) {
	var rollouts []*rollout
	for _, w := range c.workloads {
		rollouts = append(rollouts, &rollout{workload: w})
		if !w.terminating {
			continue
		}
		if pod, bound := s.offer(w.pod(len(w.replicas), w.revision)); bound {
			w.ending = pod
			require.NoError(s, s.Client.CoreV1().Pods(pod.Namespace).Delete(s.Context(), pod.Name, metav1.DeleteOptions{}))
		}
	}
	s.settle(c, rollouts)
	c.bindsWithoutBerth = len(c.today) == 0
	// A plan does not try the Pending pods of a namespace that takes no part, so those are scaled away.
	for _, w := range c.workloads {
		if first := slices.Index(w.replicas, nil); first >= 0 && w.namespace != homeOf(c.slot()) {
			for _, pod := range slices.DeleteFunc(w.replicas[first:], func(pod *corev1.Pod) bool { return pod == nil }) {
				s.deletePod(pod)
			}
			w.replicas = w.replicas[:first]
			s.settle(c, rollouts)
		}
	}
	for _, w := range c.workloads {
		if c.bindsWithoutBerth {
			s.trySpare(c, w)
			c.bindsWithoutBerth = w.refused == nil
		}
	}
	for _, w := range c.workloads {
		c.before = append(c.before, w.describe())
		w.refused = nil
		for i, pod := range w.replicas {
			if pod == nil {
				c.pending = append(c.pending, s.admit(w.pod(i, w.revision)))
			}
		}
	}
}

// schedulingOf puts the spread constraints in order, since theirs means nothing.
func schedulingOf(pod *corev1.Pod) corev1.PodSpec {
	spreads := slices.SortedFunc(slices.Values(pod.Spec.TopologySpreadConstraints), func(a, b corev1.TopologySpreadConstraint) int {
		return strings.Compare(a.String(), b.String())
	})
	return corev1.PodSpec{NodeSelector: pod.Spec.NodeSelector, Tolerations: pod.Spec.Tolerations, Affinity: pod.Spec.Affinity, TopologySpreadConstraints: spreads}
}

// outdated returns the replicas to which admission would now give other fields.
func (s *stage) outdated(w *workload, pending []*corev1.Pod) (replicas []int, some bool) {
	var now *corev1.Pod
	for i, pod := range w.replicas {
		if pod == nil {
			name := w.pod(i, 0).Name
			at := slices.IndexFunc(pending, func(p *corev1.Pod) bool { return p.Labels["app"] == w.name && (name == "" || p.Name == name) })
			pod = pending[at]
		}
		if now == nil || len(w.volumes) > 1 {
			again := w.pod(i, w.revision)
			again.Name, again.GenerateName = "", w.name+"-"
			now = s.admit(again, dryRun...)
		}
		if !equality.Semantic.DeepEqual(schedulingOf(pod), schedulingOf(now)) {
			if some = true; w.replicas[i] != nil {
				replicas = append(replicas, i)
			}
		}
	}
	return replicas, some
}

// roll makes again the pods that are outdated or Pending, and then those that must be near them.
func (s *stage) roll(c *testCase) {
	for _, pod := range c.pending {
		s.deletePod(pod)
	}
	var first, followers []*rollout
	remade := map[*workload]bool{}
	for _, w := range c.workloads {
		r := &rollout{workload: w}
		if w.namespace == homeOf(c.slot()) {
			r.todo, c.changes[w] = s.outdated(w, c.pending)
		}
		if remade[w.leader] {
			r.todo = nil
			for i, pod := range w.replicas {
				if pod != nil {
					r.todo = append(r.todo, i)
				}
			}
			followers = append(followers, r)
		} else {
			first = append(first, r)
		}
		if remade[w] = len(r.todo) > 0 || slices.Contains(w.replicas, nil); len(r.todo) > 0 {
			w.revision++
		}
		slices.Reverse(r.todo)
	}
	s.settle(c, first)
	if followers != nil {
		s.settle(c, append(first, followers...))
	}
	for _, w := range c.workloads {
		s.trySpare(c, w)
	}
}

// outage ends all of a workload's pods at once.
func (s *stage) outage(c *testCase, w *workload) {
	for i, pod := range w.replicas {
		s.deletePod(pod)
		w.replicas[i] = nil
	}
	s.settle(c, []*rollout{{workload: w}})
}
