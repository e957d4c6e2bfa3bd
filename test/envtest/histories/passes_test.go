package histories

import (
	"context"
	"time"

	"github.com/kubewait/kubewait/dependent"
)

// checkPass judges what one pass of the release has reported, and notes it.
func (r *run) checkPass(release model, app *App, report dependent.Report) {
	for _, result := range report.Steps() {
		if result.State == dependent.StepSkipped {
			continue
		}
		s := release.step(stepID(result.Name[:1]))
		r.outside.update(s.id, func(p *progress) {
			r.reportIfAny(checkTimes(s, *p, result.State))
			p.noteState(s, app.Spec, result.State)
		})
	}
}

func checkTimes(s step, p progress, state dependent.StepState) *fault {
	// The policy also releases a step that has failed, which only one with objects can.
	isOverdue := state == dependent.StepTimedOut || state == dependent.StepReleased && !s.kind.isObject()
	isUnstable := s.has(stableFor) && !p.staysReady && time.Since(p.metSince) < stablePeriod
	switch {
	case (state == dependent.StepTimedOut || state == dependent.StepReleased) && !s.hasDeadline():
		return broke(timesAreKept, "%s is %s, and has no deadline", s.id, state)
	case isOverdue && time.Since(p.earliestStart) < deadline:
		return broke(timesAreKept, "%s is %s after at most %v", s.id, state, time.Since(p.earliestStart))
	case state == dependent.StepReady && isUnstable:
		return broke(timesAreKept, "%s is Ready, and has been met for only %v", s.id, time.Since(p.metSince))
	default:
		return nil
	}
}

// A playedEvent is what an event has led to.
type playedEvent struct {
	model      model
	generation int64
}

// passInput is what a pass can know, for the checks of its writes and calls.
type passInput struct {
	// event is nil unless the pass began after the current event, with an owner that shows it.
	event          *playedEvent
	ownerIsDeleted bool
}

type passInputKey struct{}

func (r *run) passContext(ctx context.Context, app *App) context.Context {
	input := passInput{ownerIsDeleted: app.DeletionTimestamp != nil}
	current := r.current.Load()
	if current != nil && current.generation == app.Generation {
		input.event = current
	}
	return context.WithValue(ctx, passInputKey{}, input)
}

func passInputOf(ctx context.Context) passInput {
	input, _ := ctx.Value(passInputKey{}).(passInput)
	return input
}

// isCurrent reports whether the pass has to know of the event that is still being played.
func (r *run) isCurrent(ctx context.Context) bool {
	seen := passInputOf(ctx).event
	return seen != nil && seen == r.current.Load()
}

// checkFirstReady judges the first pass that is met after an event. It runs at the end of that pass, so the workflow
// cannot catch up meanwhile.
func (r *run) checkFirstReady(ctx context.Context, awaited *playedEvent) {
	now, err := r.look(ctx)
	if err != nil || !r.firstReady.CompareAndSwap(awaited, nil) {
		return
	}
	w := situation{awaited.model, now}
	for _, s := range w.stepsThatAreOn() {
		if w.shortfall(s) != "" {
			r.report(readyIsTrue, "a pass was met, but %s", w.shortfall(s))
		}
	}
}
