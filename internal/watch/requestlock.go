package watch

import (
	"context"

	"github.com/kubewait/kubewait/internal/kube"
)

// requestLock lets one goroutine at a time make a request that the others then need not repeat.
// It is a channel, so that a context can end the wait for it.
type requestLock chan struct{}

func newRequestLock() requestLock { return make(requestLock, 1) }

func (l requestLock) isHeld() bool { return len(l) > 0 }

// do calls f with the lock held. It waits no longer than one request may take, however many goroutines are ahead.
func (l requestLock) do(ctx context.Context, f func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	select {
	case l <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	defer func() { <-l }()
	return f(ctx)
}
