package simulate

import "github.com/berth-k8s/berth/pkg/kube"

// WebhookState says whether Berth would place a pod that is made now.
type WebhookState string

// The states. The zero value is for a snapshot that says nothing of the webhook.
const (
	WebhookUp      WebhookState = "up"
	Unregistered   WebhookState = "unregistered"
	NoReadyReplica WebhookState = "noReadyReplica"
	// WebhookUnknown is for a reader who lacks a right.
	WebhookUnknown WebhookState = "unknown"
)

// Down reports whether a new pod is sure to be unplaced, or refused.
func (s WebhookState) Down() bool { return s == Unregistered || s == NoReadyReplica }

// Webhook is how the API server reaches Berth for a new pod.
type Webhook struct {
	State WebhookState
	// Unread says why the state is unknown.
	Unread error
	// Configuration names the MutatingWebhookConfiguration.
	Configuration string
	// CABundle is what the API server trusts for it. A snapshot file has none.
	CABundle []byte
	// FailsOpen is set if a pod is admitted unplaced while Berth is down, and not refused.
	FailsOpen bool
	// Namespaces selects those for whose pods it is called.
	Namespaces kube.Selector
	// External is set if it is reached by URL, or by a Service that selects no pods. It then counts as up.
	External bool
	// Replicas are the pods behind its Service. They are among the snapshot's Pods, unless that is ScopeOnly.
	Replicas []*Pod
}
