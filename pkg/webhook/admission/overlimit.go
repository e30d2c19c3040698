package admission

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

// maxScheduling bounds the JSON of a pod's scheduling fields, which a patch may
// repeat. It is all that one request to the API server can hold.
const maxScheduling = 3 << 20

var errSchedulingTooLong = fmt.Errorf("its scheduling fields are over the limit of %d MiB", maxScheduling>>20)

// isOverLimit tells the errors that an object's author can cause at will.
func isOverLimit(err error) bool {
	return errors.Is(err, errTooLarge) || errors.Is(err, errSchedulingTooLong) || errors.Is(err, rawjson.ErrTooManyEntries)
}

// reviewOverLimit keeps a limit from being a way past an enforced rule, as it
// would be under failurePolicy Ignore. It fills in a verdict, or returns an error.
func (h *Handler) reviewOverLimit(ctx context.Context, x *exchange, cause error) error {
	// An API server writes the objects last, so a body's beginning says what it is about.
	x.review = review{}
	_ = x.review.read(x.body, "object", "oldObject")
	x.resource = x.review.resource()
	// The pods of any other workload come here themselves.
	if x.review.uid == "" || x.resource != Pod && (x.resource != Workload || x.review.kind != kube.KindDaemonSet) {
		return cause
	}
	if x.review.operation == admissionv1.Update && !errors.Is(cause, errTooLarge) {
		// What is stored must not block the removal of a finalizer, nor its own replacement.
		if bytes.Equal(templateIn(x.body, "object"), templateIn(x.body, "oldObject")) {
			return nil
		}
		if err := h.review(ctx, x, "oldObject"); !isOverLimit(err) {
			return err
		}
	}
	if !x.policy.Enforces() {
		return cause
	}
	x.verdict = verdict{refusal: fmt.Sprintf("the %s is too large to place: %v", x.review.kind, cause)}
	return nil
}

func templateIn(body []byte, object string) []byte {
	return valueAt(body, "request", object, "spec", "template")
}
