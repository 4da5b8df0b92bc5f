package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/skeg-dev/skeg/internal/dev/testenv"
)

type alertRule struct{ Alert, Expr string }

func alertRules(t *testing.T) (rules []alertRule) {
	t.Helper()
	var file struct{ Groups []struct{ Rules []alertRule } }
	require.NoError(t, yaml.Unmarshal(operatorChartFile(t, "files/alerts.yaml"), &file))
	for _, group := range file.Groups {
		rules = append(rules, group.Rules...)
	}
	require.NotEmpty(t, rules)
	return rules
}

// dashboardQueries returns those of the panels and variables, as plain PromQL.
func dashboardQueries(t *testing.T) (queries []string) {
	t.Helper()
	var dashboard any
	require.NoError(t, json.Unmarshal(operatorChartFile(t, "files/dashboard.json"), &dashboard))
	labelValues := regexp.MustCompile(`^label_values\((.*), (\w+)\)$`)
	for path, text := range flatten(dashboard) {
		if strings.HasSuffix(path, ".expr") || labelValues.MatchString(text) {
			queries = append(queries, strings.ReplaceAll(labelValues.ReplaceAllString(text, "count by ($2) ($1)"), "$__rate_interval", "5m"))
		}
	}
	require.NotEmpty(t, queries)
	return queries
}

func TestAlertsWithPromtool(t *testing.T) {
	t.Parallel()
	promtool, err := exec.LookPath("promtool")
	if err != nil {
		skipAloud(t, "promtool is not on the PATH")
	}
	h := newHarness(t)
	var recorded strings.Builder
	for i, query := range dashboardQueries(t) {
		fmt.Fprintf(&recorded, "{record: 'panel:%d', expr: %q},", i, query)
	}
	panels := h.writeFile("panels.yaml", "groups: [{name: dashboard, rules: ["+recorded.String()+"]}]")
	h.start("promtool", promtool, "check", "rules", "--lint-fatal", filepath.Join(operatorChart(t), "files/alerts.yaml"), panels).wait().ok()

	cases := filepath.Join(testenv.Root(t), "deploy", "alerts_test.yaml")
	h.start("promtool", promtool, "test", "rules", cases).wait().ok()
	text, err := os.ReadFile(cases)
	require.NoError(t, err)
	for _, rule := range alertRules(t) {
		assert.Contains(t, string(text), `alertname="`+rule.Alert+`"`, "every alert must fire in some case")
	}
}

func TestChartShipsAlertsAndDashboard(t *testing.T) {
	t.Parallel()
	objects := newHarness(t).renderOperator("monitoring: {serviceMonitor: true, alerts: true, dashboard: true, labels: {release: prometheus}}")
	rules, err := yaml.Marshal(objects["PrometheusRule/skeg"].Object["spec"])
	require.NoError(t, err)
	assert.YAMLEq(t, string(operatorChartFile(t, "files/alerts.yaml")), string(rules))
	assert.JSONEq(t, string(operatorChartFile(t, "files/dashboard.json")), field(objects["ConfigMap/skeg-dashboard"], "data", "skeg.json"))

	monitor, service := objects["ServiceMonitor/skeg"], objects["Service/skeg"]
	assert.Equal(t, "prometheus", monitor.GetLabels()["release"])
	assert.Equal(t, "true", field(monitor, "spec", "endpoints", "0", "honorLabels"))
	assert.Equal(t, field(service, "spec", "ports", "0", "name"), field(monitor, "spec", "endpoints", "0", "port"))
	assert.Subset(t, service.GetLabels(), flatten(monitor.Object["spec"].(map[string]any)["selector"].(map[string]any)["matchLabels"]))
}
