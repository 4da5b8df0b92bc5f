package controller

import (
	"errors"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skeg-dev/skeg/internal/legacy"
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
	const prefix = "flux_helm_operator_release_"
	var errs []error
	histogram := func(name, help string, labels ...string) *prometheus.HistogramVec {
		vector := prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: prefix + name, Help: help, Buckets: []float64{1, 5, 10, 30, 60, 120, 180, 300, 600, 1800},
		}, labels)
		errs = append(errs, registry.Register(vector))
		return vector
	}
	gauge := func(name, help string, read func() int) {
		errs = append(errs, registry.Register(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: prefix + name, Help: help}, func() float64 { return float64(read()) })))
	}
	gauge("queue_length_count", "Legacy resources that wait for a worker.", queued)
	gauge("count", "Legacy resources that this replica serves.", count)
	m := &metrics{
		syncs:   histogram("duration_seconds", "Time of one sync of a legacy resource.", "success", "namespace", "release_name"),
		phases:  histogram("phase_duration_seconds", "Time of one action within a sync.", "action", "success", "namespace", "release_name"),
		actions: histogram("action_duration_seconds", "Time of a sync, or of one action within it.", "action", "success", "target_namespace", "release_name"),
		conditions: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: prefix + "condition_info", Help: "A legacy resource's condition: -1 for False, 0 for Unknown, 1 for True.",
		}, []string{"target_namespace", "release_name", "condition"}),
	}
	return m, errors.Join(append(errs, registry.Register(m.conditions))...)
}

func (p *pass) observe(action string, began time.Time, succeeded bool) {
	seconds, success := time.Since(began).Seconds(), strconv.FormatBool(succeeded)
	namespace, name := p.old.TargetNamespace(), p.old.ReleaseName()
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
func (m *metrics) showConditions(before conditionLabels, old *legacy.HelmRelease) conditionLabels {
	now := conditionLabels{old.TargetNamespace(), old.ReleaseName()}
	if before != now {
		m.dropConditions(before)
	}
	m.setConditions(now, old.Status)
	return now
}

func (m *metrics) dropConditions(of conditionLabels) { m.setConditions(of, legacy.Status{}) }

func (m *metrics) setConditions(of conditionLabels, status legacy.Status) {
	for _, kind := range []string{legacy.ConditionChartFetched, legacy.ConditionDeployed, legacy.ConditionReleased, legacy.ConditionRolledBack, legacy.ConditionTested} {
		if value, set := map[metav1.ConditionStatus]float64{no: -1, unknown: 0, yes: 1}[status.Condition(kind).Status]; set {
			m.conditions.WithLabelValues(of.namespace, of.name, kind).Set(value)
		} else {
			m.conditions.DeleteLabelValues(of.namespace, of.name, kind)
		}
	}
}
