package metrics

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	hitsDesc       = prometheus.NewDesc("berth_rule_hits_total", "Reviews that a rule matched.", []string{"rule"}, nil)
	rulesDesc      = prometheus.NewDesc("berth_rules", "Rules in force.", nil, nil)
	generationDesc = prometheus.NewDesc("berth_ruleset_generation", "Times that this process has put new rules in force.", nil, nil)
	validDesc      = prometheus.NewDesc("berth_ruleset_valid", "1 if a ruleset ConfigMap's present content is in force.", []string{"configmap"}, nil)
)

// ruleCollector reports on the rules in force. A rule has a series from its
// first hit until it is removed, so 10,000 idle rules cost a scrape nothing.
type ruleCollector struct {
	rules atomic.Pointer[ruleHits]
	valid atomic.Pointer[map[string]bool]
}

// ruleHits is replaced whole, so that counting a hit takes no lock.
type ruleHits struct {
	generation int
	byName     map[string]*atomic.Uint64
}

func newRuleCollector() *ruleCollector {
	var c ruleCollector
	c.rules.Store(&ruleHits{})
	c.valid.Store(new(map[string]bool))
	return &c
}

// replace keeps the counts of the rules that stay. Calls must not overlap.
func (c *ruleCollector) replace(names []string) {
	before := c.rules.Load()
	after := &ruleHits{generation: before.generation + 1, byName: make(map[string]*atomic.Uint64, len(names))}
	for _, name := range names {
		hits := before.byName[name]
		if hits == nil {
			hits = new(atomic.Uint64)
		}
		after.byName[name] = hits
	}
	c.rules.Store(after)
}

func (c *ruleCollector) hit(names []string) {
	byName := c.rules.Load().byName
	for _, name := range names {
		// A review that began before a swap may name a rule that is gone.
		if hits := byName[name]; hits != nil {
			hits.Add(1)
		}
	}
}

func (*ruleCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{hitsDesc, rulesDesc, generationDesc, validDesc} {
		out <- desc
	}
}

func (c *ruleCollector) Collect(out chan<- prometheus.Metric) {
	rules := c.rules.Load()
	out <- prometheus.MustNewConstMetric(rulesDesc, prometheus.GaugeValue, float64(len(rules.byName)))
	out <- prometheus.MustNewConstMetric(generationDesc, prometheus.GaugeValue, float64(rules.generation))
	for name, hits := range rules.byName {
		if n := hits.Load(); n > 0 {
			out <- prometheus.MustNewConstMetric(hitsDesc, prometheus.CounterValue, float64(n), name)
		}
	}
	for configMap, valid := range *c.valid.Load() {
		out <- prometheus.MustNewConstMetric(validDesc, prometheus.GaugeValue, oneIf(valid), configMap)
	}
}
