package engine

import "github.com/berth-k8s/berth/pkg/kube"

// EnabledLabel opts a namespace in or out.
const EnabledLabel = kube.KeyPrefix + "enabled"

// The settings. Each key may also end in ".ROLE".
const (
	TopologyPolicyKey = kube.KeyPrefix + "topology-policy"
	ProfileKey        = kube.KeyPrefix + "profile"
	NodeSelectorKey   = kube.KeyPrefix + "node-selector"
	GroupKey          = kube.KeyPrefix + "group"
	IgnoreKey         = kube.KeyPrefix + "ignore"
)

// The annotations that Berth writes.
const (
	AppliedAnnotation = kube.KeyPrefix + "applied"
	DryRunAnnotation  = kube.KeyPrefix + "dry-run"
	RecordAnnotation  = kube.KeyPrefix + "record"
	SlotAnnotation    = kube.KeyPrefix + "slot"
)

// ShareGate is the scheduling gate of a pod that waits for its slot.
const ShareGate = kube.KeyPrefix + "share"

// BalanceLabel marks the pods that the controller watches. Those of one
// controller that have the same value, which is their role, share slots.
const BalanceLabel = kube.KeyPrefix + "balance"

var settingKeys = []string{TopologyPolicyKey, ProfileKey, NodeSelectorKey, GroupKey, IgnoreKey}

func isBookkeeping(key string) bool {
	return key == AppliedAnnotation || key == DryRunAnnotation || key == RecordAnnotation || key == SlotAnnotation
}
