package pass

import (
	"cmp"
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/mistake"
	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/engine"
	"github.com/kubewait/kubewait/waitfor"
)

// maxUnpacedSaves is how many calls in a row may save something new before the step is slowed down. Each such write
// wakes the owner, so a step that saves the time of day would otherwise be called without a pause.
const maxUnpacedSaves = 5

// A stepWait is a step's wait while the pass does the step's work, and hands it each verdict.
type stepWait struct {
	*engine.OpenWait
	run *stepRun
	// err is that of the last check, if it has failed.
	err error
}

// openWait begins a step's wait. summaryReason is the workflow's for as long as a Poll blocks.
func openWait(
	ctx context.Context, run *stepRun, wait engine.Wait, options engine.OpenOptions, summaryReason string,
) stepWait {
	setSummaryBeforePoll(run, wait, summaryReason)
	return stepWait{OpenWait: run.pass.waits.Open(ctx, wait, options), run: run}
}

// setSummaryBeforePoll makes the summary say that the step holds the workflow, since a Poll writes
// the status before it blocks.
func setSummaryBeforePoll(run *stepRun, wait engine.Wait, reason string) {
	if wait.Mode != waitfor.Await() {
		setSummary(run.pass, reason, record.HeldBy+run.Name)
	}
}

// needsReload reports whether the present check of a step's objects must ask the API server for them. A
// Poll has no events to bring its view up to date, and a lagging cache must not decide a timeout.
func (w *stepWait) needsReload(earlierChecks int) bool {
	return earlierChecks > 0 || w.IsFinalCheck() && w.run.objects.View.IsWatched()
}

// setVerdict hands the wait the result of a check. A stale owner is no failure: the pass is void,
// and comes again shortly.
func (w *stepWait) setVerdict(verdict condition.Verdict, err error) {
	if errors.Is(err, record.ErrStaleOwner) {
		w.Abandon()
		return
	}
	w.err = failureIn(err)
	if mistake.Is(err) {
		verdict, err = apply.Failed(err.Error()), nil
	}
	memory := w.run.memory
	memory.unpacedSaves++
	if !w.run.hasChangedStatus.Swap(false) || w.IsOnSchedule() {
		memory.unpacedSaves = 0
	}
	w.SetWakesOwner(memory.unpacedSaves >= maxUnpacedSaves)
	w.Decide(verdict, err)
}

// close ends the wait.
func (w *stepWait) close() Progress {
	progress := progressOf(w.run, w.Close())
	progress.Err = cmp.Or(w.err, progress.Err)
	return progress
}

// failureIn returns nil for an error that is only a [waitfor.RetryAfter].
func failureIn(err error) error {
	if _, failed := decide.SplitRetryAfter(err); !failed {
		return nil
	}
	return err
}

// progressOf takes the outcome of a step's wait.
func progressOf(run *stepRun, out engine.Outcome) Progress {
	decided := run.pass.waits.State(run.Name)
	verdict, _ := out.Verdict(run.Name)
	_, err := out.Result()
	progress := Progress{
		Message: decided.Text, Reason: verdict.Reason, Err: err, proceeds: out.Proceed(), isChecked: out.Checked(),
	}
	switch {
	case out.Met():
		progress.State = Ready
		hideCondition(run.pass, run.Step)
	case out.Proceed():
		progress.State = Released
	case decided.Reason == decide.TimedOut:
		progress.State = TimedOut
	case decided.Reason == decide.Failed || errors.Is(err, reconcile.TerminalError(nil)):
		progress.State = Failed
	case decided.Reason == decide.CheckFailed:
		progress.State = Errored
	default:
		progress.State = Waiting
	}
	return progress
}

// hideCondition carries out OnlyHoldingSteps for a step that does not hold the workflow. The waiter
// still stores what must outlast a restart.
func hideCondition(p *pass, step *Step) {
	if p.workflow.config.OnlyHoldingSteps {
		p.waits.KeepInMemory(step.Name)
	}
}

// block leaves a step as it is, until another has done something.
func block(run *stepRun, message string) Progress {
	setBlocked(run, message)
	hideCondition(run.pass, run.Step)
	return Progress{State: Blocked, Message: message}
}

// setBlocked stops the step's wait, and with that its clocks. A pass that has found its owner stale stops none.
func setBlocked(run *stepRun, message string) {
	if !run.pass.record.IsStale() {
		run.pass.waits.Block(run.Name, record.ReasonBlocked, message)
	}
}

// failCheck makes err a failed check of the step's wait, so that the deadline runs
// on. There is nothing to poll for, so the controller retries it.
func failCheck(ctx context.Context, run *stepRun, options engine.Wait, err error) Progress {
	options.Mode = waitfor.Await()
	// After a restart the key is not known without desired, but under the same spec the clock is the same.
	if options.Key == "" && run.prior.ClockRuns() && run.prior.Generation == run.pass.shared.Generation {
		options.Since = run.prior.Since
	}
	wait := openWait(ctx, run, options, engine.OpenOptions{Subject: run.Name}, "")
	for wait.Next() {
		wait.setVerdict(condition.Verdict{}, err)
	}
	return wait.close()
}

// failOutsideWait reports err with no check, so that no timeout can follow from it.
func failOutsideWait(run *stepRun, err error) Result {
	setBlocked(run, err.Error())
	result := Result{Progress: Progress{proceeds: true}}
	result.fail(run.Name, err)
	return result
}

// failBeforeWait is the result of a step that cannot say what it waits for. key is the best guess at its wait's.
func failBeforeWait(ctx context.Context, run *stepRun, key string, err error) Result {
	if run.prior.Once { // A wait under a key that may be wrong would forget that it has been met.
		return failOutsideWait(run, err)
	}
	result := Result{Progress: failCheck(ctx, run, run.plainWait(key), err)}
	if result.proceeds && run.HasObjects() {
		result.value = unappliedValue(ctx, run, result.Progress)
	}
	return result
}

// unappliedValue is the value of a step that has not applied its objects in this pass. That is what it has stored, if
// it proceeds all the same or was not due. They are read at once if they are sure to be asked for.
func unappliedValue(ctx context.Context, run *stepRun, progress Progress) value {
	if !progress.proceeds && progress.isChecked {
		return value{}
	}
	stored := lazily(ctx, func() (any, error) { return storedValue(ctx, run.pass, run.Step, included) })
	if progress.proceeds || run.isReadFromReport.Load() {
		_, _ = stored.lazy.get() // Whoever asks for the value is given the error.
	}
	return stored
}
