package pass

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/marks"
	"github.com/kubewait/kubewait/dependent/internal/panics"
	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/engine"
	"github.com/kubewait/kubewait/waitfor"
)

// emptyKey stands for a Key that is "", which to a wait would mean the generation.
const emptyKey = "(empty)"

// applyFunctionStep runs an External, Wait or Do step.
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
	var result Result
	switch run.Type {
	case External:
		result = ensureExternal(ctx, run, key)
	case Wait:
		result = awaitSubject(ctx, run, key, declared, isOnlyVerdictRead)
	default:
		result = doOnce(ctx, run, key)
	}
	result.isApplied = result.value.isKnown || result.proceeds
	return result
}

// waitKeyOf returns what the step's Key gives, or "" if it has none.
func waitKeyOf(ctx context.Context, run *stepRun) (key string, err error) {
	defer panics.Recover(ctx, &err)
	if run.Key == nil {
		return "", nil
	}
	return cmp.Or(run.Key(run.pass.shownOwner), emptyKey), nil
}

// declaredSubject is what the function of a Wait step has returned. A check of the subject may fill the value in.
type declaredSubject struct {
	value   any
	subject waitfor.Subject
}

// declareSubject calls the function of a Wait step, and checks its subject for mistakes. It does nothing for any other.
func declareSubject(ctx context.Context, run *stepRun) (declared declaredSubject, err error) {
	defer panics.Recover(ctx, &err)
	if run.Type != Wait {
		return declared, nil
	}
	declared.value, declared.subject, err = run.Subject(ctx, run.pass.shownOwner)
	if err = run.errorOf(err); err != nil {
		return declared, err
	}
	return declared, run.ReadyWait(declared.subject, "").Validate()
}

// awaitSubject runs the wait of a Wait step.
func awaitSubject(
	ctx context.Context, run *stepRun, key string, declared declaredSubject, isOnlyVerdictRead bool,
) Result {
	waits := run.pass.waits
	wait := run.ReadyWait(waits.StepSubject(declared.subject, isOnlyVerdictRead), key)
	setSummaryBeforePoll(run, wait, waitfor.ReasonWaiting)
	progress := progressOf(run, waits.Until(ctx, wait))
	// Later steps must not get an empty value in place of one that a check has filled in.
	fetch := func(ctx context.Context) (any, error) {
		verdict, err := run.pass.workflow.waiter.Check(ctx, declared.subject)
		if isUnmetNow := progress.State == Ready && verdict.State != condition.Met; err == nil && isUnmetNow {
			err = errors.New(verdict.Message)
		}
		return declared.value, err
	}
	result := Result{Progress: progress, value: carryValue(run, progress, knownValue(declared.value), fetch)}
	if result.proceeds { // A Probe may have passed over a value that could not be read.
		result.fail(run.Name, run.errorOf(nil))
	}
	return result
}

// ensureExternal calls Ensure whenever the wait of an External step is due.
func ensureExternal(ctx context.Context, run *stepRun, key string) (result Result) {
	isChange := !wasReadyForSpec(run)
	wait := openWait(ctx, run, run.ReadyWait(waitfor.Subject{}, key), engine.OpenOptions{Subject: run.Name},
		waitfor.ReasonWaiting)
	for wait.Next() {
		content, verdict, err := callEnsure(wait.Context(), run)
		if isChange && !errors.Is(err, record.ErrStaleOwner) {
			result.effects.Changes = changeOf(run, apply.Run, "")
		}
		if failureIn(err) == nil {
			result.value = knownValue(content)
		}
		wait.setVerdict(verdict, err)
	}
	result.Progress = wait.close()
	result.value = carryValue(run, result.Progress, result.value, func(ctx context.Context) (any, error) {
		content, _, err := callEnsure(ctx, run)
		return content, failureIn(err)
	})
	return result
}

// callEnsure never does so for an owner from a stale cache.
func callEnsure(ctx context.Context, run *stepRun) (content any, verdict condition.Verdict, err error) {
	defer panics.Recover(ctx, &err)
	if err := run.pass.record.Confirm(ctx); err != nil {
		return nil, verdict, err
	}
	content, verdict, err = run.Ensure(ctx, run.pass.shownOwner)
	return content, verdict, run.errorOf(err)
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
	work := workOf(run, key)
	f := run.Call
	if work.isDone {
		f = nil
	}
	result := callUntilMet(ctx, run, f, run.ReadyWait(waitfor.Subject{}, work.waitKey), waitfor.ReasonWaiting)
	switch {
	case result.State == Ready:
		run.pass.record.SetDone(run.Name, work.recordedKey)
	case !work.isDone:
		run.pass.record.SetDone(run.Name, "")
	}
	result.value = knownValue(struct{}{})
	return result
}

// work is that of a Do step under one key.
type work struct {
	waitKey, recordedKey string
	isDone               bool
}

func workOf(run *stepRun, key string) work {
	w := work{waitKey: key, recordedKey: marks.ShortHash([]byte(key))}
	if key == "" {
		w.recordedKey = fmt.Sprint("generation ", engine.Generation(run.pass.owner))
	}
	if run.isWorkVoid() { // A status that was restored too must not say that it is done.
		w.waitKey = w.recordedKey + " " + string(run.pass.shared.Owner.UID)
	}
	w.isDone = run.pass.record.Get().Done[run.Name] == w.recordedKey
	return w
}

// An action is the function of a Do or OnDelete step, or Delete.
type action = func(context.Context, client.Object) (condition.Verdict, error)

// callUntilMet calls f whenever the wait is due, but never for an owner from a stale cache. f is nil if its
// work is done.
func callUntilMet(
	ctx context.Context, run *stepRun, f action, options engine.Wait, summaryReason string,
) (result Result) {
	wait := openWait(ctx, run, options, engine.OpenOptions{Subject: run.Name}, summaryReason)
	for wait.Next() {
		if f == nil {
			wait.setVerdict(apply.Met("it has finished earlier"), nil)
			continue
		}
		if err := run.pass.record.Confirm(wait.Context()); err != nil {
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
	verdict, err = f(ctx, run.pass.shownOwner)
	return verdict, run.errorOf(err)
}

// changeOf returns one change that is about the step as a whole.
func changeOf(run *stepRun, action apply.Action, reason string) []apply.Change {
	return []apply.Change{{Step: run.Name, Action: action, Kind: run.Settings.Kind.GVK, Reason: reason}}
}

// carryValue returns the value of a step that has had its wait. own is what this pass has got, if anything. Where the
// check was skipped or has failed, that of the last one stands in. After a restart, fetch makes one more.
func carryValue(run *stepRun, progress Progress, own value, fetch func(context.Context) (any, error)) value {
	key, generation, last := run.memory.waitKey, run.pass.shared.Generation, run.memory.lastValue
	switch {
	case progress.isChecked && own.isKnown:
		run.memory.lastValue = &lastValue{own.content, key, generation}
	case last != nil && last.waitKey == key && (key != "" || last.generation == generation):
		return knownValue(last.content)
	case !progress.isChecked && progress.proceeds:
		return run.lazily(func(ctx context.Context) (any, error) {
			content, err := fetch(ctx)
			if err == nil {
				run.memory.lastValue = &lastValue{content, key, generation}
			}
			return content, err
		})
	}
	return own
}
