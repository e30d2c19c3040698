package assess

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// AuditReport is how a cluster's pods differ from today's rules.
type AuditReport struct {
	Webhook Admission `json:"webhook"`
	// Pods and Workloads count what Berth places.
	Pods      int        `json:"pods"`
	Workloads int        `json:"workloads"`
	Findings  []*Finding `json:"findings"`
	// InPlace holds the pods that would get other fields today, but already run where the rules want them.
	InPlace []WorkloadChanges `json:"noRestartNeeded"`
	// OtherPending holds the pods that wait for something that is not of Berth's making.
	OtherPending []simulate.Ref `json:"otherPending"`
}

// Fails reports whether there is something to mend.
func (r *AuditReport) Fails() bool { return len(r.Findings) > 0 || r.Webhook.Fails() }

// Admission is what would become of a pod that is made now.
type Admission struct {
	State     simulate.WebhookState `json:"state"`
	FailsOpen bool                  `json:"failsOpen"`
	// NotCalledFor names the namespaces with pods that take part, but that the registration leaves out.
	NotCalledFor []string `json:"notCalledFor"`
}

// Fails reports whether some replacement would be unplaced, or refused.
func (a *Admission) Fails() bool { return a.State.Down() || len(a.NotCalledFor) > 0 }

// WorkloadChanges is how some of a workload's pods would change.
type WorkloadChanges struct {
	Workload
	Changes []Change `json:"changes"`
}

// Audit finds the pods that are not where today's rules want them, and says
// what would mend that. Of templates it judges only DaemonSets'.
func Audit(ctx context.Context, snapshot *simulate.Snapshot, policy *engine.Policy, capacity simulate.Capacity) (*AuditReport, error) {
	a, err := runAudit(ctx, snapshot, policy, capacity)
	if err != nil {
		return nil, err
	}
	return a.report, a.preferRebalance(ctx, capacity)
}

func runAudit(ctx context.Context, snapshot *simulate.Snapshot, policy *engine.Policy, capacity simulate.Capacity) (*auditor, error) {
	a := &auditor{
		simulation: newSimulation(snapshot, capacity), snapshot: snapshot, rules: &decider{policy: policy, facts: snapshot.Facts},
		report:   &AuditReport{Findings: []*Finding{}, InPlace: []WorkloadChanges{}, OtherPending: []simulate.Ref{}},
		findings: map[Workload]*Finding{}, findingOf: map[*simulate.Pod]*Finding{}, checked: map[peerGroup]bool{}, crowded: map[crowding]bool{},
	}
	a.templates = make(map[Workload]*simulate.Pod, len(snapshot.Templates))
	for _, template := range snapshot.Templates {
		a.templates[template.Ref()] = template
	}
	for _, pod := range snapshot.InScope() {
		if pod.IsTemplate() && pod.Object.Kind != kube.KindDaemonSet {
			continue
		}
		if err := a.audit(ctx, pod); errors.Is(err, kube.ErrMalformed) {
			// One tenant's object must not hide the others.
			a.finding(pod.Ref()).Unchecked = err.Error()
		} else if err != nil {
			return nil, err
		}
	}
	if err := a.findTrespasses(ctx); err != nil {
		return nil, err
	}
	// A group may span workloads. The one with a pod to move answers for it.
	for _, b := range a.breaches {
		f := cmp.Or(a.findingOf[b.move], b.foundIn)
		f.Breaches = append(f.Breaches, b)
	}
	return a, a.conclude(ctx)
}

type auditor struct {
	*simulation
	snapshot *simulate.Snapshot
	rules    *decider
	report   *AuditReport
	// templates lacks the workloads of kinds that are not built in.
	templates map[Workload]*simulate.Pod
	// findings has one for each workload, whether or not anything is wrong with it.
	findings map[Workload]*Finding
	// findingOf lacks the pods that Berth leaves alone.
	findingOf map[*simulate.Pod]*Finding
	checked   map[peerGroup]bool
	crowded   map[crowding]bool
	breaches  []Breach
	// blames remembers why pods are Pending, for their replicas.
	blames recent[pendingPod, *Obstacles]
}

func (a *auditor) finding(w Workload) *Finding {
	if a.findings[w] == nil {
		a.findings[w] = &Finding{Workload: w, Missed: []Change{}, Outdated: []Change{}, Breaches: []Breach{}}
	}
	return a.findings[w]
}

// intend decides as if no volume were bound. One makes rules give way for the pod, which is then still not where they want it.
func (a *auditor) intend(ctx context.Context, pod *simulate.Pod) (*decision, error) {
	return a.rules.decideWith(ctx, pod, boundOnly{a.rules.facts, ""})
}

func (a *auditor) audit(ctx context.Context, pod *simulate.Pod) error {
	intended, err := a.intend(ctx, pod)
	if intended == nil {
		return err
	}
	today := intended
	if len(pod.Template().Spec.Claims) > 0 {
		if today, err = a.rules.decide(ctx, pod); err != nil {
			return err
		}
	}
	diff, err := a.rules.drift(ctx, pod)
	if err != nil {
		return err
	}
	f, p := a.finding(intended.workloadOf(pod)), auditedPod{Pod: pod, today: today, intended: intended, diff: diff}
	a.findingOf[pod], f.pods = f, append(f.pods, pod)
	f.shutout = cmp.Or(f.shutout, today.shutout)
	overruled := f.addOverruled(&p)
	if pod.IsTemplate() {
		// A template must be right for the nodes to come, too.
		f.addDrift(&p, true)
		return nil
	}
	a.report.Pods++
	if err := a.checkPresets(ctx, f, pod, intended); err != nil {
		return err
	}
	if pod.IsPending() {
		return a.checkPending(ctx, f, &p)
	}
	return a.checkRunning(ctx, f, &p, overruled)
}

// auditedPod is a pod or a DaemonSet, and what the rules make of it.
type auditedPod struct {
	*simulate.Pod
	// intended is what today would be if no volume tied it.
	today, intended *decision
	// diff is nil if it is placed as the rules say.
	diff *Diff
}

func (a *auditor) conclude(ctx context.Context) (err error) {
	r, hook := a.report, &a.snapshot.Webhook
	r.Webhook = Admission{State: cmp.Or(hook.State, simulate.WebhookUnknown), FailsOpen: hook.FailsOpen, NotCalledFor: []string{}}
	r.Workloads = len(a.findings)
	for _, w := range slices.SortedFunc(maps.Keys(a.findings), Workload.Compare) {
		f := a.findings[w]
		if len(f.pods) > 0 && !a.isCalledFor(w.Namespace) {
			r.Webhook.NotCalledFor = append(r.Webhook.NotCalledFor, w.Namespace)
		}
		if f.inPlace != nil {
			r.InPlace = append(r.InPlace, WorkloadChanges{w, f.inPlace})
		}
		if f.hasFault() {
			r.Findings = append(r.Findings, f)
		}
	}
	r.Webhook.NotCalledFor = slices.Compact(r.Webhook.NotCalledFor)
	if err := a.tryReplacements(ctx, r.Findings); err != nil {
		return err
	}
	for _, f := range r.Findings {
		if f.Remedy, err = a.remedy(ctx, f); err != nil {
			return err
		}
		if f.Zones, err = a.zonesOf(ctx, f.pods); err != nil {
			return err
		}
	}
	return nil
}

func (a *auditor) zonesOf(ctx context.Context, pods []*simulate.Pod) ([]Domain, error) {
	if len(pods) == 0 {
		return []Domain{}, nil
	}
	intended, err := a.intend(ctx, pods[0])
	if err != nil {
		return nil, err
	} else if pods[0].IsTemplate() {
		pods = nil
	}
	return domainsOf(a.Census(zoneKeyOf(intended.presets), pods, intended.after), true), nil
}

func (a *auditor) isCalledFor(namespace string) bool {
	return a.snapshot.Webhook.Namespaces.Matches(a.snapshot.Namespaces[namespace])
}

func zoneKeyOf(presets []engine.PresetInForce) string {
	for _, p := range presets {
		if p.Chosen.ZoneLevel() {
			return p.TopologyKey
		}
	}
	return corev1.LabelTopologyZone
}
