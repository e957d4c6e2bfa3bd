package engine

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/owner"
	"github.com/kubewait/kubewait/internal/status"
)

// This file has what a workflow needs of a Pass beyond the methods of waitfor.Pass.

// Registration returns the owner's memory. It is nil if the pass cannot be used, as for a
// stale owner. Call no other method then.
func (p *Pass) Registration() *owner.Registration {
	if !p.usable {
		return nil
	}
	return p.registration
}

// Paused reports whether WithPause holds the owner. Until then checks nothing.
func (p *Pass) Paused() bool { return p.paused }

// State returns the named condition as Commit would leave it. Its Reason is empty
// if there is none. It also reads conditions that are no wait's.
func (p *Pass) State(name string) decide.State {
	c := p.draft.Condition(context.Background(), name)
	return p.unpaused(decide.Parse(c, p.draft.Generation()), p.waiter.now())
}

// Stored returns the named condition as the owner stores it, which is as at Begin until the pass writes. Unlike
// State it leaves out what is only remembered, except under StoreMemory.
func (p *Pass) Stored(name string) decide.State {
	c := p.draft.Stored(context.Background(), name)
	return p.unpaused(decide.Parse(c, p.draft.Generation()), p.waiter.now())
}

// IsSaved reports whether the last Commit has saved the pass's decisions, or had no need to.
func (p *Pass) IsSaved() bool { return p.isSaved.Load() }

// StepSubject returns a valid subject in the form for a Wait step. With verdictOnly, its
// objects are read as by Wait.VerdictOnly until they are met, if their condition is built in.
func (*Pass) StepSubject(subject Subject, verdictOnly bool) Subject {
	return Subject{&stepSubject{subject.checker, verdictOnly}}
}

// stepSubject is the subject of a Wait step. It has trackers whether or not verdictOnly is
// set, since what is known of the reads is kept under their names.
type stepSubject struct {
	checker
	verdictOnly bool
}

func (s *stepSubject) check(ctx context.Context, in checkInput) (decide.Finding, error) {
	in.step = s
	return s.checker.check(ctx, in)
}

// Block sets the named condition to False with the reason and text. A wait of that
// name starts afresh later, but keeps its release and, with Once, its being met.
func (p *Pass) Block(name, reason, text string) {
	ctx, now := context.Background(), p.waiter.now()
	prior := p.unpaused(p.draft.Wait(ctx, name).State, now)
	blocked := prior.Blocked(reason, text, p.draft.Generation())
	p.draft.PutWait(ctx, name, status.Decided{State: &blocked}, now)
}

// RemoveWait removes the state of the named wait. Unlike Remove, under StoreAnnotation it keeps a condition of the
// author's that has the same name.
func (p *Pass) RemoveWait(name string) { p.draft.RemoveWait(name) }

// Pause stops the clocks of the named waits, which go on when the pause ends. Call
// it, in place of Until, if the owner is paused. A name with no condition, or with
// one that no wait wrote, such as a blocked step's, is left as it is.
func (p *Pass) Pause(names ...string) {
	for _, name := range names {
		p.pause(context.Background(), name, false)
	}
}

// PatchOwner calls patch with the newest resourceVersion of the owner that the pass
// knows, while no status write is under way. patch returns the API server's reply,
// or nil if it wrote nothing. Commit gives the caller's owner the new version.
func (p *Pass) PatchOwner(ctx context.Context, patch func(context.Context, string) (client.Object, error)) error {
	return p.draft.PatchOwner(ctx, patch)
}

// SaveStatusNow writes a change to the owner's status without waiting for Commit. See [status.Draft.SaveFields].
func (p *Pass) SaveStatusNow(ctx context.Context, change func(client.Object)) (status.SavedFields, error) {
	return p.draft.SaveFields(ctx, change)
}

// Version is the newest resourceVersion of the owner that the pass knows.
func (p *Pass) Version() string { return p.draft.Version() }

// Outdate forces a check of a met wait in this pass, even if it is remembered or throttled. It does not affect a
// wait with Once.
func (p *Pass) Outdate(name string) { p.draft.Outdate(name) }

// ExpectStatusFields says that SaveStatusFields will be called. The write before a Poll blocks then stores no
// wait as done.
func (p *Pass) ExpectStatusFields() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.extras.AwaitsCallerFields = true
}

// SaveStatusFields makes Commit's one write also carry the status fields, besides
// the conditions, that the caller's owner then has.
func (p *Pass) SaveStatusFields() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.extras.CallerFields = true
}

// Scope names the workflow, so that its steps are remembered apart from those of another
// workflow of the same waiter. Call it before any method but Registration.
func (p *Pass) Scope(name string) {
	p.scope = name
	p.draft.SetScope(name)
}

// Summary says which of the pass's own conditions speak for the whole workflow, the main
// one first. If the API server refuses the status as invalid, they are still saved: all of
// them if that is valid, else the first. The refusal is an error of Commit, unless under
// StoreAnnotation it was only about the others.
func (p *Pass) Summary(types ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.extras.Summary = types
}

// KeepInMemory has this pass's decision on the name remembered instead of stored. It does
// nothing if the wait is unmet, or has state that must outlast a restart.
func (p *Pass) KeepInMemory(name string) { p.draft.KeepInMemory(name) }

// Rename moves the state of the wait named from to the one named to, in one write. If that already has a state,
// the old one is only removed. Call it before any other method on either name.
func (p *Pass) Rename(from, to string) {
	ctx := context.Background()
	former := p.draft.Wait(ctx, from).State
	if former.Reason == "" {
		return
	}
	if p.draft.Wait(ctx, to).Reason == "" {
		p.draft.PutWait(ctx, to, status.Decided{State: &former}, p.waiter.now())
	}
	p.draft.RemoveWait(from)
}
