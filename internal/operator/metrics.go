package operator

import (
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/chart/stablevalues"
	"github.com/skeg-dev/skeg/internal/operator/metric"
	"github.com/skeg-dev/skeg/internal/operator/status"
	"github.com/skeg-dev/skeg/plan"
)

// metrics are the operator's series. Those of a release are made at each scrape from a small reading,
// so they go when it goes and cost little in between.
type metrics struct {
	reconciles prometheus.Observer
	operations *prometheus.HistogramVec

	state, drifted, sourceReady, expiry, repairs, sourceErrors metric.Scraped

	mu       sync.Mutex
	readings map[reconcile.Request]reading
}

// reading is what is exported of one release.
type reading struct {
	state                 string
	drifted, sourceFails  bool
	expires               time.Time
	repairs, sourceErrors int
}

func newMetrics(host *Manager, queueDepth func() int) *metrics {
	var set metric.Set
	m := declareMetrics(&set, host.Options, host.Shards.Owned, queueDepth)
	host.Metrics.MustRegister(append(set.Collectors, m)...)
	// The controller library has them already if an added controller is built on it.
	_ = host.Metrics.Register(collectors.NewGoCollector())
	_ = host.Metrics.Register(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Metrics describes what the operator exports.
func Metrics() []metric.Description {
	var set metric.Set
	declareMetrics(&set, Options{}, nil, nil)
	return set.Descriptions
}

func declareMetrics(set *metric.Set, options Options, shardsOwned, queueDepth func() int) *metrics {
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	perRelease := func(name, help string, kind prometheus.ValueType, labels ...string) metric.Scraped {
		return set.Scraped(name, help, kind, append([]string{"namespace", "name"}, labels...)...)
	}
	m := &metrics{
		state: perRelease("skeg_release_state",
			"1 for the state that a release is in: Ready, Progressing, Failing, Stalled, Unhealthy or Suspended.", gauge, "state"),
		drifted:     perRelease("skeg_release_drifted", "1 while a release has drift that is not repaired.", gauge),
		sourceReady: perRelease("skeg_release_source_ready", "0 while a release's chart source fails.", gauge),
		expiry: perRelease("skeg_release_certificate_expiry_timestamp_seconds",
			"When the first of a release's held certificates expires.", gauge),
		repairs:      perRelease("skeg_drift_repairs_total", "Repairs of drift.", counter),
		sourceErrors: perRelease("skeg_source_errors_total", "Passes that found the chart source failing.", counter),
		operations: set.Histogram("skeg_operation_duration_seconds",
			"Time from the start of an operation to its end, waits included. The action is the plan's, and the result is success or failure.",
			[]float64{.1, .5, 1, 5, 10, 30, 60, 120, 300, 600, 1800}, "action", "result"),
		reconciles: set.Histogram("skeg_reconcile_duration_seconds", "Time of one pass over a release, which never includes a wait.",
			[]float64{.005, .025, .1, .25, .5, 1, 2.5, 5, 10, 30, 60}).WithLabelValues(),
		readings: map[reconcile.Request]reading{},
	}
	set.GaugeFunc("skeg_queue_depth", "Releases that are due and wait for a worker.", nil, queueDepth)
	set.GaugeFunc("skeg_shards", "Number of shards.", nil, func() int { return max(1, options.Shards) })
	set.GaugeFunc("skeg_shards_owned", "Shards that this replica works on. A standby has 0.", nil, shardsOwned)
	set.GaugeFunc("skeg_build_info", "Always 1.", prometheus.Labels{"version": options.Version}, func() int { return 1 })
	return m
}

func (m *metrics) Describe(descriptions chan<- *prometheus.Desc) {
	for _, one := range []metric.Scraped{m.state, m.drifted, m.sourceReady, m.expiry, m.repairs, m.sourceErrors} {
		descriptions <- one.Desc
	}
}

func (m *metrics) Collect(series chan<- prometheus.Metric) {
	m.mu.Lock()
	readings := maps.Clone(m.readings)
	m.mu.Unlock()
	number := map[bool]float64{true: 1}
	for key, r := range readings {
		send := func(of metric.Scraped, value float64, labels ...string) {
			series <- of.Series(value, append([]string{key.Namespace, key.Name}, labels...)...)
		}
		send(m.state, 1, r.state)
		send(m.drifted, number[r.drifted])
		send(m.sourceReady, number[!r.sourceFails])
		send(m.repairs, float64(r.repairs))
		send(m.sourceErrors, float64(r.sourceErrors))
		if !r.expires.IsZero() {
			send(m.expiry, float64(r.expires.Unix()))
		}
	}
}

// publish exports a release's reading, brought up to its status.
func (m *metrics) publish(release *v1.HelmRelease, r reading) {
	conditions := release.Status.Conditions
	r.state = status.State(release)
	r.drifted = meta.IsStatusConditionTrue(conditions, v1.ConditionDrifted)
	r.sourceFails = meta.IsStatusConditionFalse(conditions, v1.ConditionSourceReady)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.readings[keyOf(release)] = r
}

func (m *metrics) forget(key reconcile.Request) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.readings, key)
}

func (m *metrics) ended(action plan.Action, started time.Time, succeeded bool) {
	result := map[bool]string{true: "success", false: "failure"}[succeeded]
	m.operations.WithLabelValues(string(action), result).Observe(time.Since(started).Seconds())
}

func firstExpiry(held stablevalues.Table) (first time.Time) {
	for _, entry := range held.Entries() {
		if entry.State != stablevalues.StateUnused && !entry.Expires.IsZero() && (first.IsZero() || entry.Expires.Before(first)) {
			first = entry.Expires
		}
	}
	return first
}
