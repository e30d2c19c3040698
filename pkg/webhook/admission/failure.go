package admission

import (
	"errors"
	"fmt"
	"net/http"
)

// fail answers with an HTTP error and never with a refusal, so that the
// webhook's failurePolicy decides.
func (h *Handler) fail(w http.ResponseWriter, x *exchange, err error) Outcome {
	status := http.StatusInternalServerError
	if known, ok := errors.AsType[*statusError](err); ok {
		status = known.status
	}
	h.logFailure(x, err, status)
	if status == http.StatusMethodNotAllowed {
		w.Header().Set("Allow", http.MethodPost)
	}
	if status == http.StatusRequestTimeout || status == http.StatusServiceUnavailable {
		// Otherwise net/http would wait for the rest of the body before it answers.
		w.Header().Set("Connection", "close")
	}
	http.Error(w, err.Error(), status)
	if status < http.StatusInternalServerError {
		return Malformed
	}
	return Failed
}

var errInternal = errors.New("internal error")

// failOnPanic keeps a bug that an object can provoke from being a way past an enforced rule.
func (h *Handler) failOnPanic(w http.ResponseWriter, x *exchange) Outcome {
	if !x.mustBeDecided(errInternal) {
		return h.fail(w, x, errInternal)
	}
	h.logFailure(x, errInternal, http.StatusOK)
	x.verdict = verdict{refusal: fmt.Sprintf("the %s cannot be placed: %v", x.review.kind, errInternal)}
	h.respond(w, x)
	return Failed
}

func (h *Handler) logFailure(x *exchange, err error, status int) {
	if x.review.uid == "" {
		h.config.Log.V(1).Info("Review not answered", "status", status, "reason", err.Error())
	} else if h.failureLog.Allow() {
		h.config.Log.Error(err, "Review failed", append(x.review.describe(x.body), "status", status)...)
	}
}
