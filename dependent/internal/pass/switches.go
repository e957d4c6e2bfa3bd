package pass

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/dependent/internal/installed"
	"github.com/kubewait/kubewait/dependent/internal/panics"
	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/internal/engine"
)

// switchesOfRequired excludes the step if one that it requires is switched off.
func switchesOfRequired(run *stepRun) switches {
	for _, parent := range run.Required {
		if result := run.resultOf(parent); result.isOff() {
			return switches{inclusion: excluded, switchedOffBy: cmp.Or(result.switchedOffBy, parent.Name)}
		}
	}
	return switches{}
}

// askSwitches asks the step's own. With an error it is included, and must not run.
func askSwitches(ctx context.Context, run *stepRun) (switches, error) {
	if !run.HasSwitch() {
		return switches{}, nil
	}
	answers := askIfActive(ctx, run, switches{})
	if answers.isOff() {
		return answers, nil
	}
	isIncluded, err := ask(ctx, run, "IncludeWhen", run.IncludeWhen)
	if err == nil && !isIncluded {
		answers.inclusion = excluded
		return answers, nil
	}
	return answers, cmp.Or(answers.activeErr, err)
}

// askBeforeDeleting asks whether an excluded step is active, unless that has been done. No step has a value
// then, so a function that needs one counts as true.
func askBeforeDeleting(ctx context.Context, run *stepRun, answers switches) switches {
	if answers.inclusion != excluded || answers.isActiveAsked {
		return answers
	}
	answers = askIfActive(ctx, run, answers)
	if errors.Is(answers.activeErr, ErrNoValue) {
		answers.activeErr = nil
	}
	return answers
}

// askIfActive adds the answers of IfInstalled and ActiveWhen.
func askIfActive(ctx context.Context, run *stepRun, answers switches) switches {
	isActive := true
	var err error
	if run.IfInstalled {
		isActive, answers.isKindGone, err = askIfInstalled(ctx, run)
	}
	if isActive {
		isActive, err = ask(ctx, run, "ActiveWhen", run.ActiveWhen)
	}
	answers.isActiveAsked, answers.activeErr = true, err
	if !isActive && err == nil {
		answers.inclusion = inactive
	}
	return answers
}

// ask calls the function of a builder. One that is nil says yes.
func ask(
	ctx context.Context, run *stepRun, builder string, f func(context.Context, client.Object) (bool, error),
) (answer bool, err error) {
	defer panics.Recover(ctx, &err)
	if f == nil {
		return true, nil
	}
	err = engine.CallWithin(ctx, cmp.Or(run.Wait.CheckTimeout, engine.DefaultCheckTimeout),
		func(ctx context.Context) (err error) {
			answer, err = f(ctx, run.pass.shownOwner())
			return err
		})
	if err = run.errorOf(err); err != nil {
		return false, fmt.Errorf("%s: %w", builder, err)
	}
	return answer, nil
}

// askIfInstalled needs proof that a kind has gone before it lets that switch other steps off. isGone
// is set for a kind that is missing, and of which the step may have had objects.
func askIfInstalled(ctx context.Context, run *stepRun) (isInstalled, isGone bool, err error) {
	p, gvk := run.pass, run.Settings.Kind.GVK
	presence, err := p.findKind(ctx, gvk, !run.memory.kindWasMissing || p.isTeardown)
	if err != nil {
		return false, false, fmt.Errorf("IfInstalled: %w", err)
	}
	run.memory.kindWasMissing = presence != installed.Present
	switch {
	case presence == installed.Present || !run.isRecorded():
		return presence == installed.Present, false, nil
	case presence == installed.Absent || run.memory.sawObjectsGo: // Deleting a CRD deletes its objects first.
		p.record.Update(func(r *record.Record) { r.SetEmpty(run.recorded) })
	case len(run.Node.Children) > 0 && !p.isTeardown:
		run.memory.kindWasMissing = false
		return false, false, fmt.Errorf("IfInstalled: %s is not served, and without the right to get its CRD the operator "+
			"cannot tell whether it is gone for good: grant get and list on customresourcedefinitions and get on "+
			"apiservices, or install the kind again", gvk.GroupKind())
	}
	return false, true, nil
}

// isSwitchedOffInTeardown reports whether a living owner would have the step, or one that it requires, switched off.
// No step has a value, so a function that needs one counts as switched on. asked has the steps that need no asking.
func isSwitchedOffInTeardown(ctx context.Context, run *stepRun, asked map[*Step]bool) (bool, error) {
	asked[run.Step] = true
	if own := run.resultOf(run.Step); own.inclusion == inactive || own.activeErr != nil {
		return own.inclusion == inactive, own.activeErr
	}
	for _, parent := range run.Required {
		if asked[parent] {
			continue
		}
		parentCtx, parentRun := newRun(ctx, run.pass, parent.Node.Index, run.results)
		if isOff, err := isSwitchedOffInTeardown(parentCtx, parentRun, asked); isOff || err != nil {
			return isOff, err
		}
	}
	isIncluded, err := ask(ctx, run, "IncludeWhen", run.IncludeWhen)
	if errors.Is(err, ErrNoValue) {
		return false, nil
	}
	return err == nil && !isIncluded, err
}

// askIfRetained brings the step's memory and its objects up to date with RetainWhen. After an error they keep the
// last answer.
func askIfRetained(ctx context.Context, run *stepRun) error {
	if run.RetainWhen == nil {
		return nil
	}
	run.memory.savesBeforeAnswer = countSaves(run.pass)
	isRetained, err := ask(ctx, run, "RetainWhen", run.RetainWhen)
	if err == nil {
		run.memory.isRetained, run.objects.Retain = isRetained, isRetained
	}
	return err
}

// isRetainAnswerOutdated reports whether a later step has called SaveStatus since RetainWhen was asked in this pass.
func isRetainAnswerOutdated(run *stepRun) bool {
	return run.RetainWhen != nil && !slices.Contains(run.pass.record.Get().Teardown.Finished, run.Name) &&
		countSaves(run.pass) > run.memory.savesBeforeAnswer
}

// askIfRetainedWhileOff asks no more once teardown has let the step's resources go, since what the function
// reads may be the next to go. Nor does it ask for a step that has none.
func askIfRetainedWhileOff(ctx context.Context, run *stepRun) error {
	switch rec := run.pass.record.Get(); {
	case run.RetainWhen == nil, slices.Contains(rec.Unstarted, run.Name):
		return nil
	case slices.Contains(rec.Teardown.Finished, run.Name):
		isRetained := slices.Contains(rec.Teardown.Retained, run.Name)
		run.memory.isRetained, run.objects.Retain = isRetained, isRetained
		return nil
	}
	if err := saveStatus(ctx, run.pass); err != nil { // The function must see what an earlier pass could not save.
		return err
	}
	run.readsValues = true
	return askIfRetained(ctx, run)
}
