package faults

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
)

const (
	// Buffers and pools move the heap by about this much, whatever the number of owners.
	heapNoise = 160 << 10
	// A watch that is reconnecting has fewer goroutines.
	goroutineNoise = 4
)

// footprint is what the process holds.
type footprint struct {
	goroutines, series int
	heap               int64
	// gauges is the sum of the waiter's gauges.
	gauges float64
}

func (w *world) footprint() (f footprint) {
	w.api.Reset()
	w.operators[0].Requests.Reset()
	families, err := metrics.Registry.Gather()
	require.NoError(w.t, err)
	for _, family := range families {
		if strings.HasPrefix(family.GetName(), "kubewait_") {
			f.series += len(family.GetMetric())
			for _, series := range family.GetMetric() {
				f.gauges += series.GetGauge().GetValue()
			}
		}
	}
	runtime.GC()
	runtime.GC() // A sync.Pool lets go at the second.
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	f.goroutines, f.heap = runtime.NumGoroutine(), int64(memory.HeapAlloc)
	return f
}

// It measures the process, so no other test runs beside this one. Owners come in
// waves, and the first wave sets the baseline: maps and queues keep their largest size.
func TestOwnersComeAndGoAndLeaveNothing(t *testing.T) {
	size, waves := testbed.Sized(150, 500), testbed.Sized(2, 20)
	w := newWorld(t, setup{adjust: func(opts *manager.Options) {
		opts.Logger, opts.BaseContext = funcr.New(func(string, string) {}, funcr.Options{}), context.Background
	}})
	w.wave(0, size)
	w.awaitSilence(time.Second)
	before := w.footprint()

	for i := range waves {
		w.wave(i+1, size)
	}
	var after footprint
	w.await("goroutines, heap and metric series are back where they began", func() error {
		after = w.footprint()
		if after.goroutines > before.goroutines+goroutineNoise || after.heap > before.heap+heapNoise || after.series != before.series || after.gauges != 0 {
			return fmt.Errorf("before %+v, after %+v", before, after)
		}
		return nil
	})
	t.Logf("%d owners: before %+v, after %+v", size*waves, before, after)
}

// wave takes an owner of each role to its end, beside a throng that is deleted in
// mid-wait. No name is used twice.
func (w *world) wave(number, size int) {
	began := time.Now()
	throng := []role{awaitObject, awaitList, awaitProbe, {subject: aProbe, every: 20 * time.Second, timeout: never}}
	var creating errgroup.Group
	creating.SetLimit(8)
	for i := range size - len(allRoles) {
		r := throng[i%len(throng)]
		r.name = fmt.Sprintf("throng-%d-%d", number, i)
		owner, _ := w.newOwner(r)
		creating.Go(func() error { return testbed.Client().Create(w.t.Context(), owner) })
	}
	require.NoError(w.t, creating.Wait())
	w.awaitEnds()

	for _, r := range allRoles {
		r.name = fmt.Sprintf("%s-%d", r.name, number)
		w.create(r)
	}
	w.releasePatient()
	w.awaitEnds()

	require.NoError(w.t, testbed.Client().DeleteAllOf(w.t.Context(), &ownerv1.Owner{}, client.InNamespace(w.namespace)))
	w.await("the owners go", func() error {
		var left ownerv1.OwnerList
		require.NoError(w.t, testbed.Client().List(w.t.Context(), &left, client.InNamespace(w.namespace), client.Limit(1)))
		return unless(len(left.Items) == 0)
	})
	w.assertNoOrphans()
	for name := range w.cast {
		w.deleteSubject(name)
	}
	clear(w.cast)
	// This wave's actors stay, as a cache may still show their owners.
	for id, a := range w.actors.Range {
		if a.(*actor).born.Before(began) {
			w.actors.Delete(id)
		}
	}
}
