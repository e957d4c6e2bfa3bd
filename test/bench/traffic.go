package main

import (
	"io"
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
	writes, openWatches                                       gauge
	// subjectBytes counts what has come through the watches of kinds other than the owners'.
	subjectBytes atomic.Int64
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
		if isPlainWatch(req) {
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
	reply, err := c.next.RoundTrip(req)
	if err == nil && isPlainWatch(req) {
		c.openWatches.add(1)
		reply.Body = &watchBody{ReadCloser: reply.Body, traffic: c.traffic, isOfOwners: strings.HasSuffix(req.URL.Path, "/owners")}
	}
	return reply, err
}

// isPlainWatch leaves out an informer's first try, a watch that also lists. That is refused here.
func isPlainWatch(req *http.Request) bool {
	query := req.URL.Query()
	return query.Get("watch") == "true" && !query.Has("sendInitialEvents")
}

// watchBody counts a watch's bytes, and its end.
type watchBody struct {
	io.ReadCloser
	traffic    *traffic
	isOfOwners bool
	closed     sync.Once
}

func (b *watchBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if !b.isOfOwners {
		b.traffic.subjectBytes.Add(int64(n))
	}
	return n, err
}

func (b *watchBody) Close() error {
	b.closed.Do(func() { b.traffic.openWatches.add(-1) })
	return b.ReadCloser.Close()
}
