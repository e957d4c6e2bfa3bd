package pass

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/internal/engine"
	"github.com/kubewait/kubewait/waitfor"
)

// An External or Wait step gets its value from its checks, and a pass may make none. This file has what is remembered
// of them instead.

// checkMemory is what is left of a step's checks.
type checkMemory struct {
	// latest is the value of the last check, and met that of the last one that has made the step ready.
	latest, met *checkedValue
	// inputs has the values that the last check has read.
	inputs map[*Step]any
	// recheck is nil unless a lost value is being fetched again. It is large, and few steps ever need it.
	recheck *engine.Recheck
}

type checkedValue struct {
	content    any
	waitKey    string
	generation int64
}

// isCurrent reports whether the value, which may be nil, is for the key that the step has in this pass.
func (v *checkedValue) isCurrent(run *stepRun) bool {
	return v != nil && v.waitKey == run.memory.waitKey && (v.waitKey != "" || v.generation == run.pass.shared.Generation)
}

// rememberedValue returns what an External step has last given later steps, with no check. That is its value when it
// was ready. Only the Proceed policy lets later steps run with another.
func rememberedValue(p *pass, step *Step) (any, error) {
	switch m := &p.memory.steps[step.Node.Index].checks; {
	case m.met != nil:
		return m.met.content, nil
	case m.latest != nil && step.Wait.OnTimeout == waitfor.Proceed() &&
		!slices.Contains(p.record.Get().WasReady, step.Name):
		return m.latest.content, nil
	}
	return nil, ErrNoValue
}

// keep takes in the value of a check.
func (m *checkMemory) keep(run *stepRun, content any, isReady bool) {
	m.latest = &checkedValue{content, run.memory.waitKey, run.pass.shared.Generation}
	if isReady {
		m.met, m.recheck = m.latest, nil
	}
}

// A recheck gets a step's value again, after a restart has lost it.
type recheck struct {
	subject waitfor.Subject
	// content returns the value once the subject has been checked.
	content func() any
}

// withValues returns the result of a step that has had its wait. own is what this pass's check has given, if anything.
func withValues(ctx context.Context, run *stepRun, result Result, own value, again recheck) Result {
	m, isReady := &run.memory.checks, result.State == Ready
	if result.isChecked {
		m.inputs = inputsOf(run)
		if own.isKnown {
			m.keep(run, own.content, isReady)
		}
	}
	if m.latest.isCurrent(run) {
		result.latest = knownValue(m.latest.content)
	}
	switch {
	case m.met.isCurrent(run), m.met != nil && !isReady:
		result.value = knownValue(m.met.content)
	case !result.proceeds: // A later step's Delete may ask, and must not be given what an unmet check has left.
	case result.isChecked || !isReady && result.latest.isKnown:
		result.value = result.latest
	default:
		result.value = lazily(ctx, func() (any, error) { return fetchValue(ctx, run, again, isReady) })
	}
	return result
}

// fetchValue makes one more check, at the pace of the step's own.
func fetchValue(ctx context.Context, run *stepRun, again recheck, isReady bool) (any, error) {
	if run.Type == External {
		if err := prepareCall(ctx, run.pass); err != nil {
			return nil, err
		}
	}
	m := &run.memory.checks
	if m.recheck == nil {
		m.recheck = &engine.Recheck{}
	}
	if err := run.pass.waits.Recheck(ctx, run.ReadyWait(again.subject, ""), m.recheck); err != nil {
		return nil, err
	}
	m.keep(run, again.content(), isReady)
	m.inputs = inputsOf(run)
	return m.latest.content, nil
}

func inputsOf(run *stepRun) (inputs map[*Step]any) {
	for source, content := range run.inputs.Range {
		if inputs == nil {
			inputs = map[*Step]any{}
		}
		inputs[source.(*Step)] = content
	}
	return inputs
}

// outdateOnNewInputs has a ready step checked in this pass if a value that its last check has read has changed.
func outdateOnNewInputs(ctx context.Context, run *stepRun) {
	if run.prior.Reason != waitfor.ReasonMet || run.Wait.Once {
		return
	}
	for source, before := range run.memory.checks.inputs {
		content, err := findValue(ctx, run, source)
		isKnown := err == nil || errors.Is(err, ErrNoValue)
		if isKnown && !reflect.DeepEqual(comparableForm(content), before) {
			run.pass.waits.Outdate(run.Name)
			return
		}
	}
}

// comparableForm puts the versions of a step's objects in their place. It returns any other value as it is.
func comparableForm(content any) any {
	items, hasObjects := content.([]*inventory.Item)
	if !hasObjects {
		return content
	}
	versions := make([]string, len(items))
	for i, item := range items {
		obj := item.Object()
		versions[i] = obj.GetName() + " " + obj.GetResourceVersion()
	}
	return versions
}
