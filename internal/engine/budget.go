package engine

import "sync"

// budget limits how many workers may be blocked in a Poll. It holds one element for each of them.
type budget chan struct{}

// take claims a place, and reports false if none is free. It never blocks.
func (b budget) take() bool {
	select {
	case b <- struct{}{}:
		return true
	default:
		return false
	}
}

// worker counts the blocked goroutines of one pass, which share one place in the budget.
type worker struct {
	mu      sync.Mutex
	blocked int
}

// block counts the calling goroutine as blocked, and reports false if the budget has no place for the pass.
func (w *worker) block(b budget) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.blocked == 0 && !b.take() {
		return false
	}
	w.blocked++
	return true
}

// unblock undoes block. The last goroutine of the pass gives its place back to the budget.
func (w *worker) unblock(b budget) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.blocked--
	if w.blocked == 0 {
		<-b
	}
}
