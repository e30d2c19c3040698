package assess

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/engine/catalog"
	"github.com/berth-k8s/berth/pkg/kube/scheduling"
	"github.com/berth-k8s/berth/pkg/ruleset"
)

// Rules is a compiled policy.
type Rules struct {
	*engine.Policy
	catalog *catalog.Catalog
	// unseen holds the labels that tell replicas apart, and that no rule names.
	unseen []string
}

// Compile takes validated rulesets, weakest first.
func Compile(rulesets []ruleset.Ruleset) (*Rules, error) {
	policy, err := engine.Compile(rulesets)
	if err != nil {
		return nil, err
	}
	var applications []ruleset.Application
	for _, rs := range rulesets {
		applications = append(applications, rs.Applications...)
	}
	recognisers, err := catalog.New(applications)
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(rulesets)
	perPod := []string{appsv1.StatefulSetPodNameLabel, appsv1.PodIndexLabel, batchv1.JobCompletionIndexAnnotation}
	return &Rules{policy, recognisers, slices.DeleteFunc(perPod, func(key string) bool { return bytes.Contains(text, []byte(key)) })}, err
}

// judge decides for the subjects of one namespace, and spares the engine what
// it has just worked out for a sibling. Replicas are listed together, so it
// remembers only the last few. The zero judge is ready for use.
type judge struct {
	// byInputs is for replicas that the rules cannot tell apart.
	byInputs recent[question, *outcome]
	// placements is for those that differ, say in their volumes, and yet end alike.
	placements recent[digest, *placement]
	diffs      recent[[2]*placement, Diff]
	buffer     []byte
}

type question struct {
	rules  *Rules
	inputs digest
}

// recent is a cache that starts afresh when it is full.
type recent[K comparable, V any] map[K]V

func (r *recent[K, V]) put(key K, value V) {
	const size = 512
	if *r == nil {
		*r = recent[K, V]{}
	} else if len(*r) >= size {
		clear(*r)
	}
	(*r)[key] = value
}

func (j *judge) decide(ctx context.Context, rules *Rules, facts engine.Facts, s *Subject) (verdict, error) {
	inputs, err := j.inputs(ctx, rules, facts, s)
	o, known := j.byInputs[question{rules, inputs}]
	if err == nil && !known {
		o, err = j.ask(ctx, rules, facts, s)
	}
	if err != nil {
		return verdict{}, subjectError(s.Object, err)
	}
	j.byInputs.put(question{rules, inputs}, o)
	switch {
	case o == nil:
		return verdict{}, nil
	case s.isOwned():
		return verdict{o, Workload{s.Object.Namespace, o.owner.Kind, o.owner.Name}}, nil
	default:
		return verdict{o, s.workload()}, nil
	}
}

func (j *judge) ask(ctx context.Context, rules *Rules, facts engine.Facts, s *Subject) (*outcome, error) {
	preview, err := rules.Decide(ctx, &engine.Input{Purpose: engine.Preview, Object: s.Object, Facts: facts})
	if err != nil || preview.Skipped != engine.NotExempt {
		return nil, err
	}
	before, after, err := preview.Fields()
	if err != nil {
		return nil, err
	}
	o := &outcome{stored: j.placementOf(before), presets: preview.Presets, notices: preview.Notices, owner: preview.Owner}
	if o.after = o.stored; !before.Same(after) {
		o.after = j.placementOf(after)
	}
	return o, nil
}

func (j *judge) placementOf(items scheduling.Items) *placement {
	j.buffer = appendKey(j.buffer[:0], items)
	key := sha256.Sum256(j.buffer)
	if j.placements[key] == nil {
		j.placements.put(key, &placement{items: items})
	}
	return j.placements[key]
}

func (j *judge) diff(from, to *placement) Diff {
	diff, known := j.diffs[[2]*placement{from, to}]
	if !known && from != to {
		diff = diffOf(from.items, to.items)
		j.diffs.put([2]*placement{from, to}, diff)
	}
	return diff
}

// inputs sums up all that a decision depends on, but for the names of a pod,
// its claims and its volumes.
func (j *judge) inputs(ctx context.Context, rules *Rules, facts engine.Facts, s *Subject) (digest, error) {
	j.buffer = append(j.buffer[:0], s.fields[:]...)
	add := func(texts ...string) {
		for _, text := range texts {
			j.buffer = append(binary.AppendUvarint(j.buffer, uint64(len(text))), text...)
		}
	}
	pod, owner := s.pod(), s.Object.Controller
	if !s.isPod() {
		add(s.Object.Kind, s.Object.Name)
	}
	add(owner.APIVersion, owner.Kind, owner.Name, owner.UID, pod.Spec.NodeName, strconv.FormatBool(pod.Mirror))
	for _, label := range pod.Labels {
		if !slices.Contains(rules.unseen, label.Key) {
			add("label", label.Key, label.Value)
		}
	}
	for _, annotation := range pod.Annotations {
		add("annotation", annotation.Key, annotation.Value)
	}
	for _, claim := range pod.Spec.Claims {
		volume, err := facts.Volume(ctx, s.Object.Namespace, claim)
		if err != nil {
			return digest{}, err
		}
		if volume != nil {
			add("volume", nodeTermsText(volume.Terms))
		}
	}
	return sha256.Sum256(j.buffer), nil
}
