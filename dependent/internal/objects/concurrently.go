package objects

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

var errNotTried = errors.New("not tried, since the API server could not take the writes before it")

// isOutage reports whether a request has failed for a cause that is not its object's, such as a webhook that does not answer.
func isOutage(err error) bool {
	return apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err) || apierrors.IsTimeout(err) ||
		apierrors.IsServerTimeout(err) || apierrors.IsTooManyRequests(err) || errors.Is(err, context.DeadlineExceeded)
}

// eachConcurrently calls work for every item, as far as there are slots, and returns each one's error.
// Once as many outages as there are slots have come in a row it starts no more, since each may take a
// whole timeout. A panic is raised again on the caller's goroutine.
func eachConcurrently[T any](slots chan struct{}, items []T, work func(T) error) []error {
	if len(items) == 0 {
		return nil
	}
	errs := make([]error, len(items))
	var next, outages atomic.Int64
	workOn := func(i int64) {
		slots <- struct{}{}
		defer func() { <-slots }()
		if outages.Load() >= int64(cap(slots)) {
			errs[i] = errNotTried
		} else if errs[i] = work(items[i]); isOutage(errs[i]) {
			outages.Add(1)
		} else {
			outages.Store(0)
		}
	}
	var panicked atomic.Pointer[any]
	worker := func() {
		defer func() {
			if cause := recover(); cause != nil {
				panicked.Store(&cause)
			}
		}()
		for i := next.Add(1) - 1; i < int64(len(items)); i = next.Add(1) - 1 {
			workOn(i)
		}
	}
	var workers sync.WaitGroup
	for range min(len(items), cap(slots)) - 1 {
		workers.Go(worker)
	}
	worker()
	workers.Wait()
	if cause := panicked.Load(); cause != nil {
		panic(*cause)
	}
	return errs
}
