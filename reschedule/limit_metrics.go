package reschedule

import (
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// giveUpCause is the "cause" label of kubewait_limit_give_ups_total.
type giveUpCause string

const (
	causeFailures giveUpCause = "failures"
	causePanic    giveUpCause = "panic"
)

var (
	limitRetries = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "kubewait_limit_retries_total",
		Help: "Failed reconciles that reschedule.Limit let the controller retry.",
	}, []string{"controller"})
	limitGiveUps = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "kubewait_limit_give_ups_total",
		Help: "Times that reschedule.Limit gave up on an object, by cause: failures or panic.",
	}, []string{"controller", "cause"})
	limitFailing = prometheus.NewGaugeVec(prometheus.GaugeOpts{
		Name: "kubewait_limit_failing_objects",
		Help: "Objects for which reschedule.Limit holds a failure count, given up on or not.",
	}, []string{"controller"})
)

func init() {
	metrics.Registry.MustRegister(limitRetries, limitGiveUps, limitFailing)
}

// limitMetrics has the series of one controller.
type limitMetrics struct {
	retries prometheus.Counter
	giveUps *prometheus.CounterVec
	failing prometheus.Gauge
}

func limitMetricsFor(controller string) limitMetrics {
	labels := prometheus.Labels{"controller": strings.ToValidUTF8(controller, "?")}
	m := limitMetrics{
		retries: limitRetries.With(labels),
		giveUps: limitGiveUps.MustCurryWith(labels),
		failing: limitFailing.With(labels),
	}
	// A series must exist at zero for increase() to see its first event.
	m.giveUps.WithLabelValues(string(causeFailures))
	m.giveUps.WithLabelValues(string(causePanic))
	return m
}
