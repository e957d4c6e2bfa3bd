package dependent

import "sync"

// A direction gives a step's neighbours: those to visit before it, and after it.
type direction func(*node) (before, after []*node)

func rootsFirst(n *node) (before, after []*node)  { return n.parents, n.children }
func leavesFirst(n *node) (before, after []*node) { return n.children, n.parents }

// walk visits each node as soon as those before it have been visited, at most
// limit at a time, and returns when all have been.
func walk(nodes []*node, towards direction, limit int, visit func(*node)) {
	w := &walker{towards: towards, visit: visit, spare: limit - 1, unvisited: make([]int, len(nodes)), queue: make([]*node, 0, len(nodes))}
	for _, n := range nodes {
		before, _ := towards(n)
		if w.unvisited[n.index] = len(before); len(before) == 0 {
			w.queue = append(w.queue, n)
		}
	}
	w.work(false)
	w.workers.Wait()
}

// A walker adds its workers one at a time, each when the last has started and
// steps are still queued. Steps that block soon have a worker each, while a pass
// of quick steps ends before it has paid for many goroutines.
type walker struct {
	towards direction
	visit   func(*node)
	workers sync.WaitGroup

	mu        sync.Mutex
	queue     []*node
	unvisited []int // by node: how many before it are left
	spare     int
	starting  bool
}

func (w *walker) work(added bool) {
	w.mu.Lock()
	if added {
		w.starting = false
	}
	for len(w.queue) > 0 {
		n := w.queue[0]
		w.queue = w.queue[1:]
		if len(w.queue) > 0 && w.spare > 0 && !w.starting {
			w.spare--
			w.starting = true
			w.workers.Go(func() { w.work(true) })
		}
		w.mu.Unlock()
		w.visit(n)
		w.mu.Lock()
		_, after := w.towards(n)
		for _, next := range after {
			if w.unvisited[next.index]--; w.unvisited[next.index] == 0 {
				w.queue = append(w.queue, next)
			}
		}
	}
	w.spare++
	w.mu.Unlock()
}
