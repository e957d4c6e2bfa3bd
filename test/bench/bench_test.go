package main

import (
	"io"
	"runtime"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/test/envtest"
)

func TestMain(m *testing.M) {
	serveAsEditor()
	testbed.Main(m, envtest.Options{})
}

// A row fails by itself if either side gets a wrong result, so running it is a check too.
func TestEveryRowRunsAndCountsRight(t *testing.T) {
	s, err := parseSettings(strings.Fields("-repeats 1 -sample 1ms -step 1ms -items 2,4 -applied 4 -owners 3 -crowd 4 -changes 5 -ticks 5 "+
		"-selected 3,6 -overdue 4 -spread 400ms -restarted 2 -secrets 3 "+
		"-fleets 2 -refused 2 -copies 3 -strangers 5 -waits 2,4 -apart 2 -wakes 2 -idle 200ms -period 200ms"), io.Discard)
	require.NoError(t, err)
	wantLines := map[string]int{
		"ready": 4, "until": 2, "workflow": 4, "external": 1, "linear": 3, "apply": 3, "requests": 3, "busy": 10,
		"unmet": 1, "ticks": 3, "selection": 6, "overdue": 2, "outage": 1, "copies": 2, "restart": 5, "strangers": 2, "secrets": 4, "waits": 26,
		"teardown": 2, "controllers": 4, "rescheduled": 2, "annotation": 2,
	}
	ours := map[string]float64{}
	for _, r := range s.rows {
		var printed strings.Builder
		measured := table{out: &printed}
		require.NoError(t, r.measure(t.Context(), s, &measured), r.name)
		measured.flush()
		const headerLines = 2
		assert.Equal(t, wantLines[r.name], strings.Count(printed.String(), "\n")-headerLines, r.name)
		for _, l := range measured.lines {
			ours[l.work] = l.ours[0]
		}
	}
	// These counts are the same however slow the machine is.
	for work, want := range map[string]float64{
		"settled workflow, 20 objects in a chain: requests":      0,
		"settled workflow, 20 objects side by side: requests":    0,
		"4 met waits on one object become unmet: uncached reads": 1,
		"requests per owner, creation to met":                    3, // Two writes, and the read that would notice a limited cache.
		"4 waits: idle, reconciles a minute":                     0,
		"4 waits: idle, requests a minute":                       0,
	} {
		require.Contains(t, ours, work)
		assert.InDelta(t, want, ours[work], 0, work)
	}
}

// One that lingered would be freed while the next one's heap is being measured.
func TestHaltedOperatorLeavesTheHeap(t *testing.T) {
	fleets, err := newFleets(t.Context(), 2)
	require.NoError(t, err)
	for _, f := range fleets {
		require.NoError(t, f.start(t.Context()))
		require.NoError(t, f.populate(t.Context(), 0, f.size))
		process, journal := weak.Make(f.process), weak.Make(f.journal)
		require.NoError(t, f.halt())
		assert.Eventually(t, func() bool {
			runtime.GC()
			return process.Value() == nil && journal.Value() == nil
		}, 20*time.Second, 20*time.Millisecond)
	}
}

func TestHeapFreedFromEarlierWorkIsNotCounted(t *testing.T) {
	const earlierSize, ownSize = 60e6, 20e6
	earlier := &struct{ memory []byte }{make([]byte, earlierSize)}
	added, err := heapAddedBy(func() (float64, error) {
		earlier.memory = nil
		own := make([]byte, ownSize)
		defer runtime.KeepAlive(own)
		return liveHeap(), nil
	})
	runtime.KeepAlive(earlier)
	require.NoError(t, err)
	assert.InDelta(t, ownSize, added, 5e6)
}

func TestSettingsRefuseMistakes(t *testing.T) {
	for args, want := range map[string]string{
		"-rows wake":   "choose from ready,until",
		"-waits 10,0":  "positive numbers",
		"-items ten":   "positive numbers",
		"-repeats 0":   "not positive",
		"-sample -1s":  "not positive",
		"until linear": "choose rows with -rows",
	} {
		var usage strings.Builder
		_, err := parseSettings(strings.Fields(args), &usage)
		require.Error(t, err, args)
		assert.Contains(t, usage.String(), want, args)
	}
}
