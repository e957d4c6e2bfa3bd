// Package apply takes the objects of one step to their desired state, and judges them.
//
// A pass calls [Desire] with what the author's function has returned, and then applies a [Batch]. For each object,
// object.go has the order of the work:
//
//	claim    claim.go     May the step write to it?
//	render   body.go      What is to be applied?
//	compare  compare.go   Does that differ from what is stored?
//	write    send.go      Apply it, unless a [Policy] holds the write, and deal with a refusal.
//	judge    judge.go     Is it ready?
//
// Nothing is changed without proof that the workflow wrote it. All else that follows from the work, such as
// a warning or a timer, is returned as [Effects].
package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/dependent/internal/write"
)

// A Batch is the desired objects of one step, while they are applied. The step's view must have
// loaded their namespaces.
type Batch struct {
	// Objects are in the order given. There are none if desired is postponed.
	Objects []Object
	step    *Step
	desired *Desired
}

// Result is what has come of a [Batch].
type Result struct {
	Verdict condition.Verdict
	Err     error
	// IsApplied is set if every object is in its desired state, ready or not. Objects
	// then has them in the order given.
	IsApplied bool
	Objects   []*inventory.Item
	// IsInLoop is set while the same writes are needed again and again.
	IsInLoop bool
	Effects  Effects
}

// NewBatch returns one in which nothing has been applied.
func NewBatch(s *Step, desired *Desired, policies []Policy) Batch {
	b := Batch{step: s, desired: desired}
	if desired.IsPostponed {
		return b
	}
	b.Objects = make([]Object, len(desired.Unrendered))
	for i, unrendered := range desired.Unrendered {
		o := &b.Objects[i]
		*o = Object{DesiredObject: &desired.list.objects[i], step: s, policies: policies, unrendered: unrendered}
		if desired.rendered != nil {
			o.rendered = desired.rendered[i]
		}
		if state, wasRead := desired.Read[o.Key]; wasRead {
			o.readState = new(state)
		}
	}
	return b
}

// ApplyAll judges at once what is known to be as desired, and applies the rest concurrently. It goes on
// past an object that fails.
func (b *Batch) ApplyAll(ctx context.Context) {
	var rest []*Object
	for i := range b.Objects {
		if o := &b.Objects[i]; !o.judgeIfUnchanged(ctx) {
			rest = append(rest, o)
		}
	}
	if len(rest) == 0 {
		return
	}
	// Those that have met an outage go last, so that they cannot keep the others from being tried.
	slices.SortStableFunc(rest, func(a, b *Object) int { return cmp.Compare(a.memory.outages, b.memory.outages) })
	b.Apply(ctx, rest...)
}

// Apply applies some of the Objects concurrently.
func (b *Batch) Apply(ctx context.Context, objects ...*Object) {
	// Creating an object is safe with no read before it, which matters where there are many.
	readsFirst := len(objects) == 1
	errs := write.Concurrently(ctx, b.step.Semaphore, len(objects), func(i int) (err error) {
		o := objects[i]
		if o.Outcome, err = o.apply(ctx, readsFirst); write.IsOutage(err) {
			o.memory.outages++
		} else {
			o.memory.outages = 0
		}
		return err
	})
	for i, o := range objects {
		o.Err = errs[i]
	}
}

// Finish sums up the objects. err is one that is about none of them, or nil.
func (b *Batch) Finish(err error) Result {
	changes := b.step.Memory.changes
	if b.desired.IsPostponed {
		return Result{Verdict: Pending(changes.renames.cause)}
	}
	result := b.sumUp()
	result.Err = cmp.Or(err, result.Err)
	for i := range b.Objects {
		if effects := b.Objects[i].effects; effects != nil {
			result.Effects.Add(*effects)
		}
		result.IsInLoop = result.IsInLoop || b.Objects[i].memory.rewrites.isInLoop()
	}
	if changes != nil {
		b.noteDesiredChanges(changes, &result)
	}
	return result
}

func (b *Batch) sumUp() Result {
	result := Result{Objects: make([]*inventory.Item, 0, len(b.Objects))}
	sum := Tally{Kind: b.step.Kind}
	var waiting []*Object
	for i := range b.Objects {
		o := &b.Objects[i]
		switch {
		case errors.Is(o.Err, record.ErrStaleOwner), errors.Is(o.Err, ErrStoredChanged):
			return Result{Err: o.Err}
		case o.Outcome.IsQueued:
			waiting = append(waiting, o)
			continue
		case o.Err == nil && o.Outcome.Applied != nil:
			result.Objects = append(result.Objects, o.Outcome.Applied)
		}
		sum.Add(o.Key, o.Outcome.Verdict, o.Err)
	}
	result.IsApplied = len(result.Objects) == len(b.Objects)
	if len(b.Objects) == 1 { // The subject names it.
		result.Verdict, result.Err = b.Objects[0].Outcome.Verdict, b.Objects[0].Err
		return result
	}
	verdict, progress := sum.Verdict(), fmt.Sprintf("%d of %d ready", sum.met+len(waiting), len(b.Objects))
	if len(waiting) > 0 {
		progress += fmt.Sprintf(", %d yet to be changed", len(waiting))
		if sum.unmet == 0 {
			verdict = waiting[0].Outcome.Verdict
		}
	}
	result.Verdict, result.Err = Prefixed(progress, verdict), sum.Err()
	return result
}

// noteDesiredChanges is for a step whose desired has changed under one spec. It keeps a step in a loop from being
// ready, and says why the deadline of another stays.
func (b *Batch) noteDesiredChanges(changes *desiredChanges, result *Result) {
	for _, change := range result.Effects.Changes {
		changes.field = cmp.Or(cmp.Or(change.Fields...), changes.field)
	}
	isMet := result.Verdict.State == condition.Met && result.Err == nil
	switch {
	case isMet && changes.renames.isInLoop():
		result.Verdict, result.IsInLoop = Pending(changes.renames.cause), true
		result.Effects.WakeBy(changes.renames.nextAllowed())
	case isMet:
		changes.sinceReady = 0
	case changes.keepsDeadline() && !result.IsInLoop: // An object in a loop says so itself.
		result.Verdict.Message = desiredKeepsChanging(changes.field) + "; " + result.Verdict.Message
	}
}
