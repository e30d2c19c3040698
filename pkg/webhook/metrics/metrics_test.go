package metrics

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-k8s/berth/pkg/engine"
)

func scrape(m *Metrics) string {
	page := httptest.NewRecorder()
	m.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return page.Body.String()
}

func series(m *Metrics, prefix string) []string {
	var lines []string
	for line := range strings.SplitSeq(scrape(m), "\n") {
		if strings.HasPrefix(line, prefix) {
			lines = append(lines, line)
		}
	}
	return lines
}

func TestARulesSeriesLastsFromItsFirstHitUntilItGoes(t *testing.T) {
	m := New("test")
	m.RulesChanged([]string{"idle", "kept", "removed"})
	assert.Empty(t, series(m, "berth_rule_hits_total"))

	hit := &engine.Decision{Rules: []string{"kept", "removed"}}
	m.Decided(hit, false)
	m.RulesChanged([]string{"idle", "kept"})
	m.Decided(hit, false)
	assert.Equal(t, []string{`berth_rule_hits_total{rule="kept"} 2`, "berth_rules 2", "berth_ruleset_generation 2"}, series(m, "berth_rule"))
}

func TestObservingAReviewAllocatesNothing(t *testing.T) {
	m := New("test")
	m.RulesChanged([]string{"a"})
	decision := &engine.Decision{Rules: []string{"a"}}
	assert.Zero(t, testing.AllocsPerRun(10, func() {
		m.Decided(decision, false)
		m.Reviewed(0, 0, time.Millisecond)
	}))
}

// Dashboards and alerts depend on these lines.
func TestReleasedNamesAndLabels(t *testing.T) {
	m := New("v1.2.3")
	m.Decided(&engine.Decision{Notices: []engine.Notice{{Reason: "Softened", Guard: true}, {Reason: "Typo"}}}, false)
	m.RulesetsChecked(map[string]bool{"main": false})
	m.LiveRead("namespaces", "found")
	m.Forbidden("clusters.postgresql.cnpg.io", true)
	m.EventDropped()
	m.WatchFailed("configmaps")
	m.WatchReadiness(func() error { return assert.AnError })
	m.WatchCertificate(func() (time.Time, time.Duration, bool) { return time.Unix(1234, 0), time.Hour, true })

	page := scrape(m)
	for _, line := range []string{
		`berth_admission_requests_total{outcome="error",resource="pod"} 0`,
		`berth_admission_duration_seconds_bucket{resource="workload",le="2.5e-05"} 0`,
		`berth_guard_actions_total{guard="Softened"} 1`,
		`berth_ruleset_valid{configmap="main"} 0`,
		`berth_live_reads_total{resource="namespaces",result="found"} 1`,
		`berth_application_objects_forbidden{resource="clusters.postgresql.cnpg.io"} 1`,
		`berth_events_dropped_total 1`,
		`berth_watch_failures_total{resource="configmaps"} 1`,
		`berth_ready 0`,
		`berth_certificate_expiry_timestamp_seconds 1234`,
		`berth_certificate_lifetime_seconds 3600`,
		`berth_build_info{version="v1.2.3"} 1`,
	} {
		assert.Contains(t, page, "\n"+line+"\n")
	}
	assert.NotContains(t, page, "Typo")
	problems, err := promlint.New(strings.NewReader(page)).Lint()
	require.NoError(t, err)
	assert.Empty(t, problems)
}
