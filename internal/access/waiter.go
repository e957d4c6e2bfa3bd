package access

import (
	"context"
	"slices"
	"sync"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/kube"
	"github.com/kubewait/kubewait/internal/owner"
	"github.com/kubewait/kubewait/internal/telemetry"
)

// Waiter has the services of a waitfor.Waiter.
type Waiter struct {
	Kube   *kube.Client
	Owners *owner.Registry
	Queue  *owner.Queue
	// Events is nil under NewForClient, and then records nothing.
	Events *telemetry.Events
	// Clock tells the time of deadlines and backoffs. Timeouts of requests, and timers
	// that wait for a cache, use the real one.
	Clock clock.WithDelayedExecution

	mu         sync.Mutex
	pauseHooks []PauseHook
}

// PauseHook gives up what a paused owner must not hold.
type PauseHook func(ctx context.Context, owner client.Object) error

// OnPause has hook called at the end of every pass over a paused owner.
func (w *Waiter) OnPause(hook PauseHook) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pauseHooks = append(w.pauseHooks, hook)
}

// PauseHooks returns what OnPause was given.
func (w *Waiter) PauseHooks() []PauseHook {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.pauseHooks)
}
