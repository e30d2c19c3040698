package engine

import "github.com/berth-k8s/berth/pkg/internal/object"

// EnabledLabel opts a namespace in or out.
const EnabledLabel = object.KeyPrefix + "enabled"

// The settings. Each key may also end in ".ROLE".
const (
	TopologyPolicyKey = object.KeyPrefix + "topology-policy"
	ProfileKey        = object.KeyPrefix + "profile"
	NodeSelectorKey   = object.KeyPrefix + "node-selector"
	GroupKey          = object.KeyPrefix + "group"
	IgnoreKey         = object.KeyPrefix + "ignore"
)

// The annotations that Berth writes.
const (
	AppliedAnnotation = object.KeyPrefix + "applied"
	DryRunAnnotation  = object.KeyPrefix + "dry-run"
	RecordAnnotation  = object.KeyPrefix + "record"
)

var settingKeys = []string{TopologyPolicyKey, ProfileKey, NodeSelectorKey, GroupKey, IgnoreKey}

func isBookkeeping(key string) bool {
	return key == AppliedAnnotation || key == DryRunAnnotation || key == RecordAnnotation
}
