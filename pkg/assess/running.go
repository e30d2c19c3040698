package assess

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/engine/preset"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/simulate"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// checkRunning holds a pod's node against the rules.
func (a *auditor) checkRunning(ctx context.Context, f *Finding, p *auditedPod, overruled bool) error {
	node := a.NodeOf(p.Pod)
	if node == nil {
		f.addDrift(p, true)
		return nil
	}
	if unmet := unmetOn(&node.Node, p.today.after); unmet != nil {
		if p.diff != nil {
			f.addDrift(p, true)
		} else if unmet = unmetOn(&node.Node, storedFields(p.Pod)); unmet != nil && len(p.today.sources) > 0 {
			f.Relabelled, f.misplaced = append(f.Relabelled, Mismatch{p.Name, p.Node, *unmet}), append(f.misplaced, p.Pod)
		}
		return nil
	}
	held := unmetOn(&node.Node, p.intended.after)
	if held != nil {
		f.Held = append(f.Held, Mismatch{p.Name, p.Node, *held})
	}
	unmet, err := a.unmetAmongPods(ctx, p)
	if p.diff == nil || err != nil {
		if unmet != nil {
			f.Unmet, f.misplaced = append(f.Unmet, Mismatch{p.Name, p.Node, *unmet}), append(f.misplaced, p.Pod)
		}
		return err
	}
	mendable := unmet != nil
	if !mendable {
		mendable, err = a.wouldMove(ctx, p, &node.Node)
	}
	if mendable || held != nil || overruled || a.breaksPreset(p) {
		f.addDrift(p, mendable && held == nil)
	} else {
		f.inPlace = addChange(f.inPlace, p.Pod, *p.diff)
	}
	return err
}

// storedFields takes a pod that the engine has read.
func storedFields(pod *simulate.Pod) scheduling.Items {
	stored, _ := scheduling.Read(nil, &pod.Template().Spec)
	return stored.Items
}

// unmetOn returns the first pair of a node selector that a node fails, or else the required affinity, or nil.
func unmetOn(node *kube.Node, items scheduling.Items) *Value {
	fails := func(items scheduling.Items) bool { return scheduling.NodeFit(items, node)&scheduling.Unselected != 0 }
	if !fails(items) {
		return nil
	}
	unmet, pairs := items.In(scheduling.NodeRequired), items.In(scheduling.NodeSelector)
	for i := range slices.Backward(pairs) {
		if fails(pairs[i : i+1]) {
			unmet = pairs[i : i+1]
		}
	}
	return new(obstacleValue(&simulate.Obstacle{Items: unmet}))
}

func writtenConstraints(from *engine.Decision, made *decision) scheduling.Items {
	own, _ := from.OwnFields() // Fields has reported any error.
	return slices.DeleteFunc(gainedOnPods(scheduling.Diff(own, made.after)), func(it scheduling.Item) bool {
		return slices.ContainsFunc(made.presets, func(p engine.PresetInForce) bool {
			return !p.Overridden && preset.Hard(p.Form) && hasPreset(scheduling.Items{it}, &p)
		})
	})
}

// gainedOnPods returns the hard constraints on other pods that a change adds.
func gainedOnPods(c scheduling.Change) scheduling.Items {
	gained := slices.Concat(c.Added[scheduling.PodRequired], c.Added[scheduling.AntiRequired], c.Added[scheduling.Spread])
	return slices.DeleteFunc(gained, func(it scheduling.Item) bool { return it.List == scheduling.Spread && !it.Hard })
}

// unmetAmongPods returns the first of the written constraints that would no longer allow the pod its node, or nil.
func (a *auditor) unmetAmongPods(ctx context.Context, p *auditedPod) (*Value, error) {
	for i := range p.today.written {
		one := p.today.written[i : i+1]
		if r, err := a.replacementWith(ctx, p, one); err != nil {
			return nil, err
		} else if !a.HoldsInPlace(r) {
			return new(obstacleValue(&simulate.Obstacle{Items: one})), nil
		}
	}
	return nil, nil
}

// replacementWith has today's constraints on nodes, and only these on other pods.
func (a *auditor) replacementWith(ctx context.Context, p *auditedPod, onPods scheduling.Items) (*simulate.Replacement, error) {
	made, after := *p.today, p.today.after
	made.after = slices.Concat(after.In(scheduling.NodeSelector), after.In(scheduling.Tolerations), after.In(scheduling.NodeRequired), onPods)
	return a.replacement(ctx, p.Pod, &made)
}

// wouldMove reports whether the fields that a pod would gain or lose speak
// against its node, which passes their node selector and required node affinity.
func (a *auditor) wouldMove(ctx context.Context, p *auditedPod, node *kube.Node) (bool, error) {
	stored, after := storedFields(p.Pod), p.today.after
	if slices.ContainsFunc(node.Taints, func(t corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule && stored.Tolerate(&t) && !after.Tolerate(&t)
	}) {
		return true, nil
	}
	// What the pod already has on other pods was met when it was scheduled, and is no reason to move it now.
	change := scheduling.Diff(stored, after)
	r, err := a.replacementWith(ctx, p, gainedOnPods(change))
	if err != nil || !a.HoldsInPlace(r) {
		return true, err
	}
	if preferred := asRequired(change.Added[scheduling.NodePreferred]); unmetOn(node, preferred) != nil && a.Reaches(r, preferred) {
		return true, nil
	}
	for i := range p.today.presets {
		soft := &p.today.presets[i]
		if !preset.Hard(soft.Chosen) && !hasPreset(stored, soft) && hasPreset(after, soft) && !a.Tied(r, soft.TopologyKey) && a.isCrowded(p.Pod, soft, after) {
			return true, nil
		}
	}
	return false, nil
}

// hasPreset reports whether some item does a preset's job, in its hard or its soft form.
func hasPreset(items scheduling.Items, p *engine.PresetInForce) bool {
	hard := preset.List(p.Form)
	return slices.ContainsFunc(items, func(it scheduling.Item) bool {
		return it.TopologyKey == p.TopologyKey && (it.List == hard ||
			hard == scheduling.PodRequired && it.List == scheduling.PodPreferred || hard == scheduling.AntiRequired && it.List == scheduling.AntiPreferred)
	})
}

// asRequired returns the terms of preferred node affinity.
func asRequired(preferred scheduling.Items) (terms scheduling.Items) {
	for i := range preferred {
		if weighted, err := rawjson.Decode[corev1.PreferredSchedulingTerm](preferred[i].JSON); err == nil {
			terms = append(terms, scheduling.TermOf(&weighted.Preference).Item())
		}
	}
	return terms
}
