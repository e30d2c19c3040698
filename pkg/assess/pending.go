package assess

import (
	"context"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/simulate"
)

// pendingPod is the same for replicas that must fare alike. They share their requests.
type pendingPod struct {
	*decision
	requests *simulate.Resource
}

// checkPending finds out whether Berth's fields are why a pod has no node.
func (a *auditor) checkPending(ctx context.Context, f *Finding, p *auditedPod) (err error) {
	alike := pendingPod{p.today, &p.Requests[0]}
	obstacles, known := a.blames[alike]
	if !known || !p.HasController() {
		if obstacles, err = a.blame(ctx, p.Pod); err != nil {
			return err
		}
		a.blames.put(alike, obstacles)
	}
	if obstacles == nil || len(p.Waiting.Gates) > 0 {
		a.report.OtherPending = append(a.report.OtherPending, p.Ref())
		f.addDrift(p, true)
		return nil
	}
	if f.Pending == nil {
		f.Pending = &Shortfall{Obstacles: *obstacles}
	}
	f.Pending.Pods = append(f.Pending.Pods, p.Name)
	// Its fields may have been right until its volume was bound, and would now give way to that.
	if today := p.today.drift(p.Pod); !today.isEmpty() {
		p.diff = today
	}
	f.addDrift(p, true)
	return nil
}

// blame returns nil if the pod fits some node, or if it would fare no better without Berth.
func (a *auditor) blame(ctx context.Context, pod *simulate.Pod) (*Obstacles, error) {
	asStored, err := a.NewReplacement(ctx, pod, pod.Labels, storedFields(pod))
	if err != nil || a.fits(asStored) {
		return nil, err
	}
	d, err := a.rules.policy.Decide(ctx, &engine.Input{Object: pod.Object, Purpose: engine.Preview, Facts: a.rules.facts})
	if err != nil {
		return nil, err
	}
	own, err := d.OwnFields()
	if err != nil {
		return nil, err
	}
	withoutBerth, err := a.NewReplacement(ctx, pod, pod.Labels, own)
	if err != nil {
		return nil, err
	}
	// Without Berth it may still be repelled by its peers, whose fields are Berth's too.
	obstacles := a.Obstacles(asStored)
	if a.fits(withoutBerth) || len(obstacles.Constraints) > 0 && isInjected(&obstacles.Constraints[0], own) {
		return new(obstaclesOf(obstacles)), nil
	}
	return nil, nil
}

func isInjected(o *simulate.Obstacle, own scheduling.Items) bool {
	return o.Cause == simulate.Field && len(scheduling.Diff(own, o.Items).Added[o.Items[0].List]) > 0
}
