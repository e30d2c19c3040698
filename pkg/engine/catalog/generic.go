package catalog

import (
	"slices"
	"strings"

	"github.com/berth-k8s/berth/pkg/kube"
)

// The labels that name any other pod, each list in order of preference.
var (
	applicationKeys = []string{"app.kubernetes.io/name", "app", "k8s-app"}
	instanceKeys    = []string{"app.kubernetes.io/instance", "release"}
	roleKeys        = []string{"app.kubernetes.io/component", "component"}
)

// Labels that differ per pod or per revision, or that arrive late.
var (
	unstableKeys     = []string{"app.kubernetes.io/version", "helm.sh/chart", "chart", "version"}
	unstablePrefixes = []string{"batch.kubernetes.io/", "topology.kubernetes.io/", "apps.cozystack.io/", "berth.dev/"}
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

// appendGenericPeers selects the pods that get the same three names from the
// same labels. A chart's hook Job that has only the instance label thus lacks
// the name label, and is no peer of the server that has it.
func appendGenericPeers(peers kube.Selector, labels kube.Labels) kube.Selector {
	named := false
	for _, keys := range [][]string{applicationKeys, instanceKeys, roleKeys} {
		for _, key := range keys {
			peers = append(peers, kube.SameAs(labels, key))
			if labels.Has(key) {
				named = true
				break
			}
		}
	}
	if named {
		return peers
	}
	peers = peers[:0]
	for _, label := range labels {
		if isStable(label.Key) {
			peers = append(peers, kube.Requirement{Key: label.Key, Op: kube.Equals, Value: label.Value})
		}
	}
	return peers
}

func genericInstance(labels kube.Labels) kube.Selector {
	for _, keys := range [][]string{instanceKeys, applicationKeys} {
		if key := firstPresent(labels, keys); key != "" {
			return kube.Selector{kube.SameAs(labels, key)}
		}
	}
	return nil
}

func isStable(key string) bool {
	return !slices.Contains(unstableKeys, key) && !slices.ContainsFunc(kube.Kinds, func(kind kube.Kind) bool { return kind.AddsPodLabel(key) }) &&
		!slices.ContainsFunc(unstablePrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}
