package testbed

import (
	"maps"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/client-go/rest"

	"github.com/kubewait/kubewait/internal/apirequest"
)

// replyWithin bounds the wait for a reply, which a fault may hold back for good.
const replyWithin = 2 * time.Second

// Recorder lists the API requests of the clients it wraps, and can interfere
// with them. The zero value is ready, and it is safe for concurrent use.
type Recorder struct {
	mu       sync.Mutex
	requests []*Request
	hooks    []*hook
	watches  apirequest.Watches
	// sent has the requests that have gone to the server, until they return.
	sent map[*Request]struct{}
}

type hook struct {
	match Match
	fault Fault
}

// Wrap returns a copy of cfg whose requests pass through the recorder.
func (r *Recorder) Wrap(cfg *rest.Config) *rest.Config {
	cfg = rest.CopyConfig(cfg)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return &transport{recorder: r, next: next} })
	return cfg
}

// List returns the matching requests since the last Reset, in the order they
// began. It includes those in flight and those that a fault stopped.
//
// A test can see a write's effect before the writer has the reply, so a match on
// Code first waits for the replies that are on their way.
func (r *Recorder) List(m Match) []Request {
	if m.Code != 0 {
		r.awaitReplies()
	}
	r.mu.Lock()
	all := make([]Request, len(r.requests))
	for i, req := range r.requests {
		all[i] = *req
	}
	r.mu.Unlock()
	return slices.DeleteFunc(all, func(req Request) bool { return !m.matches(req) })
}

func (r *Recorder) awaitReplies() {
	r.mu.Lock()
	awaited := slices.Collect(maps.Keys(r.sent))
	r.mu.Unlock()
	returned := func(req *Request) bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		_, away := r.sent[req]
		return !away
	}
	for began := time.Now(); time.Since(began) < replyWithin; time.Sleep(time.Millisecond) {
		if awaited = slices.DeleteFunc(awaited, returned); len(awaited) == 0 {
			return
		}
	}
}

func (r *Recorder) setSent(req *Request, sent bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !sent {
		delete(r.sent, req)
		return
	}
	if r.sent == nil {
		r.sent = map[*Request]struct{}{}
	}
	r.sent[req] = struct{}{}
}

// Count is the length of [Recorder.List].
func (r *Recorder) Count(m Match) int { return len(r.List(m)) }

// AssertAtMost bounds the number of matching requests, and lists them if there are more.
func (r *Recorder) AssertAtMost(t testing.TB, limit int, m Match) {
	t.Helper()
	made := r.List(m)
	assert.LessOrEqual(t, len(made), limit, "too many requests: %v", made)
}

// WaitFor returns once [Recorder.Count] has reached n, or else after limit. It is for giving
// an operator the chance to go wrong, so it is no failure if the operator makes fewer requests.
func (r *Recorder) WaitFor(m Match, n int, limit time.Duration) {
	deadline := time.Now().Add(limit)
	for r.Count(m) < n && time.Now().Before(deadline) {
		time.Sleep(25 * time.Millisecond)
	}
}

// Reset forgets the requests so far. Faults and holds stay.
func (r *Recorder) Reset() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requests = nil
}

// Intercept passes matching requests through the fault until remove is called.
// Where several match, the one added last is outermost.
func (r *Recorder) Intercept(m Match, fault Fault) (remove func()) {
	h := &hook{match: m, fault: fault}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.hooks = append(r.hooks, h)
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.hooks = slices.DeleteFunc(r.hooks, func(other *hook) bool { return other == h })
	}
}

// HoldWatches keeps the events of matching watches, present and future, from
// the client until release is called, so that its cache lags. None is lost.
func (r *Recorder) HoldWatches(m Match) (release func()) { return r.watches.Hold(m.matches) }

// CutWatches breaks the matching watches that are open, discarding events that
// are held, and returns their number. Clients reconnect by themselves.
func (r *Recorder) CutWatches(m Match) int { return r.watches.Cut(m.matches) }

// OpenWatches returns the number of matching watches that are open.
func (r *Recorder) OpenWatches(m Match) int { return r.watches.Count(m.matches) }

type transport struct {
	recorder *Recorder
	next     http.RoundTripper
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	r, parsed := t.recorder, apirequest.Parse(req)
	record := parsed
	r.mu.Lock()
	r.requests = append(r.requests, &record)
	hooks := slices.Clone(r.hooks)
	r.mu.Unlock()

	sent := false
	defer r.setSent(&record, false)
	send := Send(func() (*http.Response, error) {
		sent = true
		r.setSent(&record, true)
		return t.next.RoundTrip(req)
	})
	for _, h := range hooks {
		if inner := send; h.match.matches(parsed) {
			send = func() (*http.Response, error) { return h.fault(req.Context(), parsed, inner) }
		}
	}
	resp, err := send()
	if !sent && req.Body != nil {
		_ = req.Body.Close()
	}
	if err != nil {
		return nil, err
	}
	if parsed.Verb == "watch" && resp.StatusCode == http.StatusOK {
		resp.Body = r.watches.Wrap(req.Context(), parsed, resp.Body)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	record.Code = resp.StatusCode
	return resp, nil
}

// WrappedRoundTripper lets client-go reach the connections underneath.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.next }
