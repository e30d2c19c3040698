// Package metrics holds Berth's Prometheus metrics. Their names and labels are
// a released interface, and every label has a bounded set of values.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/webhook/admission"
)

// durationBuckets run from a cached decision to a live read that times out.
var durationBuckets = []float64{10e-6, 25e-6, 50e-6, 100e-6, 250e-6, 500e-6, 1e-3, 2.5e-3, 10e-3, 25e-3, 0.1, 0.25, 1, 2.5}

// maxScrapes bounds the memory of scrapes, each of which gathers every series.
const maxScrapes = 8

// Metrics is an admission.Observer and a cluster.Observer.
type Metrics struct {
	registry *prometheus.Registry

	// These are bound to their labels once, so that a review looks nothing up.
	requests  [admission.Resources][admission.Outcomes]prometheus.Counter
	durations [admission.Resources]prometheus.Observer

	rules         *ruleCollector
	guards        *prometheus.CounterVec
	liveReads     *prometheus.CounterVec
	watchFailures *prometheus.CounterVec
	forbidden     *prometheus.GaugeVec
	eventsDropped prometheus.Counter
}

// New returns metrics in a registry of their own.
func New(version string) *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry(), rules: newRuleCollector()}
	m.registry.MustRegister(m.rules, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(m.registry)

	requests := with.NewCounterVec(prometheus.CounterOpts{
		Name: "berth_admission_requests_total", Help: "Admission reviews, by what was reviewed and how it ended.",
	}, []string{"resource", "outcome"})
	durations := with.NewHistogramVec(prometheus.HistogramOpts{
		Name: "berth_admission_duration_seconds", Help: "Time that the handler took over a review.", Buckets: durationBuckets,
	}, []string{"resource"})
	for r := range m.requests {
		resource := admission.Resource(r).String()
		m.durations[r] = durations.WithLabelValues(resource)
		for o := range m.requests[r] {
			m.requests[r][o] = requests.WithLabelValues(resource, admission.Outcome(o).String())
		}
	}

	m.guards = with.NewCounterVec(prometheus.CounterOpts{
		Name: "berth_guard_actions_total", Help: "Times that a guard softened, skipped or warned of a placement.",
	}, []string{"guard"})
	m.liveReads = with.NewCounterVec(prometheus.CounterOpts{
		Name: "berth_live_reads_total", Help: "API calls made for cache misses, by result: found, absent or error.",
	}, []string{"resource", "result"})
	m.watchFailures = with.NewCounterVec(prometheus.CounterOpts{
		Name: "berth_watch_failures_total", Help: "Failed attempts to list or watch. While they go on, rules or facts grow stale.",
	}, []string{"resource"})
	m.forbidden = with.NewGaugeVec(prometheus.GaugeOpts{
		Name: "berth_application_objects_forbidden", Help: "1 if Berth may not watch a custom resource, and so ignores its settings.",
	}, []string{"resource"})
	m.eventsDropped = with.NewCounter(prometheus.CounterOpts{
		Name: "berth_events_dropped_total", Help: "Events lost to a full queue or a failed call.",
	})
	with.NewGauge(prometheus.GaugeOpts{
		Name: "berth_build_info", Help: "Always 1; the label gives the version.", ConstLabels: prometheus.Labels{"version": version},
	}).Set(1)
	return m
}

// Handler serves /metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})
}

// Reviewed implements admission.Observer.
func (m *Metrics) Reviewed(resource admission.Resource, outcome admission.Outcome, elapsed time.Duration) {
	m.requests[resource][outcome].Inc()
	m.durations[resource].Observe(elapsed.Seconds())
}

// Decided implements admission.Observer.
func (m *Metrics) Decided(decision *engine.Decision, _ bool) {
	m.rules.hit(decision.Rules)
	for _, notice := range decision.Notices {
		if notice.Guard {
			m.guards.WithLabelValues(string(notice.Reason)).Inc()
		}
	}
}

// RulesChanged implements cluster.Observer.
func (m *Metrics) RulesChanged(rules []string) { m.rules.replace(rules) }

// RulesetsChecked implements cluster.Observer.
func (m *Metrics) RulesetsChecked(valid map[string]bool) { m.rules.valid.Store(&valid) }

// LiveRead implements cluster.Observer.
func (m *Metrics) LiveRead(resource, result string) {
	m.liveReads.WithLabelValues(resource, result).Inc()
}

// WatchFailed implements cluster.Observer.
func (m *Metrics) WatchFailed(resource string) { m.watchFailures.WithLabelValues(resource).Inc() }

// Forbidden implements cluster.Observer.
func (m *Metrics) Forbidden(resource string, forbidden bool) {
	m.forbidden.WithLabelValues(resource).Set(oneIf(forbidden))
}

// EventDropped implements cluster.Observer.
func (m *Metrics) EventDropped() { m.eventsDropped.Inc() }

// WatchReadiness reports what /readyz does. A replica that is not ready is still scraped.
func (m *Metrics) WatchReadiness(ready func() error) {
	promauto.With(m.registry).NewGaugeFunc(prometheus.GaugeOpts{Name: "berth_ready", Help: "1 while the replica is ready to take reviews."},
		func() float64 { return oneIf(ready() == nil) })
}

// WatchCertificate reports on the serving certificate, once there is one.
func (m *Metrics) WatchCertificate(validity func() (expiry time.Time, lifetime time.Duration, known bool)) {
	expiry := prometheus.NewDesc("berth_certificate_expiry_timestamp_seconds", "When the serving certificate expires.", nil, nil)
	lifetime := prometheus.NewDesc("berth_certificate_lifetime_seconds", "How long the serving certificate is valid in all.", nil, nil)
	m.registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		if at, span, known := validity(); known {
			out <- prometheus.MustNewConstMetric(expiry, prometheus.GaugeValue, float64(at.Unix()))
			out <- prometheus.MustNewConstMetric(lifetime, prometheus.GaugeValue, span.Seconds())
		}
	}))
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
