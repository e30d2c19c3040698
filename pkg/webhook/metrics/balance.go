package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// releaseBuckets run from one write to a pod that has run out of patience.
var releaseBuckets = []float64{0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30}

// Balance is a balance.Observer.
type Balance struct {
	withShare, withoutShare, failures prometheus.Counter
	durations                         prometheus.Observer
}

// WatchBalance reports on the controller of a server that runs with --balance.
func (m *Metrics) WatchBalance(status func() (leads bool, gated int, oldest time.Duration)) {
	leader := prometheus.NewDesc("berth_balance_leader", "1 while the replica is the one that releases gated pods.", nil, nil)
	pods := prometheus.NewDesc("berth_gated_pods", "Pods that wait for a slot. Only the leader counts them.", nil, nil)
	age := prometheus.NewDesc("berth_gated_pod_age_seconds", "Age of the oldest pod that waits for a slot. Only the leader knows it.", nil, nil)
	m.registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		leads, gated, oldest := status()
		out <- prometheus.MustNewConstMetric(leader, prometheus.GaugeValue, oneIf(leads))
		out <- prometheus.MustNewConstMetric(pods, prometheus.GaugeValue, float64(gated))
		out <- prometheus.MustNewConstMetric(age, prometheus.GaugeValue, oldest.Seconds())
	}))
}

// NewBalance adds the controller's counters.
func (m *Metrics) NewBalance() *Balance {
	with := promauto.With(m.registry)
	releases := with.NewCounterVec(prometheus.CounterOpts{
		Name: "berth_releases_total", Help: "Gated pods that were released: placed, or unplaced if their share could not be written.",
	}, []string{"outcome"})
	return &Balance{
		withShare: releases.WithLabelValues("placed"), withoutShare: releases.WithLabelValues("unplaced"),
		failures: with.NewCounter(prometheus.CounterOpts{Name: "berth_balance_failures_total", Help: "Failed attempts to release a pod or to set its deletion cost."}),
		durations: with.NewHistogram(prometheus.HistogramOpts{
			Name: "berth_release_duration_seconds", Help: "Time from the leader's first sight of a gated pod to its release.", Buckets: releaseBuckets,
		}),
	}
}

// Released implements balance.Observer.
func (b *Balance) Released(withShare bool, after time.Duration) {
	if b.durations.Observe(after.Seconds()); withShare {
		b.withShare.Inc()
	} else {
		b.withoutShare.Inc()
	}
}

// WriteFailed implements balance.Observer.
func (b *Balance) WriteFailed() { b.failures.Inc() }
