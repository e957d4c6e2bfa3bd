package waitfor

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/status"
	"github.com/kubewait/kubewait/internal/text"
	"github.com/kubewait/kubewait/internal/watch"
)

// Pass gathers the waits and conditions of one reconcile into one status write.
// It is safe for concurrent use, and only [Pass.Commit] changes the owner.
type Pass struct {
	waiter     *Waiter
	owner      client.Object
	generation int64
	// memory is nil if the pass cannot be used. Then merged says why.
	memory *memory

	mu     sync.Mutex
	stored status.Index
	// recovered is set once stored has been compared with the persisted owner.
	recovered bool
	// reply is the owner as this pass last wrote or recovered it.
	reply   client.Object
	sheet   sheet
	merged  Outcome
	observe bool
	// blocking counts the pass's blocked goroutines, which share one worker.
	blocking int
}

// Begin starts a pass over owner, as the reconcile has just read it. End it with
// [Pass.Commit], also when you return early.
func (w *Waiter) Begin(owner client.Object) *Pass {
	p := &Pass{waiter: w, owner: owner, merged: allClear()}
	if err := w.unusable(); err != nil {
		p.merged = misuse(err)
		return p
	}
	if isNil(owner) || owner.GetName() == "" {
		p.merged = misuse(errors.New("waitfor: the owner is nil or has no name: pass the object that Reconcile has read"))
		return p
	}
	if w.store != StoreMemory {
		conditions, err := status.Conditions(owner)
		if err != nil {
			p.merged = misuse(err)
			return p
		}
		p.stored = status.NewIndex(conditions)
	}
	p.generation = owner.GetGeneration()
	p.memory, p.merged = w.admit(owner)
	return p
}

// admit returns the owner's memory, or the outcome that stands in for the pass.
func (w *Waiter) admit(owner client.Object) (*memory, Outcome) {
	m, err := w.owners.memoryOf(owner)
	if err != nil {
		return nil, failure(err)
	}
	stale, renewed := m.begin(owner)
	switch hub := w.hub.Load(); {
	case stale && hub == nil && w.recreated(owner):
		w.owners.drop(m)
		return w.admit(owner)
	case stale:
		w.Notify(m.subscriber.Key, shortRequeue)
		return nil, outdated()
	case renewed && hub != nil:
		// The new spec may name other subjects. Those still wanted are about to be read.
		hub.Disarm(&m.subscriber)
	}
	return m, allClear()
}

// recreated tells a stale owner from one that the fake client, which gives out no
// UIDs and counts versions per object, has made again.
func (w *Waiter) recreated(owner client.Object) bool {
	current := watch.Blank(owner)
	err := w.live.Get(context.Background(), client.ObjectKeyFromObject(owner), current)
	return err == nil && current.GetResourceVersion() == owner.GetResourceVersion()
}

// Until runs the waits, and returns their outcome alone. A name may be waited on
// once per pass. Nothing is written, except before a [Poll] blocks.
//
// With no waits it proceeds if the pass can be used: the waiter is running, and
// the owner is not older than the waiter's last write.
func (p *Pass) Until(ctx context.Context, waits ...Wait) Outcome {
	var out Outcome
	p.run(ctx, waits, &out)
	return out
}

// Set adds a condition of your own to the pass's write. A zero ObservedGeneration
// becomes the owner's generation, LastTransitionTime moves only with Status, and a
// message that is too long is cut. Setting a wait's name ends that wait.
func (p *Pass) Set(c metav1.Condition) {
	if p.memory == nil {
		return
	}
	c.Message = text.Clip(c.Message, text.MaxMessage)
	if c.ObservedGeneration == 0 {
		c.ObservedGeneration = p.generation
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	prior, _ := p.prior(c.Type)
	stampTransition(&c, &prior, time.Now())
	if !status.Same(prior, c) || c.Type == "" {
		if err := status.Validate(c); err != nil {
			p.merged.merge(new(misuse(fmt.Errorf("cannot set condition %.100q: %w", c.Type, err))))
			return
		}
	}
	var n note
	if p.waiter.store == StoreMemory {
		n.unsaved = &unsaved{decided: c}
	}
	p.memory.setNote(c.Type, n)
	p.sheet.line(c.Type).set(status.Change{Condition: c})
}

// Remove adds the removal of a condition to the pass's write. Call it for a wait
// that no longer applies, or its condition stays as it was and counts as stuck.
func (p *Pass) Remove(name string) {
	if p.memory == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.memory.setNote(name, note{})
	p.sheet.line(name).set(status.Change{Condition: metav1.Condition{Type: name}, Remove: true})
}

// Observe makes Commit set the owner's status.observedGeneration too, if it has
// that field. Call it when the pass's conditions speak for the whole owner.
func (p *Pass) Observe() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.observe = true
}

// Condition returns the named condition as Commit would leave it.
func (p *Pass) Condition(name string) (metav1.Condition, bool) {
	if p.memory == nil {
		return metav1.Condition{}, false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if l := p.sheet.find(name); l != nil && l.decided {
		return l.Condition, !l.Remove
	}
	c, _ := p.prior(name)
	return c, c.Type != ""
}

// Fail adds an error of your own to the outcome of Commit, which then does not
// proceed. A conflict becomes a short requeue with no error. Nil is ignored.
func (p *Pass) Fail(err error) {
	switch {
	case apierrors.IsConflict(err):
		p.add(new(outdated()))
	case err != nil:
		p.add(new(failure(err)))
	}
}

func (p *Pass) add(out *Outcome) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.merged.merge(out)
}

// Reader reads from the cache as [Await] does: the next change to anything that it
// has been asked for wakes the owner. Use it in a [Probe] that needs several
// objects. It does not confirm that an object is missing.
func (p *Pass) Reader() client.Reader {
	if p.memory == nil {
		return refusal{}
	}
	return p.reader(Await())
}

func (p *Pass) reader(mode Mode) reader {
	r := reader{live: &p.waiter.live}
	if !mode.paced() {
		r.hub, r.subscriber = p.waiter.hub.Load(), &p.memory.subscriber
	}
	return r
}
