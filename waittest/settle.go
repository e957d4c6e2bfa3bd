package waittest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kubewait/kubewait/internal/apirequest"
)

// listedActions bounds the length of a failure's message.
const listedActions = 20

// Settles returns once the operator has made no write and begun no reconcile for
// the quiet time. If that has not happened within Config.Timeout, it ends the test
// with the writes and reconciles that keep coming, and what differs between the writes.
//
// It sees reconciles through the manager's logger, so a controller with a
// LogConstructor of its own must build on mgr.GetLogger().
func (o *Operator) Settles(quiet time.Duration) {
	o.t.Helper()
	if quiet <= 0 || quiet >= o.config.Timeout {
		o.t.Fatalf("waittest: the quiet time is %v: pass a positive one below Config.Timeout, which is %v", quiet, o.config.Timeout)
	}
	o.activity.startCounting()
	for deadline := time.Now().Add(o.config.Timeout); time.Now().Before(deadline); time.Sleep(pollInterval) {
		if o.isRunning() && o.activity.quietFor() >= quiet {
			return
		}
	}
	if !o.isRunning() {
		o.t.Fatal("waittest: the operator is not running: see its log")
	}
	o.t.Fatalf("waittest: the operator was not quiet for %v within %v:\n%s", quiet, o.config.Timeout, o.activity.report())
}

func (o *Operator) isRunning() bool {
	if restarting := !o.mu.TryLock(); restarting {
		return false
	}
	defer o.mu.Unlock()
	if o.process == nil || o.process.killed.Load() {
		return false
	}
	select {
	case <-o.process.exited:
		return false
	default:
		return true
	}
}

// activity is what an operator has done, over all its restarts.
type activity struct {
	mu            sync.Mutex
	hasReconciled bool
	quietSince    time.Time
	// unchangedSince is quietSince, but reconciles that write nothing do not move it.
	unchangedSince time.Time
	// lagging is set while watches are held back, when quiet shows nothing.
	lagging bool
	// actions is keyed by a description, such as "patch apps/status shop/web".
	actions map[string]*action
}

// action is one kind of write to one object, or the reconciles of one object.
type action struct {
	count int
	// These are the bodies of the last two writes. A reconcile has none.
	previous, latest []byte
	isSecret         bool
}

func (a *activity) startCounting() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.quietSince, a.actions = time.Now(), nil
}

// noteStartUp keeps an operator that is still filling its caches from counting as quiet.
func (a *activity) noteStartUp() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.quietSince, a.unchangedSince = time.Now(), time.Now()
}

func (a *activity) setLagging(lagging bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lagging, a.quietSince, a.unchangedSince = lagging, time.Now(), time.Now()
}

func (a *activity) noteReconcile(controller, object string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.hasReconciled = true
	a.count(fmt.Sprintf("reconcile %s by controller %q", object, controller))
}

func (a *activity) noteWrite(request apirequest.Request, body []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.unchangedSince = time.Now()
	write := a.count(request.Action())
	write.previous, write.latest, write.isSecret = write.latest, body, request.Resource == "secrets"
}

// count needs a.mu to be held.
func (a *activity) count(description string) *action {
	if a.actions == nil {
		a.actions = map[string]*action{}
	}
	if a.actions[description] == nil {
		a.actions[description] = &action{}
	}
	a.quietSince = time.Now()
	a.actions[description].count++
	return a.actions[description]
}

// quietFor is zero until the first reconcile. Before it, quiet shows nothing.
func (a *activity) quietFor() time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.hasReconciled || a.lagging {
		return 0
	}
	return time.Since(a.quietSince)
}

// unchangedFor is the time since the last write, start or lag.
func (a *activity) unchangedFor() time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.lagging {
		return 0
	}
	return time.Since(a.unchangedSince)
}

// report lists the actions, the most frequent first.
func (a *activity) report() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	var lines []string
	switch {
	case !a.hasReconciled:
		lines = append(lines, "no reconcile was seen: create an object in Operator.Namespace first, and build any LogConstructor on mgr.GetLogger()")
	case len(a.actions) == 0:
		lines = append(lines, "it kept opening watches: see its log")
	}
	descriptions := slices.SortedFunc(maps.Keys(a.actions), func(x, y string) int {
		return cmp.Or(a.actions[y].count-a.actions[x].count, strings.Compare(x, y))
	})
	for _, description := range descriptions[:min(len(descriptions), listedActions)] {
		repeated := a.actions[description]
		lines = append(lines, fmt.Sprintf("%d × %s", repeated.count, description))
		if repeated.previous != nil {
			for _, difference := range differences(repeated.previous, repeated.latest, repeated.isSecret) {
				lines = append(lines, "    "+difference)
			}
		}
	}
	if unlisted := len(descriptions) - listedActions; unlisted > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", unlisted))
	}
	return strings.Join(lines, "\n")
}
