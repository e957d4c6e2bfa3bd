package dependent

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var stepDuration = prometheus.NewHistogramVec(prometheus.HistogramOpts{
	Name:    "kubewait_workflow_step_duration_seconds",
	Help:    "Time that one step takes in one pass: its functions, its requests and any polling.",
	Buckets: []float64{0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120},
}, []string{"controller", "workflow", "step"})

func init() { metrics.Registry.MustRegister(stepDuration) }

func (n *node) observe(start time.Time) { n.duration.Observe(time.Since(start).Seconds()) }
