// Package telemetry reports on waits: metrics in controller-runtime's registry,
// and Kubernetes Events.
package telemetry

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// maxWaitNames bounds the series of a controller that builds wait names from its
// objects. Later names share the label value "other".
const maxWaitNames = 100

var (
	duration = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name:    "kubewait_wait_duration_seconds",
		Help:    "Time from the start of a wait to its end, by outcome: met, timed_out or failed.",
		Buckets: []float64{0.1, 0.5, 1, 5, 15, 30, 60, 120, 300, 600, 1800, 3600},
	}, []string{"controller", "wait", "outcome"})
	attempts = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "kubewait_attempts_total",
		Help: "Checks made by Reschedule and Poll waits that had not ended.",
	}, []string{"controller", "wait"})
	timeouts = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "kubewait_timeouts_total",
		Help: "Waits that reached their deadline or spent their attempts.",
	}, []string{"controller", "wait"})
	running = &gauges{sources: map[*Controller]func() Counts{}}
)

func init() {
	metrics.Registry.MustRegister(duration, attempts, timeouts, running)
}

// Outcome is how a wait ended.
type Outcome string

// The values of the outcome label.
const (
	Met      Outcome = "met"
	TimedOut Outcome = "timed_out"
	Failed   Outcome = "failed"
)

// Controller records the waits of one controller.
type Controller struct {
	name string

	mu sync.Mutex
	// waits has the values of the wait label so far.
	waits map[string]struct{}
}

// For returns a Controller whose series carry the given name.
func For(name string) *Controller {
	return &Controller{name: name, waits: map[string]struct{}{}}
}

// Attempted counts one check.
func (c *Controller) Attempted(wait string) {
	attempts.WithLabelValues(c.name, c.label(wait)).Inc()
}

// Ended records the end of a wait.
func (c *Controller) Ended(wait string, outcome Outcome, took time.Duration) {
	wait = c.label(wait)
	duration.WithLabelValues(c.name, wait, string(outcome)).Observe(took.Seconds())
	if outcome == TimedOut {
		timeouts.WithLabelValues(c.name, wait).Inc()
	}
}

// label returns the value of the wait label: the wait's name, or "other" once there are maxWaitNames.
func (c *Controller) label(wait string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, known := c.waits[wait]; known {
		return wait
	}
	if len(c.waits) >= maxWaitNames {
		wait = "other"
	}
	c.waits[wait] = struct{}{}
	// A counter must exist at zero, or increase() misses its first step.
	timeouts.WithLabelValues(c.name, wait)
	return wait
}
