package main

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRollsOutInTurnsUnderItsGeneratedRole(t *testing.T) {
	if testing.Short() {
		t.Skip("this test needs a control plane")
	}
	t.Parallel()
	var out timedWriter
	require.NoError(t, fleet.Run(t.Context(), &out, ""), out.String())
	t.Log(out.String())

	firstRuns, rest, _ := strings.Cut(out.String(), "Releasing 2.0")
	rollout, repair, _ := strings.Cut(rest, "Moving perth")
	count := func(pattern, text string) int { return len(regexp.MustCompile(pattern).FindAllString(text, -1)) }

	assert.Equal(t, 5, count(`runs 1\.0`, firstRuns))
	assert.NotContains(t, firstRuns, "Waiting")

	assert.Equal(t, 4, count(`RolloutTurn +False +Waiting`, rollout))
	assert.Equal(t, 4, count(`runs 2\.0`, rollout))
	assert.Equal(t, 1, count(`Paged for perth: giving up at failure 3: region legacy cannot run 2\.0`, rollout))
	assert.GreaterOrEqual(t, out.at("Moving perth").Sub(out.at("Releasing 2.0")), 4*cooldown)

	assert.Regexp(t, `perth +runs 2\.0`, repair)
	assert.NotContains(t, repair, "Waiting")
}

// timedWriter remembers when each piece of the timeline was written.
type timedWriter struct {
	pieces []string
	times  []time.Time
}

func (w *timedWriter) Write(p []byte) (int, error) {
	w.pieces, w.times = append(w.pieces, string(p)), append(w.times, time.Now())
	return len(p), nil
}

func (w *timedWriter) String() string { return strings.Join(w.pieces, "") }

func (w *timedWriter) at(text string) time.Time {
	for i, piece := range w.pieces {
		if strings.Contains(piece, text) {
			return w.times[i]
		}
	}
	return time.Time{}
}
