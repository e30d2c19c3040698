package engine

import (
	"context"
	"fmt"

	"github.com/berth-k8s/berth/pkg/kube"
)

func malformed(err error) error {
	return fmt.Errorf("%w: %w", kube.ErrMalformed, err)
}

// Request is the creation of a pod, or a write to a workload.
type Request struct {
	// Object must have its Kind and Namespace.
	Object *kube.Object
	// OldObject is nil unless this is an update.
	OldObject *kube.Object
	// User is the name of the requester.
	User   string
	DryRun bool
	// PatchBuffer, if set, is memory that the decision's patch may overwrite.
	PatchBuffer []byte
}

// Decision is the outcome for one object.
type Decision struct {
	Identity Identity
	// Patch is a JSON Patch on the object, or nil if nothing changes.
	Patch []byte
	// Rules names those that matched, dry runs included.
	Rules   []string
	Notices []Notice
	// Owner is where Events belong: the topmost owner, or else the object.
	Owner kube.Reference
	// Refusal, if set, says why a workload's settings are refused.
	Refusal string
}

// Identity is what a pod is recognised as. All but Kind may be empty.
type Identity struct {
	Application string `json:"application,omitempty"`
	Instance    string `json:"instance,omitempty"`
	Role        string `json:"role,omitempty"`
	// Kind is that of the topmost built-in owner, or Pod.
	Kind string `json:"kind"`
}

// Decide answers an admission request. It never refuses a pod.
func (p *Policy) Decide(ctx context.Context, facts Facts, request *Request) (Decision, error) {
	r := p.newRun(facts, request.Object)
	defer r.release()
	var err error
	if request.Object.Kind == kindPod {
		r.keepsRecord = true
		err = r.placeUnlessExempt(ctx, &request.User)
	} else {
		err = r.reviewWorkload(ctx, request.OldObject)
	}
	if err != nil {
		return Decision{}, err
	}
	return r.result(request.PatchBuffer), nil
}

// Render writes every rule and setting into a pod or a workload's template, for
// a cluster that runs no webhook. It keeps no record, so what it wrote counts
// as the pod's own afterwards.
func (p *Policy) Render(ctx context.Context, facts Facts, obj *kube.Object) (Decision, error) {
	r := p.newRun(facts, obj)
	defer r.release()
	if err := r.placeUnlessExempt(ctx, nil); err != nil {
		return Decision{}, err
	}
	return r.result(nil), nil
}
