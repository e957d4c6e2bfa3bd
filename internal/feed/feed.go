package feed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubewait/kubewait/internal/kube"
)

const (
	// reportAfter is how long a feed is broken before unsettled owners are woken to report that.
	reportAfter = 2 * time.Second
	// healthyAfter is how long a watch must last for the backoff to start afresh.
	healthyAfter = 10 * time.Second
	// idleAfter is how often a feed asks whether it is still used.
	idleAfter = 5 * time.Second
	// earlyRetryFactor is how many times sooner a feed tries again for a reader that needs it.
	earlyRetryFactor = 4
)

// backoff gives the delays between the attempts of a feed.
var backoff = wait.Backoff{
	Duration: 500 * time.Millisecond, Factor: 2, Jitter: 0.25, Steps: math.MaxInt, Cap: 20 * time.Second,
}

// Backoff returns a new series of the delays that a feed uses, for other requests that are retried after a break.
func Backoff() wait.DelayFunc { return backoff.DelayFunc() }

// A feed keeps one scope connected: it has a reflector make attempts, and has the state that readers ask for.
type feed struct {
	group *Group
	scope Scope
	// lifetime ends when the feed has left its group.
	lifetime context.Context
	end      context.CancelFunc
	// retryNow cuts the present pause short.
	retryNow chan struct{}
	// isAskedFor is set by each reader, and cleared when the feed asks whether it is still used.
	isAskedFor atomic.Bool

	// The group's mu guards the rest.
	hasConnected, isConnected bool
	// since is when isConnected last changed, and recoveredAt when the feed last connected after a failure.
	since, recoveredAt time.Time
	// attempt is closed when the present attempt to connect has succeeded or failed. It is nil while there is
	// none.
	attempt chan struct{}
	// err is that of the last attempt. A reader can have another made from earlyRetryAt on.
	err          error
	earlyRetryAt time.Time
	// breakTimer wakes the owners while the feed is broken. It is nil otherwise.
	breakTimer *time.Timer
	// hasFailedReaders is set if a read may have failed because of the break, so owners must be woken when it
	// ends.
	hasFailedReaders bool
}

// startFeed starts a feed, which runs until its group ends, a wider feed replaces it, or it is idle.
func startFeed(g *Group, scope Scope) *feed {
	f := &feed{group: g, scope: scope, retryNow: make(chan struct{}, 1), attempt: make(chan struct{})}
	f.lifetime, f.end = context.WithCancel(g.lifetime)
	go f.run()
	go func() {
		_ = wait.PollUntilContextCancel(f.lifetime, idleAfter, false, f.endIfIdle)
	}()
	return f
}

// run makes attempts until the feed ends.
func (f *feed) run() {
	r, nextPause := &reflector{feed: f}, Backoff()
	for f.lifetime.Err() == nil {
		err := r.listAndWatch(f.lifetime)
		switch {
		case kube.IsMissingKind(err): // This is no break: the API server has said that there is nothing to show.
			f.endIf(err, func() bool { return true })
		case r.wasHealthy:
			r.wasHealthy, nextPause = false, Backoff()
		case f.lifetime.Err() == nil:
			pause := nextPause()
			f.failed(cmp.Or(err, errEndedEarly), pause)
			f.pause(pause)
		}
	}
}

var errEndedEarly = errors.New("the watch has ended as soon as it began")

// failed records the error of an attempt, and releases the readers that wait for it. pause is the delay before the
// next.
func (f *feed) failed(err error, pause time.Duration) {
	g := f.group
	g.mu.Lock()
	defer g.mu.Unlock()
	if f.hasConnected && f.err == nil {
		log.FromContext(f.lifetime).Info("A watch has failed, and is tried again",
			"kind", g.source.gvk.GroupKind().String(), "namespace", f.scope.Namespace, "cause", err.Error())
	}
	f.earlyRetryAt = time.Now().Add(pause / earlyRetryFactor)
	f.endAttemptLocked(err)
}

// pause waits between two attempts, and returns when the next has begun or the feed has ended. A feed that has
// never connected tries again only when a reader asks, unless it could replace narrower feeds that have.
func (f *feed) pause(length time.Duration) {
	for isDue := false; !isDue; {
		select {
		case <-f.lifetime.Done():
			return
		case <-f.retryNow:
			return
		case <-time.After(length):
		}
		f.group.mu.Lock()
		isDue = f.attempt == nil && f.group.hasConnectedWithinLocked(f.scope)
		if isDue {
			f.attempt = make(chan struct{})
		}
		f.group.mu.Unlock()
	}
}

// awaitAttempt waits for the present attempt to connect, and returns its error. If none is under way it starts one
// when that is due, and otherwise returns the error of the last. With retriesRefusal, one is always due after a
// Forbidden. After nil, the caller should look at the group's feeds again.
func (f *feed) awaitAttempt(ctx context.Context, retriesRefusal bool) error {
	mu := &f.group.mu
	mu.Lock()
	defer mu.Unlock()
	isDue := f.mayRetryEarlyLocked() || retriesRefusal && apierrors.IsForbidden(f.err)
	if isDue && f.attempt == nil && !f.isConnected && f.lifetime.Err() == nil {
		f.attempt = make(chan struct{})
		f.retryNow <- struct{}{}
	}
	if attempt := f.attempt; attempt != nil {
		mu.Unlock()
		select {
		case <-attempt:
		case <-ctx.Done():
		case <-f.lifetime.Done():
		}
		mu.Lock()
	}
	err := cmp.Or(f.group.lifetime.Err(), f.err)
	if ctx.Err() != nil && !f.isConnected {
		err = fmt.Errorf("the API server did not answer: %w", context.Cause(ctx))
	}
	f.hasFailedReaders = f.hasFailedReaders || err != nil
	return err
}

// mayRetryEarlyLocked reports whether a reader may cut the present pause short.
func (f *feed) mayRetryEarlyLocked() bool { return !time.Now().Before(f.earlyRetryAt) }

// endAttemptLocked records the result of an attempt, and releases the readers that wait for it.
func (f *feed) endAttemptLocked(err error) {
	if f.attempt != nil {
		close(f.attempt)
	}
	f.attempt, f.err = nil, err
}

// stateLocked returns how far the feed can be trusted. It must have connected at some time.
func (f *feed) stateLocked() State {
	switch {
	case !f.isConnected && time.Since(f.since) >= Grace:
		return Overdue
	case !f.isConnected:
		return Broken
	case !f.recoveredAt.IsZero() && time.Since(f.recoveredAt) < informerPause:
		return Recovered
	}
	return Connected
}

// connected ends an attempt whose watch has begun. It first gives the listeners the list, unless that is nil, and
// ends the feeds that this one makes needless.
func (f *feed) connected(list *list) {
	g := f.group
	g.switching.Lock()
	defer g.switching.Unlock()
	if f.lifetime.Err() != nil {
		return
	}
	if list != nil {
		g.notify(func(l Listener) { l.Listed(f.scope, list.objects, list.version) })
	}
	g.mu.Lock()
	whom, mustWake := f.audienceLocked(), f.hasFailedReaders
	for _, narrower := range g.feeds {
		if narrower != f && f.scope.Covers(narrower.scope) {
			whom, mustWake = max(whom, narrower.audienceLocked()), mustWake || narrower.hasFailedReaders
			narrower.leaveGroupLocked(nil)
		}
	}
	if f.hasConnected && f.err != nil {
		f.recoveredAt = time.Now()
	}
	f.stopBreakTimerLocked()
	f.hasConnected, f.isConnected, f.since, f.hasFailedReaders = true, true, time.Now(), false
	f.endAttemptLocked(nil)
	g.mu.Unlock()
	if mustWake {
		g.notify(func(l Listener) { l.Wake(f.scope, whom) })
	}
}

// disconnected begins the next attempt when a watch has ended, for whatever reason.
func (f *feed) disconnected() {
	f.group.mu.Lock()
	defer f.group.mu.Unlock()
	if f.isConnected && f.lifetime.Err() == nil {
		f.isConnected, f.since, f.attempt = false, time.Now(), make(chan struct{})
		f.breakTimer = time.AfterFunc(reportAfter, f.reportBreak)
	}
}

// reportBreak wakes the unsettled owners of a feed that stays broken, and then all owners after each Grace.
func (f *feed) reportBreak() {
	g := f.group
	g.mu.Lock()
	isBroken, whom := f.breakTimer != nil && f.lifetime.Err() == nil, f.audienceLocked()
	if isBroken {
		f.hasFailedReaders = true
		f.breakTimer.Reset(Grace - time.Since(f.since)%Grace)
	}
	g.mu.Unlock()
	if isBroken {
		g.notify(func(l Listener) { l.Wake(f.scope, whom) })
	}
}

// audienceLocked returns the owners whose reads the feed's state may have failed.
func (f *feed) audienceLocked() Audience {
	if f.hasConnected && f.stateLocked() == Overdue {
		return Everybody
	}
	return Unsettled
}

func (f *feed) stopBreakTimerLocked() {
	if f.breakTimer != nil {
		f.breakTimer.Stop()
	}
	f.breakTimer = nil
}

// endIfIdle ends a feed that no reader has asked for since the last call, and that no listener uses.
func (f *feed) endIfIdle(context.Context) (hasEnded bool, err error) {
	g := f.group
	if f.isAskedFor.Swap(false) {
		return false, nil
	}
	isUsed := slices.ContainsFunc(*g.listeners.Load(), func(l Listener) bool { return l.Uses(f.scope) })
	return f.endIf(nil, func() bool {
		isWanted := isUsed && (f.attempt != nil || g.hasConnectedWithinLocked(f.scope))
		return !isWanted && !f.isAskedFor.Load()
	}), nil
}

// endIf ends the feed if isOver, which it calls with the group's mu held, and then tells the listeners. Readers
// that wait for an attempt get cause as its error.
func (f *feed) endIf(cause error, isOver func() bool) (hasEnded bool) {
	g := f.group
	g.switching.Lock()
	defer g.switching.Unlock()
	g.mu.Lock()
	hasEnded = f.lifetime.Err() == nil && isOver()
	wasKnown := f.hasConnected
	if hasEnded {
		f.leaveGroupLocked(cause)
	}
	g.mu.Unlock()
	if hasEnded && wasKnown {
		g.notify(func(l Listener) { l.Ended(f.scope) })
	}
	return hasEnded
}

// leaveGroupLocked removes the feed from its group and stops it, without telling the listeners.
func (f *feed) leaveGroupLocked(cause error) {
	delete(f.group.feeds, f.scope)
	f.stopBreakTimerLocked()
	f.endAttemptLocked(cause)
	f.end()
}
