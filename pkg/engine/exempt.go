package engine

import (
	"slices"
	"strings"

	"github.com/berth-k8s/berth/pkg/kube"
)

// Exemption is why Berth leaves an object alone.
type Exemption uint8

// The exemptions.
const (
	NotExempt Exemption = iota
	NoTemplate
	NamespaceLeftOut
	ManagedWorkload
	MirrorPod
	DaemonSetPod
	HotplugPod
)

func (e Exemption) String() string {
	return [...]string{
		"", "it has no pod template", "its namespace takes no part", "an operator manages it",
		"it is a kubelet's mirror pod", "it is a DaemonSet's pod", "it is a KubeVirt hotplug pod",
	}[e]
}

// Restriction is why only enforced rules apply.
type Restriction uint8

// The restrictions.
const (
	Unrestricted Restriction = iota
	ForgedMark
	ManagedDaemonSet
	Ignored
	ReplacedIfChanged
	// FenceOnly keeps out even enforced rules.
	FenceOnly
)

func (r Restriction) String() string {
	return [...]string{
		"", "it claims to be a mirror, DaemonSet or hotplug pod", "an operator manages it", IgnoreKey + " is set", "its operator would replace it if it changed",
		"it is a KubeVirt hotplug pod, which gets only a fence",
	}[r]
}

// exemptionOf looks for a mark that a pod belongs on one node. A tenant can
// forge any of them, so at admission each counts only from its true creator.
func exemptionOf(in *Input, fences bool) (Exemption, Restriction) {
	var exemption Exemption
	var madeBy func(user string) bool
	switch pod := in.Object; {
	case pod.Kind != kube.KindPod:
	case pod.Mirror:
		exemption, madeBy = MirrorPod, isKubelet
	case pod.Controller.Is(kube.KindDaemonSet):
		exemption, madeBy = DaemonSetPod, isDaemonSetController
	case pod.Labels.Get("kubevirt.io") == "hotplug-disk":
		exemption, madeBy = HotplugPod, isKubeVirtController
	}
	if exemption != NotExempt && in.Purpose == Admit && !madeBy(in.User) {
		return NotExempt, ForgedMark
	}
	if exemption == HotplugPod && fences {
		// It has its VM's tolerations, so without a fence the admission policy might refuse it.
		return NotExempt, FenceOnly
	}
	return exemption, Unrestricted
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
