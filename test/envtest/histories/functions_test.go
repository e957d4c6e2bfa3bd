package histories

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/waitfor"
)

var (
	errFailing = errors.New("failing, as the history says")
	met        = condition.Verdict{State: condition.Met}
	pending    = condition.Verdict{State: condition.Pending, Message: "not yet"}
)

// functions are those that a user writes for one step. They also judge when they are called.
type functions struct {
	run  *run
	step step
}

func (f functions) fails() bool { return f.run.model.Load().fails(failFunction, f.step.id) }

func (f functions) included(_ context.Context, app *App) (bool, error) {
	if f.run.model.Load().includeWhenFails(f.step) {
		return false, errFailing
	}
	return isIncluded(app.Spec, f.step.id), nil
}

func (f functions) active(_ context.Context, app *App) (bool, error) {
	return isActive(app.Spec, f.step.id), nil
}

func (f functions) key(app *App) string { return keyOf(app.Spec, f.step) }

func (f functions) refusePlanning(ctx context.Context, name string) {
	if isPlanning(ctx) {
		f.run.report(planIsTrue, "Plan called the %s of %s", name, f.step.id)
	}
}

// check is the function of a Wait, Do or External step. It does the work and reports true, unless it is failing.
func (f functions) check(ctx context.Context, app *App, work func(*progress)) (isMet bool) {
	f.refusePlanning(ctx, "function")
	isMet, key := !f.fails(), keyOf(app.Spec, f.step)
	if isMet && f.run.outside.get(f.step.id).metFor != key {
		f.run.checkOrderOfWork(ctx, f.step)
	}
	f.run.outside.update(f.step.id, func(p *progress) {
		if p.staysReady {
			f.run.report(workIsDoneOnce, "%s was checked again, though it must stay ready", f.step.id)
		}
		f.checkPace(p, fmt.Sprint("check ", app.Generation), isMet)
		if !isMet {
			p.metFor, p.metSince = "", time.Time{}
			return
		}
		p.metFor = key
		if p.metSince.IsZero() {
			p.metSince = time.Now()
		}
		work(p)
	})
	return isMet
}

// checkPace notes an attempt, and finds one that comes before it is due. With a deadline, a last check may.
func (f functions) checkPace(p *progress, attempt string, isMet bool) {
	gap := time.Since(p.lastAttemptAt)
	if f.step.has(timeoutForever) && p.lastAttempt == attempt && gap < pace {
		f.run.report(timesAreKept, "%s was tried again after %v, and its backoff is %v", f.step.id, gap, pace)
	}
	p.lastAttempt, p.lastAttemptAt = attempt, time.Now()
	if isMet {
		p.lastAttempt = ""
	}
}

func (f functions) gate(_ context.Context, app *App) (struct{}, waitfor.Subject, error) {
	return struct{}{}, waitfor.Probe("the gate", func(ctx context.Context) (condition.Verdict, error) {
		if f.check(ctx, app, func(*progress) {}) {
			return met, nil
		}
		return pending, nil
	}), nil
}

func (f functions) act(ctx context.Context, app *App) (condition.Verdict, error) {
	if f.check(ctx, app, func(p *progress) { p.runs++ }) {
		return met, nil
	}
	return pending, errFailing
}

func (f functions) Ensure(ctx context.Context, app *App) (struct{}, condition.Verdict, error) {
	create := func(p *progress) {
		if p.resource == "" {
			p.resource = uuid.NewUUID()
		}
	}
	if f.check(ctx, app, create) {
		return struct{}{}, met, nil
	}
	return struct{}{}, pending, errFailing
}

// finish is the work of Delete or of a backup. It is not done again once a teardown has settled with it done.
func (f functions) finish(
	ctx context.Context, app *App, name string, isMet bool, work func(*progress),
) (condition.Verdict, error) {
	f.refusePlanning(ctx, name)
	fails := f.fails()
	isMet = isMet && !fails
	f.run.outside.update(f.step.id, func(p *progress) {
		if p.endIsSaved {
			f.run.report(workIsDoneOnce, "the %s of %s was called again after it was done", name, f.step.id)
		}
		f.checkPace(p, fmt.Sprint(name, " ", app.Generation), isMet)
		if isMet {
			work(p)
			p.hasEnded = app.DeletionTimestamp != nil
		}
	})
	switch {
	case fails:
		return pending, errFailing
	case isMet:
		return met, nil
	default:
		return pending, nil
	}
}

func (f functions) Delete(ctx context.Context, app *App) (condition.Verdict, error) {
	if !f.fails() && f.run.outside.get(f.step.id).resource != "" {
		f.run.checkExternalDeletion(ctx, f.step)
	}
	return f.finish(ctx, app, "Delete", true, func(p *progress) {
		p.resource, p.metFor, p.metSince = "", "", time.Time{}
	})
}

func (f functions) backUp(ctx context.Context, app *App) (condition.Verdict, error) {
	if f.run.model.Load().isOff(f.step) || app.DeletionTimestamp == nil {
		f.run.report(teardownIsExact, "the backup %s was called while it is off, or the owner lives", f.step.id)
	}
	return f.finish(ctx, app, "function", f.run.backupsMayFinish.Load(), func(*progress) {})
}

func (f functions) beforeChange(ctx context.Context, _ *App, next client.ObjectKey) (condition.Verdict, error) {
	f.refusePlanning(ctx, "BeforeEachChange")
	if f.run.model.Load().fails(holdChanges, f.step.id) {
		return pending, nil
	}
	f.run.checkTurnHasCome(ctx, f.step, idOf(next.Name))
	f.run.outside.update(f.step.id, func(p *progress) { p.mayChange = idOf(next.Name) })
	return met, nil
}
