package admission

import (
	"time"

	"github.com/berth-k8s/berth/pkg/engine"
)

// Observer is told of requests, on the request's own goroutine.
type Observer interface {
	// Reviewed is called once for every request.
	Reviewed(resource Resource, outcome Outcome, elapsed time.Duration)
	// Decided is called for every decision. The pointer may not be kept.
	Decided(decision *engine.Decision, dryRun bool)
}

// Resource is the sort of object in a request.
type Resource uint8

// The resources. Resources counts them.
const (
	Other Resource = iota
	Pod
	Workload
	Ruleset
	Resources
)

func (r Resource) String() string {
	return [...]string{"other", "pod", "workload", "ruleset"}[r]
}

// Outcome is how a request was answered.
type Outcome uint8

// The outcomes. Malformed is a 4xx and Failed a 5xx. Outcomes counts them.
const (
	Unchanged Outcome = iota
	Patched
	Denied
	Malformed
	Failed
	Outcomes
)

func (o Outcome) String() string {
	return [...]string{"unchanged", "patched", "denied", "malformed", "error"}[o]
}
