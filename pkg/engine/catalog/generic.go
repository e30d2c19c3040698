package catalog

import (
	"cmp"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/berth-k8s/berth/pkg/kube"
)

// The labels that name any other pod, each list in order of preference.
var (
	applicationKeys = []string{"app.kubernetes.io/name", "app", "k8s-app"}
	instanceKeys    = []string{"app.kubernetes.io/instance", "release"}
	roleKeys        = []string{"app.kubernetes.io/component", "component"}
)

// sparkRunKey is shared by a Spark run's driver and executors.
const sparkRunKey = "spark-app-selector"

// groupKeys split the pods that have the same three names.
var groupKeys = []string{sparkRunKey, "spark-role", "operator.prometheus.io/name", "operator.prometheus.io/shard"}

// legacyJobNameKey stands beside batchv1.JobNameLabel on every Job's pod.
const legacyJobNameKey = "job-name"

// Labels that differ per pod or per revision, that arrive late, or that a
// platform stamps on unrelated pods.
var (
	unstableKeys = []string{
		"app.kubernetes.io/version", "helm.sh/chart", "chart", "version",
		"apps.kruise.io/cloneset-instance-id", "training.kubeflow.org/replica-index", "istio.io/rev",
	}
	unstablePrefixes = []string{
		"batch.kubernetes.io/", "topology.kubernetes.io/", kube.KeyPrefix, "spark-exec-", "lifecycle.apps.kruise.io/",
		"apps.cozystack.io/", "internal.cozystack.io/", "policy.cozystack.io/", "security.istio.io/", "sidecar.istio.io/",
	}
)

func recogniseGeneric(labels kube.Labels) Pod {
	return Pod{
		Application: labels.Get(firstPresent(labels, applicationKeys)),
		Instance:    labels.Get(firstPresent(labels, instanceKeys)),
		Role:        labels.Get(firstPresent(labels, roleKeys)),
		labels:      labels,
	}
}

func firstPresent(labels kube.Labels, keys []string) string {
	if i := slices.IndexFunc(keys, labels.Has); i >= 0 {
		return keys[i]
	}
	return ""
}

// genericPeers selects the pods that get the same three names from the same
// labels, and that the pod's owner would take for its own.
func (p *Pod) genericPeers() kube.Selector {
	if p.labels.Has(batchv1.JobNameLabel) || p.owners.Job && p.labels.Has(legacyJobNameKey) {
		return kube.Selector{kube.SameAs(p.labels, firstPresent(p.labels, []string{batchv1.JobNameLabel, legacyJobNameKey}))}
	}
	noJob := kube.Requirement{Key: batchv1.JobNameLabel, Op: kube.DoesNotExist}
	// A Job's pods will get its name, unless it has a selector of its own. The
	// engine turns what a template lacks into matchLabelKeys.
	if p.owners.Job && p.owners.Template && len(p.owners.SelectorKeys) == 0 {
		return kube.Selector{noJob, {Key: legacyJobNameKey, Op: kube.Exists}}
	}
	var scratch [3 * usualRequirements]kube.Requirement
	peers := p.appendNames(scratch[:0])
	named := len(peers) > 0
	for _, key := range p.owners.SelectorKeys {
		if !isControllers(key) && !strings.HasPrefix(key, kube.KeyPrefix) {
			peers = append(peers, kube.SameAs(p.labels, key))
		}
	}
	selected := len(peers) > 0
	for _, label := range p.labels {
		if !selected && isStable(label.Key) || named && (slices.Contains(groupKeys, label.Key) || p.namesController(label)) {
			peers = append(peers, kube.SameAs(p.labels, label.Key))
		}
	}
	if len(peers) == 0 {
		return nil
	}
	// A chart's hook Job often has its server's labels.
	peers = append(peers, noJob).Normalize()
	// The engine adds the pod's revision.
	return append(make(kube.Selector, 0, len(peers)+1), peers...)
}

// appendNames appends nothing if the pod has none of the three. A chart's pod
// that has only the instance label must lack the name label, as it does itself.
func (p *Pod) appendNames(peers kube.Selector) kube.Selector {
	named := false
	for _, keys := range [][]string{applicationKeys, instanceKeys, roleKeys} {
		for _, key := range keys {
			peers = append(peers, kube.SameAs(p.labels, key))
			if p.labels.Has(key) {
				named = true
				break
			}
		}
	}
	if !named {
		return peers[:0]
	}
	return peers
}

// namesController finds a label such as ray.io/cluster. A workload's selector says it better.
func (p *Pod) namesController(label kube.Label) bool {
	controller := p.owners.Controller
	return len(p.owners.SelectorKeys) == 0 && label.Value != "" &&
		(label.Value == controller.Name || label.Value == controller.UID) && isStable(label.Key)
}

func (p *Pod) genericInstance() kube.Selector {
	var instance kube.Selector
	if key := cmp.Or(firstPresent(p.labels, []string{sparkRunKey}), firstPresent(p.labels, instanceKeys), firstPresent(p.labels, applicationKeys)); key != "" {
		instance = append(instance, kube.SameAs(p.labels, key))
	}
	for _, label := range p.labels {
		if p.namesController(label) {
			instance = append(instance, kube.SameAs(p.labels, label.Key))
		}
	}
	return instance
}

// isControllers reports whether some workload's controller adds the label.
func isControllers(key string) bool {
	return slices.ContainsFunc(kube.Kinds, func(kind kube.Kind) bool { return kind.AddsPodLabel(key) })
}

func isStable(key string) bool {
	return !slices.Contains(unstableKeys, key) && !isControllers(key) &&
		!slices.ContainsFunc(unstablePrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}
