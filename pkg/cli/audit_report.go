package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-k8s/berth/pkg/assess"
	"github.com/berth-k8s/berth/pkg/simulate"
)

func (p page) audit(report *assess.AuditReport, scope string) error {
	p.admission(report.Webhook)
	for _, f := range report.Findings {
		p.finding(f)
	}
	p.inPlace(report.InPlace)
	if pods := report.OtherPending; len(pods) > 0 {
		names := make([]string, len(pods))
		for i, pod := range pods {
			names[i] = pod.Namespace + "/" + pod.Name
		}
		p.line(0, p.yellow, "Pending, but not on a field of Berth's: %s. berth explain says why.", podList(names, 5))
		p.blank()
	}
	checked := fmt.Sprintf("Checked %s of %s %s", counted(report.Pods, "pod"), counted(report.Workloads, "workload"), scope)
	switch toMend := counted(len(report.Findings), "workload"); {
	case report.Webhook.Fails() && len(report.Findings) > 0:
		p.line(0, p.red, "%s: mend the webhook, and then %s.", checked, toMend)
	case report.Webhook.Fails():
		p.line(0, p.red, "%s: mend the webhook.", checked)
	case len(report.Findings) > 0:
		p.line(0, p.bold, "%s: %s to mend.", checked, toMend)
	case len(report.OtherPending) > 0:
		p.line(0, p.yellow, "%s: none to move, and %d Pending.", checked, len(report.OtherPending))
	case report.Workloads == 0:
		p.line(0, p.yellow, "%s: Berth has nothing to place there.", checked)
	case len(report.InPlace) > 0:
		p.line(0, p.green, "%s: none needs a restart now.", checked)
	default:
		p.line(0, p.green, "%s: all follow today's rules.", checked)
	}
	return p.Flush()
}

func (p page) admission(a assess.Admission) {
	switch {
	case a.State == simulate.Unregistered:
		p.line(0, p.red, "The webhook is not registered, so a new or replaced pod would be unplaced.")
	case a.State == simulate.NoReadyReplica && a.FailsOpen:
		p.line(0, p.red, "No replica of the webhook is ready, so a new or replaced pod would be unplaced.")
	case a.State == simulate.NoReadyReplica:
		p.line(0, p.red, "No replica of the webhook is ready, so a new or replaced pod would be refused.")
	case len(a.NotCalledFor) > 0:
		p.line(0, p.red, "The webhook's namespaceSelector leaves out %s, so a new or replaced pod there would be unplaced.", strings.Join(a.NotCalledFor, ", "))
	default:
		return
	}
	p.blank()
}

func (p page) finding(f *assess.Finding) {
	p.heading(f.Workload)
	if f.Unchecked != "" {
		p.line(1, p.red, "Not checked: %s", f.Unchecked)
	}
	for i := range f.OnClosedNodes {
		p.trespass(&f.OnClosedNodes[i], p.red, "Runs on nodes that are closed to it")
	}
	if s := f.Pending; s != nil {
		p.line(1, p.red, "Pending on Berth's fields: %s", somePods(s.Pods))
		p.obstacles(2, s.Obstacles)
	}
	for _, o := range f.Overruled {
		p.line(1, p.yellow, "%s loses on the node label %s to %s: %s", o.Source, o.Key, cmp.Or(o.Tie, "the pod's own "+string(o.By)), somePods(o.Pods))
	}
	for _, c := range f.Missed {
		p.line(1, p.yellow, "Missed the webhook, or older than any rule for it: %s", somePods(c.Pods))
		p.diff(2, c.Diff)
	}
	for _, c := range f.Outdated {
		p.line(1, p.yellow, "Placed under earlier rules or settings: %s", somePods(c.Pods))
		p.diff(2, c.Diff)
	}
	for _, m := range f.Relabelled {
		p.line(1, p.yellow, "Node %s was relabelled under %s, and no longer passes %s", m.Node, m.Pod, m.Unmet)
	}
	for _, m := range f.Unmet {
		p.line(1, p.yellow, "On %s, %s no longer meets %s", m.Node, m.Pod, m.Unmet)
	}
	for _, m := range f.Held {
		p.line(1, p.yellow, "Its volume holds %s on %s, which does not pass %s", m.Pod, m.Node, m.Unmet)
	}
	charted := len(f.Missed)+len(f.Outdated) == 0
	for _, b := range f.Breaches {
		p.line(1, p.yellow, "Breaks %s (%s): %s", b.Preset, b.Source, b.Detail)
		p.chart(2, b.Domains)
		charted = charted || slices.Equal(b.Domains, f.Zones)
	}
	if !charted && slices.ContainsFunc(f.Zones, func(zone assess.Domain) bool { return zone.Pods > 0 }) {
		p.line(1, nil, "Replicas per zone:")
		p.chart(2, f.Zones)
	}
	remedy := f.Remedy.Lines()
	p.line(1, nil, "Remedy: %s", remedy[0])
	for _, line := range remedy[1:] {
		p.line(2, nil, "%s", line)
	}
	p.blank()
}

// inPlace is kept short, since a new rule for every pod puts a whole cluster here.
func (p page) inPlace(workloads []assess.WorkloadChanges) {
	const fewWorkloads, fewNames = 20, 3
	if len(workloads) == 0 {
		return
	}
	p.line(0, p.bold, "No restart is needed now: these would get other fields, but already run where the rules want them")
	for i, w := range workloads {
		if i == fewWorkloads {
			p.line(1, nil, "and %d more; list them with -o json", len(workloads)-i)
			break
		}
		for _, c := range w.Changes {
			p.line(1, nil, "%s/%s in %s: %s, differing in %s", w.Kind, w.Name, w.Namespace, podList(c.Pods, fewNames), strings.Join(fieldsOf(c.Diff), ", "))
		}
	}
	p.blank()
}

func somePods(names []string) string {
	const maxNames = 10
	return podList(names, maxNames)
}
