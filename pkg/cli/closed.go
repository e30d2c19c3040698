package cli

import (
	"github.com/berth-k8s/berth/pkg/assess"
	"github.com/berth-k8s/berth/pkg/kube"
)

func (p page) trespass(t *assess.Trespass, colour func(string) string, heading string) {
	const few = 10
	pods := make([]string, len(t.Pods))
	for i := range pods {
		pods[i] = t.Pods[i] + " on " + t.Nodes[i]
	}
	p.line(1, colour, "%s: %s", heading, podList(pods, few))
	p.line(2, nil, "The reserved pool %s is for %s.", t.Pool, t.Users)
}

// closedEffect says what reserved pools would mean for a workload.
func (p page) closedEffect(e *assess.Effect) {
	for i := range e.OnClosedNodes {
		t, colour, heading := &e.OnClosedNodes[i], p.yellow, "Runs on nodes that would be closed to it"
		outcome := "They stay there until they are replaced."
		if t.NoPart {
			outcome = "Its namespace takes no part, so only the pool's taints and berth policy keep its new pods off."
		} else if e.Kind == kube.KindDaemonSet {
			colour, outcome = p.red, "It would leave them at its next change. To keep it there, add "+e.Namespace+" to the pool's allow."
		}
		if t.Anyway {
			colour, heading = p.yellow, "Runs on nodes that today's rules close to it too"
		}
		p.trespass(t, colour, heading)
		p.line(2, nil, "%s", outcome)
	}
	if e.Refused != "" {
		p.line(1, p.red, "Its new pods would be refused: %s.", e.Refused)
	}
}

func (p page) closedSummary(report *assess.PlanReport, colour func(string) string) {
	if report.OnClosedNodes > 0 {
		p.line(0, colour, "%s would be left on closed nodes; nothing is evicted.", counted(report.OnClosedNodes, "workload"))
	}
	if report.Leaving > 0 {
		p.line(0, colour, "%s would leave those nodes when next changed.", counted(report.Leaving, "DaemonSet"))
	}
	if report.Refused > 0 {
		p.line(0, colour, "The new pods of %s would be refused.", counted(report.Refused, "workload"))
	}
}
