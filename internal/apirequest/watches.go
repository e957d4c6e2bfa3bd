package apirequest

import (
	"context"
	"io"
	"maps"
	"slices"
	"sync"
)

// Watches stands between a client and the events of its watches, to make its caches
// lag. The zero value is ready, and it is safe for concurrent use.
type Watches struct {
	mu      sync.Mutex
	holds   []*hold
	streams map[*stream]struct{}
}

type hold struct {
	matches  func(Request) bool
	released chan struct{}
}

// Wrap returns the body to give the client in place of that of a watch's response.
// The context is the request's.
func (w *Watches) Wrap(ctx context.Context, request Request, body io.ReadCloser) io.ReadCloser {
	s := &stream{watches: w, request: request, body: body}
	s.ctx, s.cancel = context.WithCancel(ctx)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.streams == nil {
		w.streams = map[*stream]struct{}{}
	}
	w.streams[s] = struct{}{}
	return s
}

// Hold keeps the events of matching watches, present and future, from the client
// until release is called. None is lost.
func (w *Watches) Hold(matches func(Request) bool) (release func()) {
	h := &hold{matches: matches, released: make(chan struct{})}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.holds = append(w.holds, h)
	return sync.OnceFunc(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.holds = slices.DeleteFunc(w.holds, func(other *hold) bool { return other == h })
		close(h.released)
	})
}

// Cut breaks the matching watches that are open, discarding events that are held,
// and returns their number.
func (w *Watches) Cut(matches func(Request) bool) int {
	open := w.open(matches)
	for _, s := range open {
		_ = s.Close()
	}
	return len(open)
}

// Count returns the number of matching watches that are open.
func (w *Watches) Count(matches func(Request) bool) int { return len(w.open(matches)) }

func (w *Watches) open(matches func(Request) bool) []*stream {
	w.mu.Lock()
	all := slices.Collect(maps.Keys(w.streams))
	w.mu.Unlock()
	return slices.DeleteFunc(all, func(s *stream) bool { return !matches(s.request) })
}

// holdOn returns a hold that matches the request, or nil.
func (w *Watches) holdOn(request Request) *hold {
	w.mu.Lock()
	holds := slices.Clone(w.holds)
	w.mu.Unlock()
	for _, h := range holds {
		if h.matches(request) {
			return h
		}
	}
	return nil
}

// stream is the body of a watch response.
type stream struct {
	watches *Watches
	request Request
	body    io.ReadCloser
	ctx     context.Context
	cancel  context.CancelFunc
}

// Read looks for holds after reading, because a client is usually blocked in
// Read already when a hold begins.
func (s *stream) Read(p []byte) (int, error) {
	n, err := s.body.Read(p)
	for s.ctx.Err() == nil {
		h := s.watches.holdOn(s.request)
		if h == nil {
			return n, err
		}
		select {
		case <-h.released:
		case <-s.ctx.Done():
		}
	}
	return 0, io.ErrUnexpectedEOF
}

func (s *stream) Close() error {
	s.cancel()
	s.watches.mu.Lock()
	delete(s.watches.streams, s)
	s.watches.mu.Unlock()
	return s.body.Close()
}
