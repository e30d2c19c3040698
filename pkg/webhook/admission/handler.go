// Package admission speaks the API server's webhook protocol: a review's bytes
// in, a response's bytes out.
package admission

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	kjson "sigs.k8s.io/json"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
	"github.com/berth-k8s/berth/pkg/text/rawjson"
)

const jsonType = "application/json"

// jsonHeader is shared by all responses, and never written to.
var jsonHeader = []string{jsonType}

// Config is what a Handler works with. Every field but Log is required.
type Config struct {
	// Policy returns the rules in force, or nil until they are loaded.
	Policy func() *engine.Policy
	Facts  engine.Facts
	// CheckRuleset returns why a ConfigMap must not be written, or else any warnings.
	CheckRuleset func(ctx context.Context, configMap *corev1.ConfigMap) (warnings []string, err error)
	Observer     Observer
	Log          logr.Logger
}

// Handler answers admission reviews.
type Handler struct {
	config        Config
	inFlight      atomic.Int32
	large         chan struct{}
	clientTimeout time.Duration
}

// New returns a Handler.
func New(config Config) *Handler {
	return &Handler{config: config, large: make(chan struct{}, maxLarge), clientTimeout: clientTimeout}
}

// Mutate places pods, and checks and places workloads.
func (h *Handler) Mutate(w http.ResponseWriter, r *http.Request) {
	h.serve(w, r, (*Handler).mutate)
}

// Validate refuses a ConfigMap that would make the rules invalid.
func (h *Handler) Validate(w http.ResponseWriter, r *http.Request) {
	h.serve(w, r, (*Handler).validate)
}

// admitFunc fills in an exchange's verdict.
type admitFunc func(h *Handler, ctx context.Context, policy *engine.Policy, x *exchange) error

func (h *Handler) mutate(ctx context.Context, policy *engine.Policy, x *exchange) (err error) {
	if x.resource != Pod && x.resource != Workload {
		return nil
	}
	x.review.Facts = h.config.Facts
	x.decision, err = policy.Decide(ctx, &x.review.Input)
	if errors.Is(err, kube.ErrMalformed) {
		return &statusError{http.StatusBadRequest, err}
	}
	if err == nil {
		x.verdict = verdict{x.decision.Refusal, x.decision.Patch(), x.decision.Notices}
		h.config.Observer.Decided(x.decision, x.review.dryRun)
	}
	return err
}

func (h *Handler) validate(ctx context.Context, _ *engine.Policy, x *exchange) error {
	if x.resource != Ruleset {
		return nil
	}
	var configMap corev1.ConfigMap
	if err := kjson.UnmarshalCaseSensitivePreserveInts(x.review.rawObject, &configMap); err != nil {
		return withStatus(http.StatusBadRequest, "request.object is not a ConfigMap: %w", err)
	}
	configMap.Namespace = x.review.object.Namespace
	// A ConfigMap that is being deleted must be able to lose its finalizers.
	if configMap.DeletionTimestamp != nil {
		return nil
	}
	warnings, err := h.config.CheckRuleset(ctx, &configMap)
	for _, warning := range warnings {
		x.verdict.notices = append(x.verdict.notices, engine.Notice{Message: warning})
	}
	if err != nil {
		x.verdict.refusal = "the rules would be invalid:\n" + err.Error()
	}
	return nil
}

// exchange is the memory of one request and its response.
type exchange struct {
	body, response []byte
	review         review
	resource       Resource
	verdict        verdict
	// decision holds the memory of the verdict's patch.
	decision *engine.Decision
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

func (x *exchange) release() {
	if x.decision != nil {
		x.decision.Release()
	}
	if cap(x.body) <= 2*smallBody && cap(x.response) <= smallBody {
		*x = exchange{body: x.body[:0], response: x.response[:0]}
		exchanges.Put(x)
	}
}

func (h *Handler) serve(w http.ResponseWriter, r *http.Request, admit admitFunc) {
	start := time.Now()
	x, _ := exchanges.Get().(*exchange)
	defer x.release()

	outcome := Unchanged
	switch err := h.answer(w, r, x, admit); {
	case err != nil:
		outcome = h.fail(w, x, err)
	case x.verdict.refusal != "":
		outcome = Denied
	case x.verdict.patch != nil:
		outcome = Patched
	}
	h.config.Observer.Reviewed(x.resource, outcome, time.Since(start))
}

// answer writes the response, unless it returns an error.
func (h *Handler) answer(w http.ResponseWriter, r *http.Request, x *exchange, admit admitFunc) (err error) {
	defer func() {
		h.inFlight.Add(-1)
		if cause := recover(); cause != nil {
			h.config.Log.Error(nil, "Panic in a review", "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
			err = errors.New("internal error")
		}
	}()
	if h.inFlight.Add(1) > maxInFlight {
		return withStatus(http.StatusServiceUnavailable, "more than %d requests at once", maxInFlight)
	}
	if err := checkHeaders(r); err != nil {
		return err
	}
	policy := h.config.Policy()
	if policy == nil {
		return withStatus(http.StatusServiceUnavailable, "the rules are not loaded yet")
	}
	if isLarge(r) {
		if err := h.awaitTurn(r.Context()); err != nil {
			return err
		}
		defer func() { <-h.large }()
	}
	if err := x.readBody(w, r, time.Now().Add(h.clientTimeout)); err != nil {
		return err
	}
	if err := h.review(r.Context(), policy, x, admit); err != nil {
		return err
	}
	h.respond(w, x)
	return nil
}

func (h *Handler) review(ctx context.Context, policy *engine.Policy, x *exchange, admit admitFunc) error {
	err := x.review.read(x.body)
	x.resource = x.review.resource()
	if err != nil {
		err = &statusError{http.StatusBadRequest, err}
	} else {
		err = admit(h, ctx, policy, x)
	}
	// Workloads fail open and a DaemonSet's pods are exempt, so an error that a
	// tenant can cause would lift every enforced rule.
	if errors.Is(err, rawjson.ErrTooManyEntries) && x.resource == Workload && x.review.kind == kube.KindDaemonSet && x.review.uid != "" {
		x.verdict.refusal = "the DaemonSet is too large to place: " + err.Error()
		return nil
	}
	return err
}

// unbufferedResponse is the size from which net/http no longer holds a response
// back until the handler returns.
const unbufferedResponse = 2 << 10

func (h *Handler) respond(w http.ResponseWriter, x *exchange) {
	x.response = appendResponse(x.response, x.review.uid, &x.verdict)
	w.Header()["Content-Type"] = jsonHeader
	if len(x.response) >= unbufferedResponse {
		w.Header().Set("Content-Length", strconv.Itoa(len(x.response)))
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(h.clientTimeout))
	}
	// If the API server has gone, it has applied failurePolicy already.
	_, _ = w.Write(x.response)
}

// fail answers with an HTTP error and never with a refusal, so that the
// webhook's failurePolicy decides.
func (h *Handler) fail(w http.ResponseWriter, x *exchange, err error) Outcome {
	status := http.StatusInternalServerError
	if known, ok := errors.AsType[*statusError](err); ok {
		status = known.status
	}
	if status == http.StatusInternalServerError {
		h.config.Log.Error(err, "Review failed", "kind", x.review.kind, "namespace", x.review.namespace, "uid", x.review.uid)
	} else {
		h.config.Log.V(1).Info("Review not answered", "status", status, "reason", err.Error())
	}
	// The body may be unread, and its sender slow: net/http must not wait for it.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(h.clientTimeout))
	if status == http.StatusMethodNotAllowed {
		w.Header().Set("Allow", http.MethodPost)
	}
	if status == http.StatusRequestTimeout {
		w.Header().Set("Connection", "close")
	}
	http.Error(w, err.Error(), status)
	if status < http.StatusInternalServerError {
		return Malformed
	}
	return Failed
}
