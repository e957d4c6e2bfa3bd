package engine

import "sync"

// budget counts the workers that are blocked in a Poll.
type budget struct {
	mu             sync.Mutex
	limit, blocked int
}

func (b *budget) take() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.blocked == b.limit {
		return false
	}
	b.blocked++
	return true
}

func (b *budget) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.blocked--
}

func (b *budget) inUse() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.blocked
}

// worker counts the blocked goroutines of one pass, which share one place in the budget.
type worker struct {
	mu      sync.Mutex
	blocked int
}

// block reports whether the calling goroutine may block.
func (w *worker) block(b *budget) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.blocked == 0 && !b.take() {
		return false
	}
	w.blocked++
	return true
}

func (w *worker) unblock(b *budget) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.blocked--
	if w.blocked == 0 {
		b.release()
	}
}
