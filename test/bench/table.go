package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
)

// A table holds its lines in the order of their first sample.
type table struct {
	lines []*line
	// out has been given the first printed of them.
	out     io.Writer
	printed int
}

// A line compares kubewait with one peer, once for each repeat.
type line struct {
	heading
	ours, theirs []float64
}

type heading struct {
	work, peer string
	unit       func(float64) string
	target     target
}

// add records one repeat. Both figures must come from the same stretch of time.
func (t *table) add(h heading, ours, theirs float64) {
	i := slices.IndexFunc(t.lines, func(l *line) bool { return l.work == h.work && l.peer == h.peer })
	if i < 0 {
		i, t.lines = len(t.lines), append(t.lines, &line{heading: h})
	}
	l := t.lines[i]
	l.ours, l.theirs = append(l.ours, ours), append(l.theirs, theirs)
}

// flush prints the lines that have been added since its last call. They must be complete.
func (t *table) flush() {
	for ; t.printed < len(t.lines); t.printed++ {
		if t.printed == 0 {
			fmt.Fprint(t.out, "| work | peer | kubewait | the peer | compared (range) | target | holds |\n|---|---|--:|--:|---|---|---|\n")
		}
		l := t.lines[t.printed]
		compared, holds := l.judge()
		fmt.Fprintf(t.out, "| %s | %s | %s | %s | %s | %s | %s |\n",
			l.work, l.peer, l.unit(median(l.ours)), l.unit(median(l.theirs)), compared, l.target.text, holds)
	}
}

// judge compares within each repeat, so that a change of load between repeats cancels out.
func (l *line) judge() (compared, holds string) {
	if l.target.compare == nil {
		return "", ""
	}
	results, missed := make([]float64, len(l.ours)), 0
	for i := range results {
		if results[i] = l.target.compare(l.ours[i], l.theirs[i]); l.target.holds != nil && !l.target.holds(results[i]) {
			missed++
		}
	}
	unit := l.target.unit
	if compared = unit(median(results)) + " (once)"; len(results) > 1 {
		compared = fmt.Sprintf("%s (%s to %s)", unit(median(results)), unit(slices.Min(results)), unit(slices.Max(results)))
	}
	switch {
	case l.target.holds == nil:
		return compared, ""
	case missed == 0:
		return compared, "yes"
	case l.target.everyTime || !l.target.holds(median(results)):
		return compared, "**no**"
	}
	return compared, fmt.Sprintf("in %d of %d", len(results)-missed, len(results))
}

func median(values []float64) float64 { return quantile(values, 0.5) }

// quantile interpolates between the two nearest values.
func quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	index, fraction := math.Modf(q * float64(len(sorted)-1))
	below, above := sorted[int(index)], sorted[min(int(index)+1, len(sorted)-1)]
	return below + fraction*(above-below)
}

func nanoseconds(v float64) string {
	for _, unit := range []string{" ns", " µs", " ms"} {
		if v < 999.5 {
			return number(v) + unit
		}
		v /= 1000
	}
	return number(v) + " s"
}

func bytes(v float64) string { return grouped(int(math.Round(v))) + " B" }

func megabytes(v float64) string { return number(v/1e6) + " MB" }

func times(v float64) string { return number(v) + "×" }

// number keeps three significant digits.
func number(v float64) string {
	switch size := math.Abs(v); {
	case size == 0 || size >= 99.95:
		return grouped(int(math.Round(v)))
	case size >= 9.995:
		return strconv.FormatFloat(v, 'f', 1, 64)
	case size >= 0.01:
		return strconv.FormatFloat(v, 'f', 2, 64)
	}
	return strconv.FormatFloat(v, 'g', 1, 64)
}

func grouped(n int) string {
	if -1000 < n && n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), max(n, -n)%1000)
}
