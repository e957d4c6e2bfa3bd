package faults

import (
	"flag"
	"sync"
	"testing"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/test/envtest"
)

var (
	annotate = flag.Bool("annotate", false, "run every storm with StoreAnnotation")
	seed     = flag.Uint64("seed", 1, "the first seed of the storms")
)

// There is no garbage collector, so what a workflow leaves behind stays to be found.
func TestMain(m *testing.M) { testbed.Main(m, envtest.Options{}) }

// crowd runs subtests side by side. They mostly sleep, so t.Parallel's limit of
// one for each core would waste the time.
type crowd struct {
	t       *testing.T
	running sync.WaitGroup
}

var seats = make(chan struct{}, 12)

func (c *crowd) run(name string, f func(*testing.T)) {
	seats <- struct{}{}
	c.running.Go(func() {
		defer func() { <-seats }()
		c.t.Run(name, f)
	})
}

func (c *crowd) wait() { c.running.Wait() }
