package metrics_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-k8s/berth/pkg/engine"
	"github.com/berth-k8s/berth/pkg/webhook/metrics"
)

func TestAlertsDashboardAndDocsNameRealMetrics(t *testing.T) {
	m := metrics.New("test")
	m.RulesChanged([]string{"rule"})
	m.RulesetsChecked(map[string]bool{"rules": true})
	m.Decided(&engine.Decision{Rules: []string{"rule"}, Notices: []engine.Notice{{Guard: true, Reason: "Guard"}}}, false)
	m.LiveRead("namespaces", "found")
	m.WatchFailed("configmaps")
	m.WatchReadiness(func() error { return nil })
	m.NewBalance()
	m.WatchBalance(func() (bool, int, time.Duration) { return true, 0, 0 })
	m.Forbidden("clusters", true)
	m.WatchCertificate(func() (time.Time, time.Duration, bool) { return time.Now(), time.Hour, true })
	scrape := httptest.NewRecorder()
	m.Handler().ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/metrics", nil))

	const docs = "docs/operations.md"
	for _, path := range []string{"deploy/helm/berth/files/alerts.yaml", "deploy/helm/berth/files/dashboard.json", docs} {
		text, err := os.ReadFile("../../../" + path)
		require.NoError(t, err)
		names := regexp.MustCompile(`berth_\w+`).FindAllString(string(text), -1)
		require.NotEmpty(t, names)
		for _, name := range names {
			assert.Regexp(t, `\b`+name+`\b`, scrape.Body.String(), path)
		}
		if path == docs {
			for _, family := range regexp.MustCompile(`# TYPE (berth_\w+)`).FindAllStringSubmatch(scrape.Body.String(), -1) {
				assert.Contains(t, names, family[1], "add it to %s", docs)
			}
		}
	}
}
