package faults

import (
	"context"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/testbed"
	"github.com/kubewait/kubewait/internal/testbed/ownerv1"
	"github.com/kubewait/kubewait/internal/watch"
	"github.com/kubewait/kubewait/waitfor"
)

// These invariants hold at every moment. None of them needs the machine to be fast.
const (
	notMetFalsely     = "no wait is met falsely"
	staysMet          = "a wait stays met while its subject does"
	notEarly          = "no deadline is early"
	notExtended       = "no deadline is extended"
	attemptsGoOn      = "attempts never go back"
	attemptsArePaced  = "attempts keep to the backoff"
	foreignConditions = "no foreign condition is lost"
	orderHolds        = "workflow order holds"
	stableNotEarly    = "StableFor is never early"
	onceStaysMet      = "Once never reopens under one Key"
	pauseHolds        = "a paused owner is not checked and does not proceed"
	pauseKeepsTime    = "a pause neither spends nor adds time"
	foreignObjects    = "no object that the workflow did not write is changed or deleted"
	uidsLast          = "no UID changes unless an immutable field did"
)

// foreignPrefix starts the types of another controller's conditions.
const foreignPrefix = "Rival"

// checkOutcome judges what a reconcile was told, saved or not.
func (w *world) checkOutcome(read *ownerv1.Owner, began time.Time, out waitfor.Outcome) {
	a := w.actorOf(read)
	c, _ := out.Condition(waitName)
	s := standingIn(c)
	w.checkStanding(a, s)
	if s.Reason == waitfor.ReasonMet {
		a.foundMet.Store(true)
	}
	if isPaused(read) && (out.Proceed() || out.Checked()) {
		w.violate(pauseHolds, "%s is %v", a.name, s)
	}
	if a.once && standingOf(read).Reason == waitfor.ReasonMet && out.Checked() {
		w.violate(onceStaysMet, "%s was met, and is checked again: %v", a.name, s)
	}
	letGo := a.policy == waitfor.Proceed() && out.TimedOut()
	if out.Proceed() && !a.mayBeMet() && !letGo {
		w.violate(notMetFalsely, "%s proceeds at %v", a.name, s)
	}
	if !s.inProgress() || a.timeout == 0 {
		return
	}
	left := s.Since.Add(a.timeout).Sub(began)
	if left < 0 && out.Checked() {
		w.violate(notExtended, "%s is still %v, %v after its deadline", a.name, s, -left)
	}
	// Up to a second is for the short requeue after a conflict.
	if result, _ := out.Result(); result.RequeueAfter > max(left, time.Second) {
		w.violate(notExtended, "%s sleeps for %v with %v left", a.name, result.RequeueAfter, left)
	}
}

// mayBeMet reports whether the test has done all that the actor's subject needs.
func (a *actor) mayBeMet() bool {
	if a.subject == anObjectAndATime && time.Since(a.born) < soon {
		return false
	}
	return a.released.Load() || a.flickers.Load()
}

func (w *world) checkStanding(a *actor, s standing) {
	spent := a.attempts > 0 && s.Attempt >= a.attempts
	switch {
	case s.Reason == waitfor.ReasonMet && !a.mayBeMet():
		w.violate(notMetFalsely, "%s is %v", a.name, s)
	case s.Reason == waitfor.ReasonMet && a.stableFor > 0 && time.Since(*a.releasedAt.Load()) < a.stableFor:
		w.violate(stableNotEarly, "%s is %v, %v after its subject became ready", a.name, s, time.Since(*a.releasedAt.Load()))
	case s.Reason == waitfor.ReasonTimedOut && !spent && (a.timeout == 0 || time.Since(s.Since) < a.timeout):
		w.violate(notEarly, "%s is %v", a.name, s)
	case a.attempts > 0 && s.Attempt > a.attempts:
		w.violate(attemptsArePaced, "%s may make %d attempts, and is %v", a.name, a.attempts, s)
	}
}

// checkVersion judges a stored version of an owner against the one before.
func (w *world) checkVersion(old, current *ownerv1.Owner) {
	a, was, is := w.actorOf(current), standingOf(old), standingOf(current)
	for _, c := range old.Status.Conditions {
		if strings.HasPrefix(c.Type, foreignPrefix) && meta.FindStatusCondition(current.Status.Conditions, c.Type) == nil {
			w.violate(foreignConditions, "%s has lost %s", a.name, c.Type)
		}
	}
	w.checkStanding(a, is)
	if a.workflow || a.unruly.Load() {
		return
	}
	isAboutAPause := w.checkPause(a, was, current)
	if is.Reason == waitfor.ReasonPaused {
		return
	}
	a.storedMet = a.storedMet || is.Reason == waitfor.ReasonMet
	if a.once && a.storedMet && is.Reason != waitfor.ReasonMet {
		w.violate(onceStaysMet, "%s has been met, and went from %v to %v", a.name, was, is)
	}
	// A failed check is a break, after which StableFor starts again.
	if a.storedMet && is.Reason == waitfor.ReasonWaiting && a.stableFor == 0 {
		w.violate(staysMet, "%s has been met, and went from %v to %v", a.name, was, is)
	}
	if !is.Since.IsZero() && is.Since.Before(a.born) {
		w.violate(notEarly, "%s was created at %v, and is %v", a.name, a.born, is)
	}
	if !is.Next.IsZero() && is.Next.Sub(is.Since) < time.Duration(is.Attempt)*a.every {
		w.violate(attemptsArePaced, "%s checks every %v, and is %v", a.name, a.every, is)
	}
	// After a check that was met, saved or not, one that fails starts a new wait.
	if was.Since.IsZero() || isAboutAPause || is.Reason == waitfor.ReasonMet || a.foundMet.Load() {
		return
	}
	if !is.Since.Equal(was.Since) || was.Reason == waitfor.ReasonTimedOut && is.inProgress() {
		w.violate(notExtended, "%s went from %v to %v", a.name, was, is)
	}
	if is.Attempt < was.Attempt {
		w.violate(attemptsGoOn, "%s went from %v to %v", a.name, was, is)
	}
}

// followHistory checks every version of every owner.
func (w *world) followHistory() {
	w.follow(&ownerv1.Owner{}, func(old, current client.Object) {
		if current == nil {
			return
		}
		if old == nil || old.GetUID() != current.GetUID() {
			old = &ownerv1.Owner{}
		}
		w.checkVersion(old.(*ownerv1.Owner), current.(*ownerv1.Owner))
	}, w.namespace)
}

// follow calls check with each change to objects of a kind, from a watch that has no
// faults. old is nil for a new object, and current for one that is gone.
func (w *world) follow(kind client.Object, check func(old, current client.Object), namespaces ...string) {
	options := cache.Options{Scheme: testbed.Scheme, Mapper: testbed.Client().RESTMapper(), DefaultNamespaces: map[string]cache.Config{}}
	for _, namespace := range namespaces {
		options.DefaultNamespaces[namespace] = cache.Config{}
	}
	history, err := cache.New(testbed.Config(), options)
	require.NoError(w.t, err)
	informer, err := history.GetInformer(w.t.Context(), kind)
	require.NoError(w.t, err)
	_, err = informer.AddEventHandler(watch.Handler(check))
	require.NoError(w.t, err)

	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- history.Start(ctx) }()
	w.t.Cleanup(func() {
		cancel()
		require.NoError(w.t, <-stopped)
	})
	require.True(w.t, history.WaitForCacheSync(ctx))
}
