package pass

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/dependent/internal/mistake"
	"github.com/kubewait/kubewait/dependent/internal/panics"
	"github.com/kubewait/kubewait/dependent/internal/removal"
	"github.com/kubewait/kubewait/internal/kube"
)

// A value is what a step gives to later ones. That of an Object or Objects step is a []*inventory.Item.
type value struct {
	content any
	isKnown bool
	// lazy, unless it is nil, gets a value that is not known when it is first asked for.
	lazy *lazyValue
}

func knownValue(content any) value { return value{content: content, isKnown: true} }

type lazyValue struct {
	fetch func() (any, error)

	mu      sync.Mutex
	isDone  bool
	content any
	err     error
}

// get fetches the value the first time.
func (l *lazyValue) get() (any, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.isDone {
		l.content, l.err = l.fetch()
		l.isDone = true
	}
	return l.content, l.err
}

// ErrNoValue is dependent.ErrNoValue.
var ErrNoValue = errors.New("no value")

// unmetError says why a Wait step that is read has no value.
type unmetError string

func (e unmetError) Error() string { return string(e) }

// forAuthor copies a step's objects. It sets each copy's kind, so that what later steps derive from it is
// the same in every pass. It returns any other value as it is.
func forAuthor(source *Step, content any) any {
	items, hasObjects := content.([]*inventory.Item)
	if !hasObjects {
		return content
	}
	copies := make([]client.Object, len(items))
	for i, item := range items {
		copies[i] = kube.WithKind(item.Object().DeepCopyObject().(client.Object), source.Settings.Kind.GVK)
	}
	return copies
}

func explainValueError(source *Step, err error) error {
	switch unmet, isUnmet := errors.AsType[unmetError](err); {
	case err == nil:
		return nil
	case err == ErrNoValue: //nolint:errorlint // One that is wrapped is about another step, and is a failure here.
		return fmt.Errorf("step %q has %w in this pass", source.Name, ErrNoValue)
	case isUnmet:
		return fmt.Errorf("step %q has %w: %s", source.Name, ErrNoValue, string(unmet))
	case errors.Is(err, ErrNoValue):
		return fmt.Errorf("getting the value of step %q: %s", source.Name, err.Error())
	}
	return fmt.Errorf("getting the value of step %q: %w", source.Name, othersError{err})
}

// othersError is the failure of another step's check. It matches what that does, but does not unwrap: a RetryAfter
// in it must not pace the step that has asked, or keep that met.
type othersError struct{ cause error }

func (e othersError) Error() string        { return e.cause.Error() }
func (e othersError) Is(target error) bool { return errors.Is(e.cause, target) }
func (e othersError) As(target any) bool   { return errors.As(e.cause, target) }

// Value serves dependent.Step.Value. The value of an Object or Objects step is a []client.Object of copies.
func Value(ctx context.Context, origin *Declaration) (any, error) {
	caller, ok := ctx.Value(runKey{}).(*stepRun)
	if !ok {
		return nil, mistake.Errorf("step %q: call Value with the context given to a later step, or From after the pass",
			origin.Name)
	}
	source := caller.pass.workflow.byOrigin[origin]
	if source == nil || !caller.Node.Follows(source.Node) {
		return nil, mistake.Errorf("step %q reads the Value of %q, which does not come before it: add After",
			caller.Name, origin.Name)
	}
	content, err := valueOf(ctx, caller, source)
	if caller.Type == External || caller.Type == Wait {
		caller.inputs.Store(source, comparableForm(content))
	}
	return forAuthor(source, content), err
}

// valueOf returns the value of an earlier step. If one exists and cannot be had, the run's function fails.
func valueOf(ctx context.Context, run *stepRun, source *Step) (any, error) {
	content, err := findValue(ctx, run, source)
	if err = explainValueError(source, err); err != nil && !errors.Is(err, ErrNoValue) {
		run.missed.Store(&err)
	}
	return content, err
}

func findValue(ctx context.Context, run *stepRun, source *Step) (any, error) {
	given := run.resultOf(source)
	switch {
	case given.value.isKnown:
		return given.value.content, nil
	case run.isChangingStatus.Load():
		return nil, mistake.Errorf("read the Value before SaveStatus, and not in its function")
	case given.value.lazy != nil:
		return given.value.lazy.get()
	case !run.readsValues, given.inclusion == inactive:
		return nil, ErrNoValue
	case source.Subject != nil:
		return readWaitValue(ctx, run, source)
	case source.Type == External:
		return rememberedValue(run.pass, source)
	}
	return storedValue(ctx, run.pass, source, given.inclusion)
}

// readWaitValue checks the subject of a Wait step that has not run in this pass. If that is no longer met, as once a
// Secret has gone, the value that it last had when it was stands in.
func readWaitValue(ctx context.Context, asker *stepRun, source *Step) (content any, err error) {
	defer panics.Recover(ctx, &err)
	ctx, run := newRun(ctx, asker.pass, source.Node.Index, asker.results)
	if slices.Contains(asker.OptionalParents, source) {
		if isOff, err := isSwitchedOffInTeardown(ctx, run, map[*Step]bool{}); isOff || err != nil {
			return nil, cmp.Or(err, ErrNoValue)
		}
	}
	run.readsValues = true
	declared, err := declareSubject(ctx, run)
	var verdict condition.Verdict
	if err == nil {
		verdict, err = run.pass.workflow.waiter.Check(ctx, declared.subject)
		err = run.errorOf(err)
	}
	switch met := run.memory.checks.met; {
	case err == nil && verdict.State == condition.Met:
		return declared.value, nil
	case met != nil:
		return met.content, nil
	case err == nil:
		return nil, unmetError(verdict.Message)
	case errors.Is(err, ErrNoValue):
		return nil, unmetError(err.Error())
	}
	return nil, err
}

// lazily returns a value that is fetched when it is first asked for. ctx is that of the step which gives it.
func lazily(ctx context.Context, fetch func() (any, error)) value {
	return value{lazy: &lazyValue{fetch: func() (content any, err error) {
		defer panics.Recover(ctx, &err)
		return fetch()
	}}}
}

// storedValue reads an Object or Objects step's value from the cluster, without running it. If some of its
// objects have gone before their turn in teardown, or can no longer be read, those that it last applied stand in.
func storedValue(ctx context.Context, p *pass, step *Step, inclusion inclusion) (any, error) {
	objects, memory := &p.objects[step.Node.Index], &p.memory.steps[step.Node.Index]
	if !step.HasObjects() || inclusion == inactive || memory.isEmpty {
		return nil, ErrNoValue
	}
	err := removal.LoadRecorded(ctx, objects, p.record.Get().Namespaces(step.recorded))
	if err != nil && !memory.isUnreadable {
		return nil, err
	}
	var items []*inventory.Item
	for _, obj := range apply.StoredObjects(objects) {
		items = append(items, inventory.ItemOf(obj))
	}
	if p.isTeardown && len(items) < len(memory.lastApplied) {
		return memory.lastApplied, nil
	}
	if err != nil || step.Type == Object && len(items) == 0 {
		return nil, ErrNoValue
	}
	return items, nil
}
