package install_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-k8s/berth/e2e/internal/tools"
)

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

func promtool(t *testing.T, args ...string) {
	t.Helper()
	output, err := offline(t, tools.Promtool, args...)
	require.NoError(t, err, output)
}

// metricNames lists the metrics with a prefix that the alerts and the dashboard read.
func metricNames(t *testing.T, prefix string) []string {
	t.Helper()
	text := readFile(t, chartDir+"/files/alerts.yaml") + readFile(t, chartDir+"/files/dashboard.json")
	return slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(prefix+`\w+`).FindAllString(text, -1))))
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	t.Parallel()
	rule := objects(t, render(t, tools.Helm4, monitoringValues))["PrometheusRule/berth"]
	cases, dir := readFile(t, "testdata/alerts.yaml"), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "rules.yaml"), []byte(field(t, rule, ".spec")), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "cases.yaml"), []byte(cases), 0o600))
	promtool(t, "check", "rules", filepath.Join(dir, "rules.yaml"))
	promtool(t, "test", "rules", filepath.Join(dir, "cases.yaml"))

	operations := readFile(t, "../../docs/operations.md")
	for alert := range strings.FieldsSeq(field(t, rule, ".spec.groups[*].rules[*].alert")) {
		assert.Contains(t, cases, `alertname="`+alert+`"`, "no case makes it fire")
		assert.Contains(t, operations, "`"+alert+"`")
	}
}

func TestDashboardQueriesParse(t *testing.T) {
	t.Parallel()
	configMap := objects(t, render(t, tools.Helm4, monitoringValues))["ConfigMap/berth-dashboard"]
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal([]byte(field(t, configMap, `.data.berth\.json`)), &dashboard))
	require.NotEmpty(t, dashboard.Panels)
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: panel_%d_%d, expr: %q}\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "5m"))
		}
	}
	promtool(t, "check", "rules", tempFile(t, rules))
}

func TestServiceMonitorFindsTheMetricsAsJobBerth(t *testing.T) {
	t.Parallel()
	rendered := objects(t, render(t, tools.Helm4, monitoringValues))
	monitor, service := rendered["ServiceMonitor/berth"], rendered["Service/berth"]
	var selector map[string]string
	require.NoError(t, json.Unmarshal([]byte(field(t, monitor, ".spec.selector.matchLabels")), &selector))
	assert.Subset(t, service.GetLabels(), selector)
	assert.Equal(t, "berth", service.GetLabels()[field(t, monitor, ".spec.jobLabel")])
	assert.Equal(t, "8080", field(t, service, `.spec.ports[?(@.name=="`+field(t, monitor, ".spec.endpoints[0].port")+`")].port`))
}
