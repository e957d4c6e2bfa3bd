package write

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubewait/kubewait/dependent/internal/panics"
)

var errNotTried = errors.New("not tried, since the API server could not take the writes before it")

// IsOutage reports whether a request has failed for a cause that is not its object's, such as a webhook
// that does not answer.
func IsOutage(err error) bool {
	return apierrors.IsInternalError(err) || apierrors.IsServiceUnavailable(err) || apierrors.IsTimeout(err) ||
		apierrors.IsServerTimeout(err) || apierrors.IsTooManyRequests(err) || errors.Is(err, context.DeadlineExceeded)
}

// Semaphore has room for as many objects as all steps of a pass may work on at once.
type Semaphore chan struct{}

// Concurrently calls work for each index below count, as far as the semaphore has room, and returns each one's error
// or panic. Once as many outages as it has room for have come in a row it starts no more, since each may take a
// whole timeout. work must not wait for a second slot.
func Concurrently(ctx context.Context, semaphore Semaphore, count int, work func(index int) error) []error {
	if count == 0 {
		return nil
	}
	var next, outages atomic.Int64
	workOn := func(index int) (err error) {
		semaphore <- struct{}{}
		defer func() { <-semaphore }()
		defer panics.Recover(ctx, &err)
		if outages.Load() >= int64(cap(semaphore)) {
			return errNotTried
		}
		if err = work(index); IsOutage(err) {
			outages.Add(1)
		} else {
			outages.Store(0)
		}
		return err
	}
	errs := make([]error, count)
	worker := func() {
		for i := next.Add(1) - 1; i < int64(count); i = next.Add(1) - 1 {
			errs[i] = workOn(int(i))
		}
	}
	var workers sync.WaitGroup
	for range min(count, cap(semaphore)) - 1 {
		workers.Go(worker)
	}
	worker()
	workers.Wait()
	return errs
}
