package graph

import "sync"

// A Direction gives a step's neighbours: those to visit before it, and after it.
type Direction func(*Node) (before, after []*Node)

// FirstToLast is the order in which steps are applied.
func FirstToLast(n *Node) (before, after []*Node) { return n.Parents, n.Children }

// LastToFirst is the order in which steps are deleted.
func LastToFirst(n *Node) (before, after []*Node) { return n.Children, n.Parents }

// Walk visits each step's index as soon as those before it have been visited, at most limit
// at a time. It returns when all have been.
func Walk(g *Graph, direction Direction, limit int, visit func(index int)) {
	w := &walker{
		direction: direction, visit: visit, spareWorkers: limit - 1,
		unvisited: make([]int, len(g.Nodes)), queue: make([]*Node, 0, len(g.Nodes)),
	}
	for _, n := range g.Nodes {
		before, _ := direction(n)
		w.unvisited[n.Index] = len(before)
		if len(before) == 0 {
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
	direction Direction
	visit     func(index int)
	workers   sync.WaitGroup

	mu               sync.Mutex
	queue            []*Node
	unvisited        []int // by index: how many steps before it are left
	spareWorkers     int
	isWorkerStarting bool
}

func (w *walker) work(isAddedWorker bool) {
	w.mu.Lock()
	if isAddedWorker {
		w.isWorkerStarting = false
	}
	for len(w.queue) > 0 {
		n := w.queue[0]
		w.queue = w.queue[1:]
		if len(w.queue) > 0 && w.spareWorkers > 0 && !w.isWorkerStarting {
			w.spareWorkers--
			w.isWorkerStarting = true
			w.workers.Go(func() { w.work(true) })
		}
		w.mu.Unlock()
		w.visit(n.Index)
		w.mu.Lock()
		_, after := w.direction(n)
		for _, next := range after {
			w.unvisited[next.Index]--
			if w.unvisited[next.Index] == 0 {
				w.queue = append(w.queue, next)
			}
		}
	}
	w.spareWorkers++
	w.mu.Unlock()
}
