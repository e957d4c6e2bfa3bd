package telemetry

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	inProgressDesc = prometheus.NewDesc("kubewait_waits_in_progress",
		"Waits that have begun and are not yet met, timed out or failed.", []string{"controller", "wait"}, nil)
	stuckDesc = prometheus.NewDesc("kubewait_waits_stuck",
		"Waits that have been unmet for longer than the waiter's threshold.", []string{"controller", "wait"}, nil)
	blockedDesc = prometheus.NewDesc("kubewait_poll_workers_blocked",
		"Workers that are blocked in a Poll.", []string{"controller"}, nil)
)

// Counts has the values of a controller's gauges at the time of a scrape.
type Counts struct {
	// InProgress and Stuck count waits by name.
	InProgress, Stuck map[string]int
	BlockedWorkers    int
}

// Serve has the gauges call counts at every scrape, until stop is called. They are thus right with no reconcile,
// and nothing is left to decrement.
func (c *Controller) Serve(counts func() Counts) (stop func()) {
	running.mu.Lock()
	defer running.mu.Unlock()
	running.sources[c] = counts
	return func() {
		running.mu.Lock()
		defer running.mu.Unlock()
		delete(running.sources, c)
	}
}

// gauges is the prometheus.Collector for the gauges of all running controllers.
type gauges struct {
	mu      sync.Mutex
	sources map[*Controller]func() Counts
}

func (*gauges) Describe(out chan<- *prometheus.Desc) {
	out <- inProgressDesc
	out <- stuckDesc
	out <- blockedDesc
}

// Collect implements prometheus.Collector. It sums controllers of one name, as the registry refuses a repeated
// series.
func (g *gauges) Collect(out chan<- prometheus.Metric) {
	type series struct {
		desc             *prometheus.Desc
		controller, wait string
	}
	sums := map[series]int{}
	g.mu.Lock()
	for c, take := range g.sources {
		counts := take()
		sums[series{desc: blockedDesc, controller: c.name}] += counts.BlockedWorkers
		byGauge := map[*prometheus.Desc]map[string]int{inProgressDesc: counts.InProgress, stuckDesc: counts.Stuck}
		for desc, counts := range byGauge {
			for wait, n := range counts {
				sums[series{desc, c.name, c.label(wait)}] += n
			}
		}
		c.mu.Lock()
		// A wait that has been seen keeps its series, at zero.
		for wait := range c.waits {
			sums[series{inProgressDesc, c.name, wait}] += 0
			sums[series{stuckDesc, c.name, wait}] += 0
		}
		c.mu.Unlock()
	}
	g.mu.Unlock()
	for s, n := range sums {
		labels := []string{s.controller}
		if s.wait != "" {
			labels = append(labels, s.wait)
		}
		out <- prometheus.MustNewConstMetric(s.desc, prometheus.GaugeValue, float64(n), labels...)
	}
}
