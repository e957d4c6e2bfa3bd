package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestALineIsJudgedRepeatByRepeat(t *testing.T) {
	for _, c := range []struct {
		target          target
		ours, theirs    []float64
		compared, holds string
	}{
		{atMost(2), []float64{2, 30, 1}, []float64{1, 20, 1}, "1.50× (1.00× to 2.00×)", "yes"},
		{atMost(2), []float64{3, 1, 1}, []float64{1, 1, 1}, "1.00× (1.00× to 3.00×)", "in 2 of 3"},
		{atMost(2), []float64{3, 3, 1}, []float64{1, 1, 1}, "3.00× (1.00× to 3.00×)", "**no**"},
		{fasterBy(10), []float64{1}, []float64{12}, "12.0× (once)", "yes"},
		{fasterBy(10), []float64{12}, []float64{1}, "0.08× (once)", "**no**"},
		{oneKiBMore, []float64{3025}, []float64{2000}, "1,025 B (once)", "**no**"},
		{none, []float64{0, 0, 0.004}, []float64{5, 5, 5}, "0 (0 to 0.004)", "**no**"},
		{noMore, []float64{2, 2}, []float64{2, 3}, "-0.50 (-1.00 to 0)", "yes"},
		{upTo(4), []float64{4, 4, 5}, []float64{2, 2, 2}, "4.00 (4.00 to 5.00)", "**no**"},
		{upToMegabytes(5), []float64{4.5e6}, []float64{2e6}, "4.50 MB (once)", "yes"},
		{ratio, []float64{6}, []float64{2}, "3.00× (once)", ""},
		{target{}, []float64{1}, []float64{2}, "", ""},
	} {
		compared, holds := (&line{heading{target: c.target}, c.ours, c.theirs}).judge()
		assert.Equal(t, c.compared, compared)
		assert.Equal(t, c.holds, holds, c.compared)
	}
}
