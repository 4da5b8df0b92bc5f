// Package metric makes Prometheus collectors and notes what each exports, which Prometheus's own types do not tell.
// The reference and the frozen list of metrics come from those notes.
package metric

import (
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
)

// Description is what a user knows of a metric.
type Description struct {
	Name, Type, Help string
	Labels           []string
}

// Set gathers the metrics of one controller. The zero value is empty.
type Set struct {
	Descriptions []Description
	// Collectors are still to be registered.
	Collectors []prometheus.Collector
}

// GaugeFunc adds a gauge that is read at each scrape.
func (s *Set) GaugeFunc(name, help string, labels prometheus.Labels, read func() int) {
	s.Descriptions = append(s.Descriptions, Description{name, "gauge", help, slices.Sorted(maps.Keys(labels))})
	s.Collectors = append(s.Collectors,
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help, ConstLabels: labels}, func() float64 { return float64(read()) }))
}

// Gauge adds a gauge that the caller sets.
func (s *Set) Gauge(name, help string, labels ...string) *prometheus.GaugeVec {
	vector := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
	s.Descriptions = append(s.Descriptions, Description{name, "gauge", help, labels})
	s.Collectors = append(s.Collectors, vector)
	return vector
}

// Histogram adds a histogram.
func (s *Set) Histogram(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	vector := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	s.Descriptions = append(s.Descriptions, Description{name, "histogram", help, labels})
	s.Collectors = append(s.Collectors, vector)
	return vector
}

// Scraped is a gauge or counter whose series a collector of the caller's makes at each scrape.
type Scraped struct {
	Desc *prometheus.Desc
	kind prometheus.ValueType
}

// Scraped adds such a metric.
func (s *Set) Scraped(name, help string, kind prometheus.ValueType, labels ...string) Scraped {
	word := map[prometheus.ValueType]string{prometheus.GaugeValue: "gauge", prometheus.CounterValue: "counter"}[kind]
	s.Descriptions = append(s.Descriptions, Description{name, word, help, labels})
	return Scraped{prometheus.NewDesc(name, help, labels, nil), kind}
}

// Series makes one series.
func (s Scraped) Series(value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(s.Desc, s.kind, value, labels...)
}
