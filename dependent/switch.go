package dependent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
)

// A standing says whether a step is part of the workflow in this pass.
type standing int

const (
	// included is also that of a step whose switches have not been asked, or have failed.
	included standing = iota
	// excluded is that of a step that is to be deleted: by IncludeWhen, with a step that it requires, or in teardown.
	excluded
	// inactive is that of a step that is left as it is.
	inactive
)

// switched is what a step's switches have said in one pass.
type switched struct {
	standing standing
	// excludedBy names the earlier step that took this one with it, if any.
	excludedBy string
	// activeErr is why it is not known whether an excluded step is active, and so may be deleted.
	activeErr error
	// isActiveAsked is set once ActiveWhen and IfInstalled have been asked.
	isActiveAsked bool
}

func (s *switched) isOff() bool { return s.standing != included }

// followSwitchedOff excludes the step if one that it requires is switched off, and reports whether that is so.
func (r *stepRun) followSwitchedOff() bool {
	for _, parent := range r.step.required {
		if before := r.pass.runOf(parent); before.isOff() {
			r.standing, r.excludedBy = excluded, cmp.Or(before.excludedBy, parent.name)
			return true
		}
	}
	return false
}

// askSwitches sets the step's standing by its own switches.
func (r *stepRun) askSwitches(ctx context.Context) error {
	if !r.step.hasSwitch() {
		return nil
	}
	activeErr := r.askActive(ctx)
	if r.isOff() {
		return nil
	}
	isIncluded, err := r.isIncluded(ctx)
	if err == nil && !isIncluded {
		r.standing, r.activeErr = excluded, activeErr
		return nil
	}
	return cmp.Or(activeErr, err)
}

// askActiveOfExcluded is asked before a step is deleted. No step has a value then, so a function that needs one counts as true.
func (r *stepRun) askActiveOfExcluded(ctx context.Context) {
	if r.standing != excluded || r.isActiveAsked {
		return
	}
	if err := guard(ctx, func() error { return r.askActive(r.context(ctx)) }); !errors.Is(err, ErrNoValue) {
		r.activeErr = err
	}
}

func (r *stepRun) isIncluded(ctx context.Context) (bool, error) {
	if r.step.includeWhen == nil {
		return true, nil
	}
	isIncluded, err := r.step.includeWhen(ctx, r.pass.shown)
	if err = cmp.Or(err, r.missedValue()); err != nil {
		return false, fmt.Errorf("IncludeWhen: %w", err)
	}
	return isIncluded, nil
}

func (r *stepRun) askActive(ctx context.Context) error {
	r.isActiveAsked = true
	isActive := true
	var err error
	if r.step.ifInstalled {
		if isActive, err = r.isInstalled(ctx); err != nil {
			return fmt.Errorf("IfInstalled: %w", err)
		}
	}
	if r.step.activeWhen != nil && isActive {
		isActive, err = r.step.activeWhen(ctx, r.pass.shown)
		if err = cmp.Or(err, r.missedValue()); err != nil {
			return fmt.Errorf("ActiveWhen: %w", err)
		}
	}
	if !isActive {
		r.standing = inactive
	}
	return nil
}

// isInstalled needs proof that a kind has gone before it lets that switch other steps off.
func (r *stepRun) isInstalled(ctx context.Context) (bool, error) {
	p, gvk := r.pass, r.step.objects.Kind.GVK
	found, err := p.workflow.presenceOf(ctx, gvk, !r.memory.kindWasMissing || p.teardown, p.isPlan)
	if err != nil {
		return false, err
	}
	if r.memory.kindWasMissing = found != installed; found == installed || !p.owner.has(r.step.recorded) {
		return found == installed, nil
	}
	// Deleting a CRD deletes its objects first, so having seen them go is proof too.
	switch isProven := found == notInstalled || r.memory.sawObjectsGo; {
	case isProven:
		p.owner.update(func(record *record) { record.empty(r.step.recorded) })
	case len(r.step.children) > 0 && !p.teardown:
		r.memory.kindWasMissing = false
		return false, fmt.Errorf("%s is not served, and without the right to get its CRD the operator cannot tell whether it is gone for good: "+
			"grant get and list on customresourcedefinitions and get on apiservices, or install the kind again", gvk.GroupKind())
	}
	p.sayOnce(ctx, "missing "+r.step.name, fmt.Sprintf(
		"Step %s is inactive, as its kind is no longer served: if the CRD still exists, its objects are left in place", r.step.name))
	return false, nil
}
