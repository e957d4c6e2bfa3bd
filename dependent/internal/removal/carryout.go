package removal

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/inventory"
	"github.com/kubewait/kubewait/dependent/internal/panics"
	"github.com/kubewait/kubewait/dependent/internal/policy"
	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/dependent/internal/write"
)

// readsBeforeList is how many deletions are checked one by one. One list checks any more.
const readsBeforeList = 2

// Result is what has come of the decisions on one step's objects.
type Result struct {
	// Verdict is Met once nothing is left to do.
	Verdict condition.Verdict
	Err     error
	// Changes has each deletion, and Kept the objects that have been left in place.
	Changes []apply.Change
	Kept    []Decided
}

// CarryOut acts on the decisions for a step's objects, as its view has them now. It does not wait for them to go.
func CarryOut(ctx context.Context, survey *Survey, step *SurveyedStep) (result Result) {
	defer panics.Recover(ctx, &result.Err)
	if step.Err != nil {
		return Result{Err: step.Err}
	}
	s, due := step.Objects, stillDue(step, survey.Decided(step))
	work := &removing{step: s, sum: apply.Tally{Kind: s.Kind}}
	if s.OneAtATime {
		work.actOneByOne(ctx, due, survey.record.Get().Jobs)
	} else {
		work.actTogether(ctx, due)
	}
	result = Result{Verdict: work.sum.Verdict(), Err: work.sum.Err(), Changes: work.changes}
	if work.isPostponed {
		result.Verdict, result.Err = apply.Pending("another member is not ready"), work.postponedErr
	}
	for _, d := range slices.Backward(due) {
		switch {
		case result.Err != nil:
		case d.Disposal == KeepWithOwner, d.Disposal == KeepForGood:
			result.Kept = append(result.Kept, d)
		case d.Disposal == Undecided && result.Verdict.State == condition.Met:
			name := s.Kind.Describe(client.ObjectKeyFromObject(d.Object))
			result.Verdict = apply.Pending(fmt.Sprintf("%s stays for now, because %s", name, d.Reason))
		}
	}
	return result
}

// PlanDeletions is CarryOut for a plan, and for an External step too. It makes all of the step's deletions at once, and
// does nothing else. An object that is undecided gets the action Unknown.
func PlanDeletions(ctx context.Context, survey *Survey, step *SurveyedStep) ([]apply.Change, error) {
	decided := survey.Decided(step)
	switch {
	case step.Err != nil || !survey.HasWork(step):
		return nil, step.Err
	case step.Objects != nil:
	case decided[0].Disposal == Delete && survey.record.Get().Has(step.Recorded):
		return []apply.Change{{Step: step.Name, Action: apply.Delete, Reason: decided[0].Reason}}, nil
	default:
		return nil, nil
	}
	work := &removing{step: step.Objects, sum: apply.Tally{Kind: step.Objects.Kind}}
	due := stillDue(step, decided)
	for i, err := range work.actOnEach(ctx, due, deleteIfDecided) {
		work.sum.Add(client.ObjectKeyFromObject(due[i].Object), apply.Met(""), err)
		if due[i].Disposal == Undecided {
			work.addChange(apply.Unknown, due[i])
		}
	}
	return work.changes, work.sum.Err()
}

// stillDue returns the decisions on objects that are not wanted and still there, each with the object as the view has
// it now. They are in the order in which they go: those that are terminating, and then the others, last first.
func stillDue(step *SurveyedStep, decided []Decided) (due []Decided) {
	for _, d := range decided {
		if d.Disposal == Wanted || step.IsInactive && d.Disposal == Delete {
			continue
		}
		live := step.Objects.View.Get(client.ObjectKeyFromObject(d.Object))
		if live != nil && live.GetUID() == d.Object.GetUID() {
			due = append(due, Decided{live, d.Decision})
		}
	}
	rank := func(d Decided) int {
		if d.Object.GetDeletionTimestamp() == nil {
			return 1
		}
		return 0
	}
	slices.SortFunc(due, func(a, b Decided) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), step.Objects.Compare(b.Object, a.Object))
	})
	return due
}

// removing gathers what comes of the work on one step's objects.
type removing struct {
	step    *apply.Step
	sum     apply.Tally
	changes []apply.Change
	// isPostponed is set if OneAtATime holds the next deletion. postponedErr is why it could not tell
	// otherwise, or nil.
	isPostponed  bool
	postponedErr error
}

// actOneByOne deletes one object at a time, and each only while all that the step wants are ready.
func (r *removing) actOneByOne(ctx context.Context, due []Decided, jobEnds record.JobEnds) {
	r.actTogether(ctx, slices.DeleteFunc(slices.Clone(due), func(d Decided) bool { return d.Disposal == Delete }))
	for i, d := range due {
		if d.Disposal != Delete || r.sum.Verdict().State != condition.Met || r.sum.Err() != nil {
			continue
		}
		if d.Object.GetDeletionTimestamp() == nil {
			if areReady, err := policy.AreAllReady(ctx, r.step, jobEnds); !areReady {
				r.isPostponed, r.postponedErr = true, err
				return
			}
		}
		r.actTogether(ctx, due[i:i+1])
	}
}

// actTogether acts on the objects, and then judges whether those that are to be deleted have gone.
func (r *removing) actTogether(ctx context.Context, due []Decided) {
	s, errs := r.step, r.actOnEach(ctx, due, cleanAndDelete)
	// The reply to a deletion does not say whether an object that the view still has is gone, or only terminating.
	var deleted []client.ObjectKey
	for i, d := range due {
		key := client.ObjectKeyFromObject(d.Object)
		if errs[i] == nil && d.Disposal == Delete && d.Object.GetDeletionTimestamp() == nil && s.View.Peek(key) != nil {
			deleted = append(deleted, key)
		}
	}
	readErr := readAgain(ctx, s.View, deleted)
	for i, d := range due {
		key, verdict, err := client.ObjectKeyFromObject(d.Object), apply.Met(""), errs[i]
		live := s.View.Get(key)
		if err == nil && d.Disposal == Delete && live != nil && live.GetUID() == d.Object.GetUID() {
			verdict, err = s.JudgeDeletion(live), readErr
		}
		r.sum.Add(key, verdict, err)
	}
}

func readAgain(ctx context.Context, view *inventory.View, keys []client.ObjectKey) error {
	if len(keys) > readsBeforeList {
		return view.Reload(ctx)
	}
	for _, key := range keys {
		if _, err := view.Read(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

// actOnEach returns the error of each object.
func (r *removing) actOnEach(ctx context.Context, due []Decided, dispose disposer) []error {
	s, isDeleted := r.step, make([]bool, len(due))
	errs := write.Concurrently(ctx, s.Semaphore, len(due), func(i int) (err error) {
		isDeleted[i], err = actOnOne(ctx, s, due[i], dispose)
		return err
	})
	for i, d := range due {
		if isDeleted[i] {
			r.addChange(apply.Delete, d)
		}
	}
	return errs
}

func (r *removing) addChange(action apply.Action, d Decided) {
	r.changes = append(r.changes, apply.Change{
		Step: r.step.Node.Name, Action: action, Kind: r.step.Kind.GVK,
		Key: client.ObjectKeyFromObject(d.Object), Reason: d.Reason,
	})
}
