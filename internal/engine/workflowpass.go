package engine

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/kube"
	"github.com/kubewait/kubewait/internal/owner"
)

// This file has what a workflow needs of a Pass beyond the methods of waitfor.Pass.

// Record returns the owner's memory. It is nil if the pass cannot be used, as for a
// stale owner. Call no other method then.
func (p *Pass) Record() *owner.Record {
	if !p.usable {
		return nil
	}
	return p.record
}

// Watched reads from the cache, and has the owner woken by what it has read.
func (p *Pass) Watched() kube.Reader { return p.reader() }

// Paused reports whether WithPause holds the owner. Until then checks nothing.
func (p *Pass) Paused() bool { return p.conditions.paused }

// State returns the named condition as Commit would leave it. Its Reason is empty
// if there is none. It also reads conditions that are no wait's.
func (p *Pass) State(name string) decide.State {
	c := &p.conditions
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stateOf(c.current(name), p.waiter.now())
}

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
	c, now := &p.conditions, p.waiter.now()
	c.mu.Lock()
	defer c.mu.Unlock()
	prior := c.stateOf(c.current(name), now)
	blocked := prior.Blocked(reason, text, c.generation)
	c.put(name, &blocked, note{}, now)
}

// Pause stops the clocks of the named waits, which go on when the pause ends. Call
// it, in place of Until, if the owner is paused. A name with no condition, or with
// one that no wait wrote, such as a blocked step's, is left as it is.
func (p *Pass) Pause(names ...string) {
	for _, name := range names {
		p.conditions.pause(context.Background(), name, false)
	}
}

// PatchOwner calls patch with the newest resourceVersion of the owner that the pass
// knows, while no status write is under way. patch returns the API server's reply,
// or nil if it wrote nothing. Commit gives the caller's owner the new version.
func (p *Pass) PatchOwner(ctx context.Context, patch func(context.Context, string) (client.Object, error)) error {
	c := &p.conditions
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.draft.PatchOwner(ctx, patch)
}

// SaveStatusFields makes Commit's one write also carry the status fields, besides
// the conditions, that the caller's owner then has.
func (p *Pass) SaveStatusFields() {
	c := &p.conditions
	c.mu.Lock()
	defer c.mu.Unlock()
	c.callerFields = true
}
