package health

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "github.com/skeg-dev/skeg/api/v1"
)

func widgetCheck(ready, failed string) v1.HealthCheck {
	return v1.HealthCheck{APIVersion: "example.com/v2", Kind: "Widget", Ready: ready, Failed: failed}
}

func TestChecks(t *testing.T) {
	const up, down = `status.phase == "Up"`, `status.fatal`
	costly := strings.Repeat("[0,1,2,3,4,5,6,7,8,9].all(x, ", 7) + "true" + strings.Repeat(")", 7)
	for _, row := range []struct {
		reason, ready, failed, status string
		state                         State
		message                       string
	}{
		{"ready, though the field of failed is missing", up, down, "{phase: Up}", Ready, ""},
		{"no status yet", up, down, "null", Progressing, "spec.healthChecks[1].ready is not true yet"},
		{"an empty list", `status.items[0].up`, "", "{items: []}", Progressing, "is not true yet"},
		{"false, in the object's own words", up, "", `{phase: Down, conditions: [{type: Ready, status: "False", reason: Denied, message: ` + password + `}]}`, Broken, "ready is false; Denied: "},
		{"failed wins", up, down, "{phase: Up, fatal: true}", Failed, "spec.healthChecks[1].failed is true"},
		{"an old status is not ready", up, down, "{phase: Up, observedGeneration: 1}", Progressing, "has not seen its current spec"},
		{"nor is it failed", up, down, "{fatal: true, observedGeneration: 1}", Progressing, "has not seen its current spec"},
		{"all variables, optionals and strings", `self.kind.lowerAscii() == "widget" && metadata.name == "w" && spec.size > 1.5 && status.?up.orValue(true)`, "", "{observedGeneration: 2}", Ready, ""},
		{"not a bool", `status.phase`, "", "{phase: Up}", Broken, "ready cannot be evaluated: its result has type string"},
		{"errors hide secrets", `status[status.key]`, "", "{key: " + password + "}", Progressing, "no such key"},
		{"too costly", costly, "", "{}", Broken, "costs more than 1000000 of CEL's units, which is the limit"},
	} {
		t.Run(row.reason, func(t *testing.T) {
			e := examiner()
			e.Checks = []v1.HealthCheck{{APIVersion: "other.com/v1", Kind: "Widget", Ready: "false"}, widgetCheck(row.ready, row.failed)}
			require.NoError(t, ValidateChecks(e.Checks))
			live := parse(t, "{apiVersion: example.com/v1, kind: Widget, spec: {size: 2}, status: "+row.status+
				", metadata: {name: w, generation: 2, creationTimestamp: "+at("11:59:00")+"}}")
			verdict, checked := e.check(t.Context(), live, noon())
			require.True(t, checked)
			assert.Equal(t, row.state, verdict.State)
			assert.Contains(t, verdict.Message, row.message)
			assert.NotContains(t, verdict.Message, password)

			late, _ := e.check(t.Context(), live, noon().Add(e.Patience))
			assert.NotEqual(t, Progressing, late.State, "patience ends")
		})
	}
}

func TestValidateChecksNamesThePlace(t *testing.T) {
	good := v1.HealthCheck{APIVersion: "v1", Kind: "Service", Ready: "true"}
	for want, check := range map[string]v1.HealthCheck{
		"spec.healthChecks[1].ready: line 1, column 16: Syntax error":                   widgetCheck("status.phase ==", ""),
		"spec.healthChecks[1].failed: line 1, column 1: undeclared reference to 'stat'": widgetCheck("true", "stat.down"),
		"spec.healthChecks[1].ready: its result has type int":                           widgetCheck("1 + 1", ""),
		"spec.healthChecks[1].ready: line":                                              widgetCheck("", ""),
		"spec.healthChecks[1].apiVersion":                                               {APIVersion: "example.com", Kind: "Widget", Ready: "true"},
		"spec.healthChecks[1].kind":                                                     {APIVersion: "v1", Ready: "true"},
		"spec.healthChecks[1]: spec.healthChecks[0] is for Service too":                 good,
	} {
		assert.ErrorContains(t, ValidateChecks([]v1.HealthCheck{good, check}), want)
	}
}

func TestAnExpressionIsCompiledOnce(t *testing.T) {
	first, err := compile("status.up")
	require.NoError(t, err)
	second, err := compile("status.up")
	require.NoError(t, err)
	assert.Same(t, first, second)
}
