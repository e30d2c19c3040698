package simulate

import (
	"cmp"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/berth-k8s/berth/pkg/kube"
)

// Pod is a stored pod or a workload's pod template, cut down to what placement reads.
type Pod struct {
	Name string
	// Object is what admission would see if it were made again. For a template it is the
	// workload. It has no name if a controller would make it, so that replicas can share one.
	Object *kube.Object
	// Labels are the present ones, which the scheduler counts it by.
	Labels kube.Labels
	// LaterLabels are the keys that were written after its creation. If a
	// controller would make it again, Object has them only from RestoreLabels.
	LaterLabels []string
	Requests    Resources
	HostPorts   []HostPort
	// HasAffinity is set if it has required affinity to other pods.
	HasAffinity bool
	// Node is where it is bound, if it is.
	Node                         string
	Ready, Terminating, Finished bool
	Disruption
	// Strategy and Replicas belong to a template. Only a Deployment or a StatefulSet wants a number of pods.
	Strategy Strategy
	Replicas int32
	// Paused is a Deployment's. Revision is the one that a StatefulSet gives each new pod, or "" if a partition decides.
	Paused   bool
	Revision string
	// Siblings is nil unless Berth gives out slots. It holds the live pods of its controller.
	Siblings *[]*Pod
	// Waiting is set for a pod that has no node.
	Waiting *Waiting

	hostNetwork bool
	// repels holds its required anti-affinity, as the scheduler reads it.
	repels []podTerm
}

// Waiting is what a pod's own object says of why it has no node.
type Waiting struct {
	Gates []string
	// Message is the scheduler's last, if it has tried.
	Message string
}

// Strategy is the order in which a workload replaces its pods.
type Strategy uint8

const (
	// OneByOne ends an old pod before its replacement needs a node.
	OneByOne Strategy = iota
	// NewFirst keeps every old pod until a new one runs.
	NewFirst
	// AllAtOnce ends every old pod first.
	AllAtOnce
)

// Ref names a pod or a workload.
type Ref struct {
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
}

func (r Ref) String() string { return strings.ToLower(r.Kind) + " " + r.Namespace + "/" + r.Name }

// Compare orders by namespace, then name.
func (r Ref) Compare(other Ref) int {
	return cmp.Or(strings.Compare(r.Namespace, other.Namespace), strings.Compare(r.Name, other.Name), strings.Compare(r.Kind, other.Kind))
}

// PodOf takes a pod or a built-in workload, as Snapshot.Add does.
func PodOf(stored runtime.Object) (*Pod, error) { return new(lastPod).podOf(stored) }

func (last *lastPod) podOf(stored runtime.Object) (*Pod, error) {
	p := &Pod{}
	var past history
	var spec *corev1.PodSpec
	switch o := stored.(type) {
	case *corev1.Pod:
		p.readSpec(o, last)
		p.readStatus(o)
		p.Disruption = disruptionOf(o)
		unmergeLabelKeys(o)
		past = historyOf(o)
		spec, p.LaterLabels = &o.Spec, past.laterLabels
	case *appsv1.Deployment:
		p.Strategy, p.Replicas, p.Paused = strategyOf(&o.Spec), ptr.Deref(o.Spec.Replicas, 1), o.Spec.Paused
	case *appsv1.StatefulSet:
		p.Replicas = ptr.Deref(o.Spec.Replicas, 1)
		if update := o.Spec.UpdateStrategy.RollingUpdate; update == nil || ptr.Deref(update.Partition, 0) == 0 {
			p.Revision = o.Status.UpdateRevision
		}
		addFirstClaims(o)
	}
	if workload, found := kube.WorkloadOf(stored); found {
		spec = &workload.Template.Spec
		defaultAsPod(spec)
		p.readSpec(&corev1.Pod{Spec: *spec}, last)
	}
	var err error
	if p.Object, err = last.objectOf(stored, spec); err != nil {
		return nil, err
	}
	p.Name, p.Labels = p.Object.Name, p.Template().Labels
	if !past.bornOnNode {
		p.Object.Spec.NodeName = ""
	}
	if p.HasController() {
		p.Object.Name, p.Object.Labels = "", p.LabelsAtBirth()
	}
	last.share(p)
	return p, nil
}

func (p *Pod) readSpec(pod *corev1.Pod, last *lastPod) {
	p.Requests, p.HostPorts, p.hostNetwork = last.requestsOf(pod), hostPortsOf(&pod.Spec), pod.Spec.HostNetwork
	if a := pod.Spec.Affinity; a != nil && a.PodAffinity != nil {
		p.HasAffinity = len(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0
	}
}

func (p *Pod) readStatus(pod *corev1.Pod) {
	p.Node, p.Terminating = pod.Spec.NodeName, pod.DeletionTimestamp != nil
	p.Finished = pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	if p.Node == "" {
		p.Waiting = &Waiting{}
		for _, gate := range pod.Spec.SchedulingGates {
			p.Waiting.Gates = append(p.Waiting.Gates, gate.Name)
		}
	} else if a := pod.Spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		for _, term := range a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
			p.repels = append(p.repels, podTermOf(&term, pod.Namespace, kube.LabelsOf(pod.Labels)))
		}
	}
	for _, c := range pod.Status.Conditions {
		p.Ready = p.Ready || c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		if c.Type == corev1.PodScheduled && p.Waiting != nil {
			p.Waiting.Message = c.Message
		}
	}
}

func strategyOf(spec *appsv1.DeploymentSpec) Strategy {
	// The API server has checked both values. The default of 25% rounds down to none for three replicas.
	update, replicas := ptr.Deref(spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{}), int(ptr.Deref(spec.Replicas, 0))
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(update.MaxUnavailable, replicas, false)
	surge, _ := intstr.GetScaledValueFromIntOrPercent(update.MaxSurge, replicas, true)
	switch {
	case spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType, unavailable > 0 && unavailable >= replicas:
		return AllAtOnce
	case unavailable == 0 && surge > 0:
		return NewFirst
	default:
		return OneByOne
	}
}

// addFirstClaims gives a StatefulSet that is scaled to zero its first pod's
// claims, which outlive that pod.
func addFirstClaims(set *appsv1.StatefulSet) {
	if ptr.Deref(set.Spec.Replicas, 1) > 0 {
		return
	}
	spec, first := &set.Spec.Template.Spec, ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start
	for i := range set.Spec.VolumeClaimTemplates {
		claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: fmt.Sprintf("%s-%s-%d", set.Spec.VolumeClaimTemplates[i].Name, set.Name, first)}
		spec.Volumes = append(spec.Volumes, corev1.Volume{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}})
	}
}

// Ref names the pod, or the workload that has the template.
func (p *Pod) Ref() Ref { return Ref{p.Object.Namespace, p.Object.Kind, p.Name} }

// IsTemplate reports whether it came from a workload.
func (p *Pod) IsTemplate() bool { return p.Object.Kind != kube.KindPod }

// HasController reports whether it is a pod that something would make again.
func (p *Pod) HasController() bool { return !p.IsTemplate() && p.Object.Controller.Name != "" }

// IsPending reports whether it is a pod that waits for a node.
func (p *Pod) IsPending() bool {
	return !p.IsTemplate() && p.Node == "" && !p.Terminating && !p.Finished
}

// Template returns the part of Object that has a pod's labels and spec.
func (p *Pod) Template() *kube.Object {
	pod, _ := p.Object.Pod()
	return pod
}

// LabelsAtBirth returns Labels less LaterLabels.
func (p *Pod) LabelsAtBirth() kube.Labels {
	labels := p.Labels
	for _, key := range p.LaterLabels {
		labels = labels.Without(key)
	}
	return labels
}

// WithLabels returns a copy that admission would see with other labels.
func (p *Pod) WithLabels(labels kube.Labels) *Pod {
	other := *p
	other.Object = new(*p.Object)
	other.Object.Labels = labels
	return &other
}
