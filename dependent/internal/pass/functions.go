package pass

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/marks"
	"github.com/kubewait/kubewait/dependent/internal/mistake"
	"github.com/kubewait/kubewait/dependent/internal/panics"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/engine"
	"github.com/kubewait/kubewait/waitfor"
)

// emptyKey stands for a Key that is "", which to a wait would mean the generation.
const emptyKey = "(empty)"

// applyFunctionStep runs an External, Wait, Computed or Do step.
func applyFunctionStep(ctx context.Context, run *stepRun) Result {
	key, err := waitKeyOf(ctx, run)
	if err != nil {
		return failBeforeWait(ctx, run, run.memory.waitKey, err)
	}
	declared, err := declareSubject(ctx, run)
	if err == nil {
		err = run.pass.record.AddStep(ctx, run.recorded, nil, false)
	}
	if err != nil {
		return failBeforeWait(ctx, run, key, err)
	}
	// Only after a first pass can it be known that the author reads the value from the report.
	isOnlyVerdictRead := run.memory.hasRun && !run.pass.workflow.isReadWhileUnready(run.Step)
	run.memory.noteRun(key)
	outdateOnNewInputs(ctx, run)
	var result Result
	switch run.Type {
	case External:
		result = ensureExternal(ctx, run, key)
	case Wait, Computed:
		result = awaitSubject(ctx, run, key, declared, isOnlyVerdictRead)
	default:
		result = doOnce(ctx, run, key)
	}
	result.isApplied = result.latest.isKnown || result.proceeds
	return result
}

// waitKeyOf returns what the step's Key gives, or "" if it has none.
func waitKeyOf(ctx context.Context, run *stepRun) (key string, err error) {
	defer panics.Recover(ctx, &err)
	if run.Key == nil {
		return "", nil
	}
	return cmp.Or(run.Key(run.pass.shownOwner()), emptyKey), nil
}

// declaredSubject is what the function of a Wait step has returned. A check of the subject may fill the value in.
type declaredSubject struct {
	value   any
	subject waitfor.Subject
}

// declareSubject calls the function of a Wait step, and checks its subject for mistakes. It does nothing for any other.
func declareSubject(ctx context.Context, run *stepRun) (declared declaredSubject, err error) {
	defer panics.Recover(ctx, &err)
	if run.Subject == nil {
		return declared, nil
	}
	err = engine.CallWithin(ctx, run.checkTimeout(), func(ctx context.Context) (err error) {
		declared.value, declared.subject, err = run.Subject(ctx, run.pass.shownOwner())
		return err
	})
	if err = run.errorOf(err); err != nil {
		return declared, err
	}
	return declared, mistake.Mark(run.ReadyWait(declared.subject, "").Validate())
}

// awaitSubject runs the wait of a Wait step.
func awaitSubject(
	ctx context.Context, run *stepRun, key string, declared declaredSubject, isOnlyVerdictRead bool,
) Result {
	waits := run.pass.waits
	wait := run.ReadyWait(waits.StepSubject(declared.subject, isOnlyVerdictRead), key)
	setSummaryBeforePoll(run, wait, waitfor.ReasonWaiting)
	result := withValues(ctx, run, Result{Progress: progressOf(run, waits.Until(ctx, wait))},
		knownValue(declared.value), recheck{declared.subject, func() any { return declared.value }})
	if result.proceeds { // A Probe may have passed over a value that could not be read.
		result.fail(run.Name, run.errorOf(nil))
	}
	return result
}

// ensureExternal calls Ensure whenever the wait of an External step is due.
func ensureExternal(ctx context.Context, run *stepRun, key string) (result Result) {
	var own value
	ensure := func(ctx context.Context, owner client.Object) (condition.Verdict, error) {
		content, verdict, err := run.Ensure(ctx, owner)
		err = run.errorOf(err)
		if hasAnswered := err == nil || failureIn(err) == nil && verdict.State != condition.Unknown; hasAnswered {
			own = knownValue(content)
		}
		return verdict, err
	}
	isChange := !wasReadyForSpec(run)
	result = callUntilMet(ctx, run, ensure, run.ReadyWait(waitfor.Subject{}, key), waitfor.ReasonWaiting)
	if !isChange {
		result.effects.Changes = nil
	}
	again := waitfor.Probe(run.Name, func(ctx context.Context) (condition.Verdict, error) {
		return call(ctx, run, ensure)
	})
	result = withValues(ctx, run, result, own, recheck{again, func() any { return own.content }})
	if run.Wait.OnTimeout == waitfor.Proceed() {
		withholdUnreadyValue(ctx, run, &result)
	}
	return result
}

// withholdUnreadyValue is for an External step with the Proceed policy. Once that has been ready, later steps get only
// a value with which it was. If a restart has lost that, they get an error, and their objects stay as they are.
func withholdUnreadyValue(ctx context.Context, run *stepRun, result *Result) {
	rec := run.pass.record
	if (result.State == Ready || run.prior.Reason == waitfor.ReasonMet) && rec.SetWasReady(run.Name, true) {
		result.fail(run.Name, rec.SaveIfPossible(ctx, false))
	}
	if result.State == Released && run.memory.checks.met == nil && slices.Contains(rec.Get().WasReady, run.Name) {
		result.value = lazily(ctx, func() (any, error) {
			return nil, errors.New("a restart has lost it, and there is none until that step is ready again")
		})
	}
}

// wasReadyForSpec reports whether the step was ready for this spec before the pass. Ensure is called all
// the same, but is then not taken for a change.
func wasReadyForSpec(run *stepRun) bool {
	state := lastStateOf(run)
	return state.Reason == waitfor.ReasonMet && state.Generation == run.pass.shared.Generation
}

// lastStateOf returns the condition that speaks for the step at the start of the pass.
func lastStateOf(run *stepRun) *decide.State {
	if run.prior.Reason == "" && run.pass.workflow.config.OnlyHoldingSteps && run.isRecorded() {
		return &run.pass.priorSummary // A ready step has no condition of its own then.
	}
	return run.prior
}

// doOnce runs a Do step. Its end is in the record as well as in its condition, since either can be lost alone.
func doOnce(ctx context.Context, run *stepRun, key string) Result {
	current, f := workOf(run, key), run.Call
	isRecorded := current.isRecorded(run)
	if isRecorded || run.memory.finishedWork == current {
		f = nil
	}
	result := callUntilMet(ctx, run, f, run.ReadyWait(waitfor.Subject{}, current.waitKey), waitfor.ReasonWaiting)
	// The record is written before the status. A kill between the two would lose what OnReport makes of the work, so
	// with OnReport the record gets it only once a pass has saved those fields. Memory has it until then.
	isCalledNow := f != nil && result.isChecked
	isReported := run.pass.workflow.getOnReport() == nil || !isCalledNow && run.pass.memory.isReportSaved
	switch {
	case isRecorded:
	case result.State == Ready && isReported:
		run.pass.record.SetDone(run.Name, current.recordedKey)
		run.memory.finishedWork = work{}
	case result.State == Ready:
		run.memory.finishedWork, result.effects.wakeAfter = current, recheckUnwatched
	case f != nil:
		run.pass.record.SetDone(run.Name, "")
		run.memory.finishedWork = work{}
	}
	result.value, result.latest = knownValue(struct{}{}), knownValue(struct{}{})
	return result
}

// work is that of a Do step under one key.
type work struct{ waitKey, recordedKey string }

func (w work) isRecorded(run *stepRun) bool {
	return run.pass.record.Get().Done[run.Name] == w.recordedKey
}

func workOf(run *stepRun, key string) work {
	w := work{waitKey: key, recordedKey: marks.ShortHash([]byte(key))}
	if key == "" {
		w.recordedKey = fmt.Sprint("generation ", engine.Generation(run.pass.owner))
	}
	// A status that was restored too must not say that void work is done. The key then outlasts a lost record.
	ofThisOwner := w.recordedKey + " " + string(run.pass.shared.Owner.UID)
	if run.isWorkVoid() || run.prior.KeyHash == engine.KeyHash(ofThisOwner) {
		w.waitKey = ofThisOwner
	}
	return w
}

// An action is the function of a Do or OnDelete step, or Ensure or Delete.
type action = func(context.Context, client.Object) (condition.Verdict, error)

// callUntilMet calls f whenever the wait is due, but never for an owner from a stale cache. f is nil if its
// work is done.
func callUntilMet(
	ctx context.Context, run *stepRun, f action, options engine.Wait, summaryReason string,
) (result Result) {
	wait := openWait(ctx, run, options, engine.OpenOptions{Subject: run.Name, IsOutside: run.Type == External},
		summaryReason)
	for wait.Next() {
		if f == nil {
			wait.setVerdict(apply.Met("it has finished earlier"), nil)
			continue
		}
		if err := prepareCall(wait.Context(), run.pass); err != nil {
			wait.setVerdict(condition.Verdict{}, err)
			continue
		}
		result.effects.Changes = changeOf(run, apply.Run, "")
		wait.setVerdict(call(wait.Context(), run, f))
	}
	result.Progress = wait.close()
	return result
}

// call calls a function of the step that gives a verdict.
func call(ctx context.Context, run *stepRun, f action) (verdict condition.Verdict, err error) {
	defer panics.Recover(ctx, &err)
	verdict, err = f(context.WithValue(ctx, maySaveKey{}, run), run.pass.shownOwner())
	return verdict, run.errorOf(err)
}

// changeOf returns one change that is about the step as a whole.
func changeOf(run *stepRun, action apply.Action, reason string) []apply.Change {
	return []apply.Change{{Step: run.Name, Action: action, Kind: run.Settings.Kind.GVK, Reason: reason}}
}
