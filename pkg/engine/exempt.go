package engine

import (
	"slices"
	"strings"

	"github.com/berth-k8s/berth/pkg/kube"
)

// mark is a sign that a pod belongs on one node, and must be left alone. A
// tenant can forge any of them, so each has its true creator.
type mark struct {
	description string
	madeBy      func(user string) bool
}

var (
	mirrorMark    = &mark{"a kubelet's mirror pod", isKubelet}
	daemonSetMark = &mark{"a DaemonSet's pod", isDaemonSetController}
	hotplugMark   = &mark{"a KubeVirt hotplug pod", isKubeVirtController}
)

func markOn(obj *kube.Object) *mark {
	switch {
	case obj.Kind != kindPod:
		return nil
	case obj.Mirror:
		return mirrorMark
	case isBuiltIn(obj.Controller) && obj.Controller.Kind == kindDaemonSet:
		return daemonSetMark
	case obj.Labels.Get("kubevirt.io") == "hotplug-disk":
		return hotplugMark
	default:
		return nil
	}
}

func isKubelet(user string) bool {
	return strings.HasPrefix(user, "system:node:")
}

// The second name is used without --use-service-account-credentials.
func isDaemonSetController(user string) bool {
	return user == "system:serviceaccount:kube-system:daemon-set-controller" || user == "system:kube-controller-manager"
}

// kubeVirtNamespaces are where KubeVirt's distributions install it. The name
// of the service account alone proves nothing: a tenant can make one too.
var kubeVirtNamespaces = []string{"kubevirt", "cozy-kubevirt", "kubevirt-hyperconverged", "openshift-cnv", "harvester-system"}

func isKubeVirtController(user string) bool {
	account, isAccount := strings.CutPrefix(user, "system:serviceaccount:")
	namespace, name, _ := strings.Cut(account, ":")
	return isAccount && name == "kubevirt-controller" && slices.Contains(kubeVirtNamespaces, namespace)
}
