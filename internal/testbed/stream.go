package testbed

import (
	"context"
	"io"
	"maps"
	"slices"
	"sync"
)

// HoldWatches keeps the events of matching watches, present and future, from
// the client until release is called, so that its cache lags. None is lost.
func (r *Recorder) HoldWatches(m Match) (release func()) {
	h := &hold{match: m, released: make(chan struct{})}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.holds = append(r.holds, h)
	return sync.OnceFunc(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.holds = slices.DeleteFunc(r.holds, func(other *hold) bool { return other == h })
		close(h.released)
	})
}

// CutWatches breaks the matching watches that are open, discarding events that
// are held, and returns their number. Clients reconnect by themselves.
func (r *Recorder) CutWatches(m Match) int {
	r.mu.Lock()
	open := slices.Collect(maps.Keys(r.streams))
	r.mu.Unlock()
	open = slices.DeleteFunc(open, func(s *stream) bool { return !m.matches(s.request) })
	for _, s := range open {
		_ = s.Close()
	}
	return len(open)
}

type hold struct {
	match    Match
	released chan struct{}
}

// stream is the body of a watch response.
type stream struct {
	recorder *Recorder
	request  Request
	body     io.ReadCloser
	ctx      context.Context
	cancel   context.CancelFunc
}

func (r *Recorder) newStream(ctx context.Context, request Request, body io.ReadCloser) *stream {
	s := &stream{recorder: r, request: request, body: body}
	s.ctx, s.cancel = context.WithCancel(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.streams == nil {
		r.streams = map[*stream]struct{}{}
	}
	r.streams[s] = struct{}{}
	return s
}

// Read looks for holds after reading, because a client is usually blocked in
// Read already when a hold begins.
func (s *stream) Read(p []byte) (int, error) {
	n, err := s.body.Read(p)
	for s.ctx.Err() == nil {
		h := s.held()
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

func (s *stream) held() *hold {
	s.recorder.mu.Lock()
	holds := slices.Clone(s.recorder.holds)
	s.recorder.mu.Unlock()
	for _, h := range holds {
		if h.match.matches(s.request) {
			return h
		}
	}
	return nil
}

func (s *stream) Close() error {
	s.cancel()
	s.recorder.mu.Lock()
	delete(s.recorder.streams, s)
	s.recorder.mu.Unlock()
	return s.body.Close()
}
