package kube

import (
	"context"
	"maps"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// sharedReads lets the owners that one event has woken share one request. It holds the
// latest read of each object for a few seconds.
type sharedReads struct {
	mu    sync.Mutex
	reads map[client.ObjectKey]*liveRead
}

// liveRead is one request for an object. Once done is closed, it does not change.
type liveRead struct {
	// began is a tick from before the request was sent.
	began uint64
	done  chan struct{}
	// obj is nil if the object does not exist, or err is another error.
	obj client.Object
	err error
	// aged is set by the first sweep that finds the read. The next drops it.
	aged bool
}

func (l *liveRead) isAnswer() bool { return l.err == nil || apierrors.IsNotFound(l.err) }

// get returns a read of the object that began after the tick and that usable accepts,
// or else makes one.
func (s *source) get(ctx context.Context, key client.ObjectKey, like client.Object, after uint64, usable func(client.Object) bool) *liveRead {
	shared := &s.liveReads
	shared.mu.Lock()
	if earlier := shared.reads[key]; earlier != nil && earlier.began > after {
		shared.mu.Unlock()
		select {
		case <-earlier.done:
		case <-ctx.Done():
			return &liveRead{err: context.Cause(ctx)}
		}
		if earlier.isAnswer() && usable(earlier.obj) {
			return earlier
		}
		shared.mu.Lock()
	}
	read := &liveRead{began: s.index.Tick(), done: make(chan struct{}), err: context.Canceled}
	defer close(read.done)
	if shared.reads == nil {
		shared.reads = map[client.ObjectKey]*liveRead{}
	}
	shared.reads[key] = read
	shared.mu.Unlock()

	obj := Blank(like)
	if read.err = s.client.Get(ctx, key, obj); read.err == nil {
		read.obj = obj
	}
	if read.isAnswer() {
		s.trust.answered()
	}
	return read
}

func (s *sharedReads) expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.reads, func(_ client.ObjectKey, read *liveRead) bool {
		expired := read.aged
		read.aged = true
		return expired
	})
	if len(s.reads) == 0 {
		s.reads = nil
	}
}
