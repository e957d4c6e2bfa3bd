package main

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// traffic is counted, not recorded, so that it leaves nothing on the heap.
type traffic struct {
	// Events are not among the requests. reads are, and are those with the method GET.
	// Watches are among the reads, and ownerWrites among the other requests.
	requests, reads, watches, ownerWrites, events, unanswered atomic.Int64
	writes                                                    gauge
	// delay is added to each request, in nanoseconds.
	delay atomic.Int64
}

func (t *traffic) sent() int64 { return t.requests.Load() + t.events.Load() }

// A gauge counts what is going on, and remembers the most.
type gauge struct {
	mu        sync.Mutex
	now, most int
}

func (g *gauge) add(n int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.now += n
	g.most = max(g.most, g.now)
}

// takeMost returns the most since its last call.
func (g *gauge) takeMost() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	most := g.most
	g.most = g.now
	return most
}

type counting struct {
	next http.RoundTripper
	*traffic
}

func (c counting) RoundTrip(req *http.Request) (*http.Response, error) {
	switch {
	case strings.HasPrefix(req.URL.Path, "/apis/events.k8s.io/"):
		c.events.Add(1)
	case req.Method == http.MethodGet:
		c.requests.Add(1)
		c.reads.Add(1)
		// An informer first asks for a watch that also lists, and then, if that is refused, for a plain one.
		if query := req.URL.Query(); query.Get("watch") == "true" && !query.Has("sendInitialEvents") {
			c.watches.Add(1)
		}
	default:
		c.requests.Add(1)
		if strings.Contains(req.URL.Path, "/owners/") {
			c.ownerWrites.Add(1)
		}
		c.writes.add(1)
		defer c.writes.add(-1)
	}
	c.unanswered.Add(1)
	defer c.unanswered.Add(-1)
	time.Sleep(time.Duration(c.delay.Load()))
	return c.next.RoundTrip(req)
}
