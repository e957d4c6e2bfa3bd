package main

import "fmt"

// A target says how two figures are compared, and what the result should be. The
// zero value only shows them.
type target struct {
	text    string
	compare func(ours, theirs float64) float64
	unit    func(float64) string
	holds   func(result float64) bool
	// everyTime is for counts, where a miss in one repeat is not noise.
	everyTime bool
}

func atMost(limit float64) target {
	t := ratio
	t.text = fmt.Sprintf("≤ %g×", limit)
	t.holds = func(result float64) bool { return result <= limit }
	return t
}

func fasterBy(factor float64) target {
	return target{
		text:    fmt.Sprintf("≥ %g× faster", factor),
		compare: func(ours, theirs float64) float64 { return theirs / ours },
		unit:    times,
		holds:   func(result float64) bool { return result >= factor },
	}
}

// upTo limits a count.
func upTo(limit int) target {
	t := none
	t.text = "≤ " + grouped(limit)
	t.holds = func(count float64) bool { return count <= float64(limit) }
	return t
}

func upToMegabytes(limit int) target {
	t := upTo(limit * 1e6)
	t.text, t.unit = fmt.Sprintf("≤ %d MB", limit), megabytes
	return t
}

var (
	// ratio compares, and asks for nothing.
	ratio = target{
		compare: func(ours, theirs float64) float64 { return ours / theirs },
		unit:    times,
	}
	oneKiBMore = target{
		text:    "≤ 1 KiB more",
		compare: func(ours, theirs float64) float64 { return ours - theirs },
		unit:    bytes,
		holds:   func(more float64) bool { return more <= 1024 },
	}
	noMore = target{
		text:      "no more",
		compare:   func(ours, theirs float64) float64 { return ours - theirs },
		unit:      number,
		holds:     func(more float64) bool { return more <= 0 },
		everyTime: true,
	}
	none = target{
		text:      "0",
		compare:   func(ours, _ float64) float64 { return ours },
		unit:      number,
		holds:     func(count float64) bool { return count == 0 },
		everyTime: true,
	}
)
