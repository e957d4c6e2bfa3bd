package policy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/marks"
	"github.com/kubewait/kubewait/dependent/internal/panics"
	"github.com/kubewait/kubewait/dependent/internal/record"
	"github.com/kubewait/kubewait/dependent/internal/write"
)

// BeforeChange is a step's BeforeEachChange. The zero value lets every change go.
type BeforeChange struct {
	Ask   func(ctx context.Context, next client.ObjectKey) (condition.Verdict, error)
	Retry time.Duration
}

// oneAtATime changes an object that is ready only while all the others are. The step's first round holds all such
// changes, and changeOneByOne then lets them go one by one.
type oneAtATime struct {
	step         *apply.Step
	beforeChange BeforeChange
	// next is the object that may change though it is ready, or nil.
	next *apply.DesiredObject
}

// ChangeBody implements apply.Policy. It keeps the mark of a change that the object's controller has not reacted to.
func (p *oneAtATime) ChangeBody(w *apply.Write) error {
	if w.Live != nil {
		marks.Annotate(w.Body, p.step.Names.Changed, w.Live.GetAnnotations()[p.step.Names.Changed])
	}
	return nil
}

// HoldWrite implements apply.Policy. It holds the change of a ready object until that is next.
func (p *oneAtATime) HoldWrite(ctx context.Context, w *apply.Write) (*apply.Outcome, error) {
	if w.Live == nil {
		return nil, nil
	}
	if w.DesiredObject != p.next {
		if verdict, err := p.step.Judge.Judge(ctx, w.Live); err != nil || verdict.State == condition.Met {
			return &apply.Outcome{Verdict: apply.Pending("it is yet to be changed"), IsQueued: err == nil}, err
		}
	}
	AfterReaction{p.step.Settings, p.step.Names}.markChange(w.Body, w.Live)
	return nil, nil
}

// changeOneByOne changes the ready objects in order, as long as no object is down.
func (p *oneAtATime) changeOneByOne(ctx context.Context, batch *apply.Batch) (apply.Effects, error) {
	if !p.mayGoOn(batch) {
		return apply.Effects{}, nil
	}
	if p.step.View.IsWatched() { // The cache may not show yet that an object is down.
		if err := p.step.View.Reload(ctx); err != nil {
			return apply.Effects{}, err
		}
		batch.ApplyAll(ctx)
		if !p.mayGoOn(batch) {
			return apply.Effects{}, nil
		}
	}
	for i := range batch.Objects {
		o := &batch.Objects[i]
		if !o.Outcome.IsQueued {
			continue
		}
		if verdict, err := p.askBeforeChange(ctx, o.Key); err != nil || verdict.State != condition.Met {
			return p.holdForAuthor(o, verdict, err)
		}
		p.next = o.DesiredObject
		batch.Apply(ctx, o)
		if isDown(*o) {
			break
		}
	}
	return apply.Effects{}, nil
}

func isDown(o apply.Object) bool {
	return o.Err != nil || !o.Outcome.IsQueued && o.Outcome.Verdict.State != condition.Met
}

// mayGoOn reports whether an object is queued, and none is down. If one that has left the
// step is still terminating, it makes that the verdict of the next.
func (p *oneAtATime) mayGoOn(batch *apply.Batch) bool {
	s, next := p.step, slices.IndexFunc(batch.Objects, func(o apply.Object) bool { return o.Outcome.IsQueued })
	if next < 0 || slices.ContainsFunc(batch.Objects, isDown) {
		return false
	}
	for _, obj := range s.All() {
		key := client.ObjectKeyFromObject(obj)
		if obj.GetDeletionTimestamp() != nil && !s.Memory.Wants(key) && s.JudgeDeletion(obj).State != condition.Met {
			batch.Objects[next].Outcome.Verdict = apply.Pending(s.Kind.Describe(key) + " is being deleted")
			return false
		}
	}
	return true
}

// askBeforeChange calls the function of BeforeEachChange, but never for an owner from a stale cache.
func (p *oneAtATime) askBeforeChange(
	ctx context.Context, next client.ObjectKey,
) (verdict condition.Verdict, err error) {
	defer panics.Recover(ctx, &err)
	if p.beforeChange.Ask == nil {
		return apply.Met(""), nil
	}
	if err := p.step.Confirmer.Confirm(ctx); err != nil {
		return condition.Verdict{}, err
	}
	return p.beforeChange.Ask(ctx, next)
}

// holdForAuthor gives an object the answer of BeforeEachChange. No event follows what that function
// looks at, so it sets a timer.
func (p *oneAtATime) holdForAuthor(o *apply.Object, verdict condition.Verdict, err error) (apply.Effects, error) {
	isNext := p.step.Kind.Describe(o.Key) + " is next"
	if verdict.State == condition.Met { // An error outweighs it.
		verdict = apply.Pending("")
	}
	o.Outcome.Verdict = apply.Prefixed(isNext, verdict)
	if err != nil {
		return apply.Effects{}, fmt.Errorf("%s: %w", isNext, err)
	}
	return apply.Effects{WakeAt: p.step.After(p.beforeChange.Retry)}, nil
}

// clearReactions takes the mark of a change off each object whose controller has reacted, since a later
// status may be the same as the old one again.
func (p *oneAtATime) clearReactions(ctx context.Context, batch *apply.Batch) error {
	s, reaction := p.step, AfterReaction{p.step.Settings, p.step.Names}
	for i := range batch.Objects {
		live := batch.Objects[i].Outcome.Applied.Object()
		if live == nil || live.GetAnnotations()[s.Names.Changed] == "" || !reaction.hasReacted(live) {
			continue
		}
		// An object that has changed meanwhile has the owner woken.
		_, err := s.Writer.Patch(ctx, live, write.Metadata{Annotations: map[string]*string{s.Names.Changed: nil}})
		if err != nil && !errors.Is(err, write.ErrChanged) {
			return err
		}
	}
	return nil
}

// AreAllReady reports whether every object that the step declares is ready, by the API server's word. Only then
// may one that has left it go. A step that is released, or met Once, proceeds even while one is down.
func AreAllReady(ctx context.Context, s *apply.Step, jobEnds record.JobEnds) (bool, error) {
	objects := s.Memory.Objects()
	if objects == nil {
		return true, nil
	}
	isUnready := func(e apply.DesiredObject) bool {
		live := s.View.Get(e.Key)
		if live == nil || live.GetDeletionTimestamp() != nil {
			end, hasEnded := jobEnds[e.Key.String()]
			return e.JobHashes == nil || !hasEnded || !isEndOf(s, end, &e)
		}
		verdict, err := s.Judge.Judge(ctx, live)
		return err != nil || verdict.State != condition.Met
	}
	if slices.ContainsFunc(objects, isUnready) {
		return false, nil
	}
	err := s.View.Reload(ctx)
	return err == nil && !slices.ContainsFunc(objects, isUnready), err
}
