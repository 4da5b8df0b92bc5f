package helmoperator

import (
	"errors"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skeg-dev/skeg/internal/helmrelease/fluxv1"
	"github.com/skeg-dev/skeg/internal/operator/metric"
)

// The old operator's names for what it did. The engine's actions have the same ones.
const (
	actionSync      = "sync"
	actionInstall   = "install"
	actionUpgrade   = "upgrade"
	actionMigrate   = "migrate"
	actionRollback  = "rollback"
	actionUninstall = "uninstall"
	actionCompare   = "dry-run-compare"
	actionAnnotate  = "annotate"
	actionTest      = "test"
)

// metrics are the old operator's, by the names, labels and buckets of its last release.
type metrics struct {
	syncs, phases, actions *prometheus.HistogramVec
	conditions             *prometheus.GaugeVec
}

func newMetrics(registry prometheus.Registerer, queued, count func() int) (*metrics, error) {
	var set metric.Set
	m := declareMetrics(&set, queued, count)
	var errs []error
	for _, collector := range set.Collectors {
		errs = append(errs, registry.Register(collector))
	}
	return m, errors.Join(errs...)
}

// Metrics describes what the controller exports.
func Metrics() []metric.Description {
	var set metric.Set
	declareMetrics(&set, nil, nil)
	return set.Descriptions
}

func declareMetrics(set *metric.Set, queued, count func() int) *metrics {
	const prefix = "flux_helm_operator_release_"
	buckets := []float64{1, 5, 10, 30, 60, 120, 180, 300, 600, 1800}
	set.GaugeFunc(prefix+"queue_length_count", "Legacy resources that wait for a worker.", nil, queued)
	set.GaugeFunc(prefix+"count", "Legacy resources that this replica serves.", nil, count)
	return &metrics{
		syncs: set.Histogram(prefix+"duration_seconds", "Time of one sync of a legacy resource.", buckets, "success", "namespace",
			"release_name"),
		phases: set.Histogram(prefix+"phase_duration_seconds", "Time of one action within a sync.", buckets, "action", "success", "namespace",
			"release_name"),
		actions: set.Histogram(prefix+"action_duration_seconds", "Time of a sync, or of one action within it.", buckets,
			"action", "success", "target_namespace", "release_name"),
		conditions: set.Gauge(prefix+"condition_info", "A legacy resource's condition: -1 for False, 0 for Unknown, 1 for True.",
			"target_namespace", "release_name", "condition"),
	}
}

func (p *reconciliation) observe(action string, began time.Time, succeeded bool) {
	seconds := time.Since(began).Seconds()
	success := strconv.FormatBool(succeeded)
	namespace := p.old.TargetNamespace()
	name := p.old.ReleaseName()
	p.metrics.actions.WithLabelValues(action, success, namespace, name).Observe(seconds)
	if action == actionSync {
		p.metrics.syncs.WithLabelValues(success, namespace, name).Observe(seconds)
	} else {
		p.metrics.phases.WithLabelValues(action, success, namespace, name).Observe(seconds)
	}
}

// conditionLabels identify one release's series.
type conditionLabels struct{ namespace, name string }

// showConditions replaces the series that a resource had.
func (m *metrics) showConditions(before conditionLabels, old *fluxv1.HelmRelease) conditionLabels {
	now := conditionLabels{old.TargetNamespace(), old.ReleaseName()}
	if before != now {
		m.dropConditions(before)
	}
	m.setConditions(now, old.Status)
	return now
}

func (m *metrics) dropConditions(of conditionLabels) { m.setConditions(of, fluxv1.Status{}) }

func (m *metrics) setConditions(of conditionLabels, status fluxv1.Status) {
	for _, kind := range []string{fluxv1.ConditionChartFetched, fluxv1.ConditionDeployed, fluxv1.ConditionReleased, fluxv1.ConditionRolledBack,
		fluxv1.ConditionTested} {
		if value, set := map[metav1.ConditionStatus]float64{no: -1, unknown: 0, yes: 1}[status.Condition(kind).Status]; set {
			m.conditions.WithLabelValues(of.namespace, of.name, kind).Set(value)
		} else {
			m.conditions.DeleteLabelValues(of.namespace, of.name, kind)
		}
	}
}
