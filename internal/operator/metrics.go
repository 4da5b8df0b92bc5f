package operator

import (
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/skeg-dev/skeg/api/v1"
	"github.com/skeg-dev/skeg/internal/generated"
	"github.com/skeg-dev/skeg/plan"
)

// metrics are the operator's series. Those of a release are made at each scrape from a small reading,
// so they go when it goes and cost little in between.
type metrics struct {
	reconciles prometheus.Histogram
	operations *prometheus.HistogramVec

	state, drifted, sourceReady, expiry, repairs, sourceErrors *prometheus.Desc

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

func newMetrics(host *Host, queueDepth func() int) *metrics {
	factory := promauto.With(host.Metrics)
	gauge := func(name, help string, labels prometheus.Labels, value func() int) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, func() float64 { return float64(value()) })
	}
	gauge("skeg_build_info", "Always 1.", prometheus.Labels{"version": host.Options.Version}, func() int { return 1 })
	gauge("skeg_shards", "Number of shards.", nil, func() int { return max(1, host.Options.Shards) })
	gauge("skeg_shards_owned", "Shards that this replica works on.", nil, host.Shards.Owned)
	gauge("skeg_queue_depth", "Releases that are due and wait for a worker.", nil, queueDepth)
	perRelease := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, append([]string{"namespace", "name"}, labels...), nil)
	}
	m := &metrics{
		reconciles: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "skeg_reconcile_duration_seconds", Help: "Time of one pass over a release, which never includes a wait.",
			Buckets: []float64{.005, .025, .1, .25, .5, 1, 2.5, 5, 10, 30, 60},
		}),
		operations: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "skeg_operation_duration_seconds", Help: "Time from the start of an operation to its end, waits included.",
			Buckets: []float64{.1, .5, 1, 5, 10, 30, 60, 120, 300, 600, 1800},
		}, []string{"action", "result"}),
		state:        perRelease("skeg_release_state", "1 for the state that a release is in.", "state"),
		drifted:      perRelease("skeg_release_drifted", "1 while a release has drift that is not repaired."),
		sourceReady:  perRelease("skeg_release_source_ready", "0 while a release's chart source fails."),
		expiry:       perRelease("skeg_release_certificate_expiry_timestamp_seconds", "When the first of a release's held certificates expires."),
		repairs:      perRelease("skeg_drift_repairs_total", "Repairs of drift."),
		sourceErrors: perRelease("skeg_source_errors_total", "Passes that found the chart source failing."),
		readings:     map[reconcile.Request]reading{},
	}
	host.Metrics.MustRegister(m)
	// The controller library has them already if a guest uses its controllers.
	_ = host.Metrics.Register(collectors.NewGoCollector())
	_ = host.Metrics.Register(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

func (m *metrics) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range []*prometheus.Desc{m.state, m.drifted, m.sourceReady, m.expiry, m.repairs, m.sourceErrors} {
		descriptions <- description
	}
}

func (m *metrics) Collect(series chan<- prometheus.Metric) {
	m.mu.Lock()
	readings := maps.Clone(m.readings)
	m.mu.Unlock()
	number := map[bool]float64{true: 1}
	for key, r := range readings {
		send := func(description *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
			series <- prometheus.MustNewConstMetric(description, kind, value, append([]string{key.Namespace, key.Name}, labels...)...)
		}
		send(m.state, prometheus.GaugeValue, 1, r.state)
		send(m.drifted, prometheus.GaugeValue, number[r.drifted])
		send(m.sourceReady, prometheus.GaugeValue, number[!r.sourceFails])
		send(m.repairs, prometheus.CounterValue, float64(r.repairs))
		send(m.sourceErrors, prometheus.CounterValue, float64(r.sourceErrors))
		if !r.expires.IsZero() {
			send(m.expiry, prometheus.GaugeValue, float64(r.expires.Unix()))
		}
	}
}

// publish exports a release's reading, brought up to its status.
func (m *metrics) publish(release *v1.HelmRelease, r reading) {
	conditions := release.Status.Conditions
	r.state = stateOf(release)
	r.drifted, r.sourceFails = meta.IsStatusConditionTrue(conditions, v1.ConditionDrifted), meta.IsStatusConditionFalse(conditions, v1.ConditionSourceReady)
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

// stateOf counts a retry as Failing, so that an alert's clock does not start again at each attempt.
func stateOf(release *v1.HelmRelease) string {
	status := release.Status
	ready := meta.FindStatusCondition(status.Conditions, v1.ConditionReady)
	switch {
	case ready == nil:
		return "Progressing"
	case ready.Reason == v1.ReasonSuspended:
		return "Suspended"
	case ready.Reason == v1.ReasonDeployed:
		return "Ready"
	case meta.IsStatusConditionTrue(status.Conditions, v1.ConditionStalled), ready.Reason == v1.ReasonForeignRevision:
		return "Stalled"
	case ready.Reason == v1.ReasonUnhealthy:
		return "Unhealthy"
	case status.Retry != nil:
		return "Failing"
	}
	return "Progressing"
}

func firstExpiry(held generated.Table) (first time.Time) {
	for _, entry := range held.Entries() {
		if entry.State != generated.StateUnused && !entry.Expires.IsZero() && (first.IsZero() || entry.Expires.Before(first)) {
			first = entry.Expires
		}
	}
	return first
}
