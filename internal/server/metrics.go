package server

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"cosmos/internal/job"
)

type metrics struct {
	registry               *prometheus.Registry
	requests, jobs, stages *prometheus.CounterVec
	seconds                prometheus.Histogram
}

func newMetrics(q *queue) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	factory := promauto.With(registry)
	counter := func(name, label, help string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	}
	gauge := func(name, help string, value func() float64) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
	}
	gauge("cosmos_unfinished_jobs", "Jobs that are being received, waiting or running.", func() float64 { return float64(q.unfinishedJobs()) })
	gauge("cosmos_stored_bytes", "The size of the finished jobs that are kept.", func() float64 { return float64(q.storedBytes()) })
	return &metrics{
		registry: registry,
		requests: counter("cosmos_http_requests_total", "code", "Requests, by the status of their reply."),
		jobs:     counter("cosmos_jobs_total", "status", "Jobs that have ended: completed, failed or cancelled."),
		stages:   counter("cosmos_stage_seconds_total", "stage", "The time that jobs have spent in each stage."),
		seconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "cosmos_job_seconds", Help: "The time that a completed job took, without its wait.", Buckets: prometheus.ExponentialBuckets(0.25, 2, 16),
		}),
	}
}

func (m *metrics) addStages(result job.Result) {
	for stage, took := range result.Stages {
		m.stages.WithLabelValues(string(stage)).Add(max(took.Seconds(), 0))
	}
}
