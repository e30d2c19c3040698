package lint

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/ruleset"
)

// unfitNodes describes the nodes on which Kubernetes or an autoscaler sets each
// of these NoSchedule taints, to keep new pods away.
var unfitNodes = map[string]string{
	corev1.TaintNodeUnschedulable:                    "are cordoned",
	corev1.TaintNodeNotReady:                         "are not ready",
	corev1.TaintNodeUnreachable:                      "are unreachable",
	corev1.TaintNodeOutOfService:                     "are out of service",
	corev1.TaintNodeMemoryPressure:                   "are short of memory",
	corev1.TaintNodeDiskPressure:                     "are short of disk space",
	corev1.TaintNodePIDPressure:                      "are short of process IDs",
	corev1.TaintNodeNetworkUnavailable:               "have no network",
	"node.cloudprovider.kubernetes.io/uninitialized": "are not set up yet",
	"node.cloudprovider.kubernetes.io/shutdown":      "are shut down",
	"ToBeDeletedByClusterAutoscaler":                 "are being removed",
	"karpenter.sh/disrupted":                         "are being removed",
	"karpenter.sh/disruption":                        "are being removed",
}

// toleratesUnfitNodes finds the tolerations that defeat a cordon, a drain or the
// eviction from a lost node.
func toleratesUnfitNodes(placement ruleset.Placement) []finding {
	var findings []finding
	for i := range placement.Tolerations {
		if detail := harmOf(&placement.Tolerations[i]); detail != "" {
			findings = append(findings, finding{fmt.Sprintf(".tolerations[%d]", i), detail})
		}
	}
	return findings
}

func harmOf(t *corev1.Toleration) string {
	schedules := t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule
	switch {
	case t.Key == "" && schedules:
		return "has no key, so it tolerates every taint, and pods land on cordoned nodes too; name the taint's key"
	case t.Key == "" && t.Effect == corev1.TaintEffectNoExecute && t.TolerationSeconds == nil:
		return "has no key and no tolerationSeconds, so pods are never evicted from a lost node; name the taint's key"
	case !schedules || unfitNodes[t.Key] == "":
		return ""
	}
	fix := "remove it"
	if t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable {
		fix = "to delay eviction only, write effect: NoExecute"
	}
	return fmt.Sprintf("lets pods land on nodes that %s; %s", unfitNodes[t.Key], fix)
}
