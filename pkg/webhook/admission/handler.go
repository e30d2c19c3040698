// Package admission speaks the API server's webhook protocol: a review's bytes
// in, a response's bytes out.
package admission

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime/debug"
	"strconv"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/kube"
)

const jsonType = "application/json"

// jsonHeader is shared by all responses, and never written to.
var jsonHeader = []string{jsonType}

// Config is what a Handler works with. Every field but Balancing and Log is required.
type Config struct {
	// Policy returns the rules in force, or nil until they are loaded.
	Policy func() *engine.Policy
	Facts  engine.Facts
	// Balancing says whether a pod may be gated now.
	Balancing func() engine.Balancing
	// CheckRuleset returns why a ConfigMap must not be written, or else any warnings.
	CheckRuleset func(ctx context.Context, configMap *corev1.ConfigMap) (warnings []string, err error)
	Observer     Observer
	Log          logr.Logger
}

// Handler answers admission reviews.
type Handler struct {
	config Config
	// bodies is the memory for large bodies, and work that for deciding.
	bodies, work  budget
	strideTimeout time.Duration
	// checking is held while a ruleset is checked. That takes memory for all the
	// rules and nodes, however small the review.
	checking chan struct{}
	// Any client can make a review fail, so not every failure is logged.
	failureLog *rate.Limiter
}

const loggedFailuresPerSecond, loggedFailureBurst = 10, 200

// New returns a Handler.
func New(config Config) *Handler {
	return &Handler{
		config: config, bodies: budget{size: bodyBudget}, work: budget{size: workBudget}, strideTimeout: strideTimeout,
		checking: make(chan struct{}, 1), failureLog: rate.NewLimiter(loggedFailuresPerSecond, loggedFailureBurst),
	}
}

// Mutate places pods, and checks and places workloads.
func (h *Handler) Mutate(w http.ResponseWriter, r *http.Request) {
	h.serve(w, r, (*Handler).mutate)
}

// admitFunc fills in an exchange's verdict.
type admitFunc func(h *Handler, ctx context.Context, policy *engine.Policy, x *exchange) error

func (h *Handler) mutate(ctx context.Context, policy *engine.Policy, x *exchange) (err error) {
	if x.resource != Pod && x.resource != Workload {
		return nil
	}
	if x.review.Facts = h.config.Facts; h.config.Balancing != nil {
		x.review.Balancing = h.config.Balancing()
	}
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

// exchange is the memory of one request and its response.
type exchange struct {
	body, response []byte
	review         review
	resource       Resource
	verdict        verdict
	// decision holds the memory of the verdict's patch.
	decision *engine.Decision
	policy   *engine.Policy
	admit    admitFunc
	// bodyWeight and workWeight are what it holds of the two budgets.
	bodyWeight, workWeight int
}

var exchanges = sync.Pool{New: func() any { return new(exchange) }}

func (h *Handler) release(x *exchange) {
	h.work.give(x.workWeight)
	if x.bodyWeight > 0 {
		h.bodies.give(x.bodyWeight)
	}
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
	defer h.release(x)

	x.policy, x.admit = h.config.Policy(), admit
	var outcome Outcome
	if err := h.receive(w, r, x); x.workWeight <= usualWeight {
		outcome = h.answer(w, r, x, err)
	} else {
		// Deep nesting grows the stack, which the connection's goroutine would keep.
		answered := make(chan Outcome)
		go func() { answered <- h.answer(w, r, x, err) }()
		outcome = <-answered
	}
	h.config.Observer.Reviewed(x.resource, outcome, time.Since(start))
}

// receive reads a request, and waits for the memory to answer it.
func (h *Handler) receive(w http.ResponseWriter, r *http.Request, x *exchange) error {
	if err := checkHeaders(r); err != nil {
		return err
	}
	if x.policy == nil {
		return withStatus(http.StatusServiceUnavailable, "the rules are not loaded yet")
	}
	err := h.readBody(w, r, x)
	if errors.Is(err, errTooLarge) {
		if x.identify(); !x.mustBeDecided(err) {
			return err
		}
		// An API server that is cut off would not read the refusal.
		_, _ = io.Copy(io.Discard, r.Body)
	} else if err != nil {
		return err
	}
	weight := weigh(x.body)
	if err := h.work.take(r.Context(), weight, ClientTimeout); err != nil {
		return err
	}
	x.workWeight = weight
	return err
}

// answer writes the response to a request that was received with an error, or nil.
func (h *Handler) answer(w http.ResponseWriter, r *http.Request, x *exchange, err error) (outcome Outcome) {
	defer func() {
		if cause := recover(); cause != nil {
			if h.failureLog.Allow() {
				h.config.Log.Error(nil, "Panic in a review", "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
			}
			outcome = h.failOnPanic(w, x)
		}
	}()
	if err == nil {
		err = h.review(r.Context(), x)
	}
	if err != nil && x.workWeight > 0 && isOverLimit(err) {
		err = h.reviewOverLimit(r.Context(), x, err)
	}
	if err != nil {
		return h.fail(w, x, err)
	}
	h.respond(w, x)
	switch {
	case x.verdict.refusal != "":
		return Denied
	case x.verdict.patch != nil:
		return Patched
	default:
		return Unchanged
	}
}

func (h *Handler) review(ctx context.Context, x *exchange, skipped ...string) error {
	err := x.review.read(x.body, skipped...)
	if x.resource = x.review.resource(); err != nil {
		return &statusError{http.StatusBadRequest, err}
	}
	return x.admit(h, ctx, x.policy, x)
}

// unbufferedResponse is the size from which net/http no longer holds a response
// back until the handler returns.
const unbufferedResponse = 2 << 10

func (h *Handler) respond(w http.ResponseWriter, x *exchange) {
	x.response = appendResponse(x.response, x.review.uid, &x.verdict)
	header := w.Header()
	// Nothing caches a review, so net/http is spared writing the date.
	header["Content-Type"], header["Date"] = jsonHeader, nil
	if len(x.response) >= unbufferedResponse {
		header.Set("Content-Length", strconv.Itoa(len(x.response)))
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(h.strideTimeout * time.Duration(1+len(x.response)/stride)))
	}
	// If the API server has gone, it has applied failurePolicy already.
	_, _ = w.Write(x.response)
}
