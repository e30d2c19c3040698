package catalog

import (
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/berth-k8s/berth/pkg/kube"
)

// Owners is what tells a pod's identity and its peers besides its labels.
type Owners struct {
	// Workload is set if a workload makes the pod, and Job if that is a Job.
	// Template is set if the pod has yet to be made.
	Workload, Job, Template bool
	// SelectorKeys are the labels by which its workload selects it.
	SelectorKeys []string
	// Controller is that of its topmost workload, or its own if it has no workload.
	Controller kube.Reference
	// Affinity is the pod's, as JSON.
	Affinity []byte
}

// job recognises an operator's Jobs that have no labels.
type job struct {
	Controller kind   `json:"controller"`
	Role       string `json:"role"`
	Follows    bool   `json:"follows"`
}

type kind struct{ schema.GroupKind }

func (k *kind) UnmarshalText(text []byte) error {
	k.GroupKind = schema.ParseGroupKind(string(text))
	return nil
}

func (k *kind) is(ref kube.Reference) bool {
	group, _, _ := strings.Cut(ref.APIVersion, "/")
	return k.Kind != "" && ref.Kind == k.Kind && group == k.Group
}

// SetOwners completes what Recognise has found from the labels.
func (p *Pod) SetOwners(owners Owners) {
	p.owners = owners
	if p.entry != nil && p.entry.NamedBy.is(owners.Controller) {
		p.Instance = owners.Controller.Name
	}
	if p.entry != nil || !owners.Job {
		return
	}
	entries := builtIn()
	for i := range entries {
		for _, j := range entries[i].Jobs {
			if !j.Controller.is(owners.Controller) {
				continue
			}
			p.entry, p.errand = &entries[i], true
			p.Application, p.Instance, p.Role = p.entry.Application, owners.Controller.Name, j.Role
			if j.Follows {
				p.Instance = followed(owners.Affinity, p.entry.InstanceLabel)
			}
		}
	}
}

// followed returns the value that required pod affinity asks of a label, or "".
func followed(encoded []byte, key string) string {
	var affinity corev1.Affinity
	if json.Unmarshal(encoded, &affinity) != nil || affinity.PodAffinity == nil {
		return ""
	}
	for _, term := range affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		if term.LabelSelector != nil && term.LabelSelector.MatchLabels[key] != "" {
			return term.LabelSelector.MatchLabels[key]
		}
	}
	return ""
}
