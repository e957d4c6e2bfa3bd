package engine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/kube"
	"github.com/kubewait/kubewait/internal/owner"
)

// Pass gathers the waits and conditions of one reconcile into one status write.
// It is safe for concurrent use, and only [Pass.Commit] changes the owner.
type Pass struct {
	waiter *Waiter
	owner  client.Object
	// versionRead is the owner's resourceVersion at Begin.
	versionRead string
	// record is nil if the owner or the waiter is not valid.
	record *owner.Record
	// usable is false if no wait can run. Then merged says why.
	usable     bool
	conditions conditions
	worker     worker

	mu     sync.Mutex
	merged Outcome
	// wakeAt is the earliest timer of the pass's waits, or zero.
	wakeAt time.Time
}

// Begin is documented in package waitfor.
func (w *Waiter) Begin(owner client.Object) *Pass {
	p := &Pass{waiter: w, owner: owner}
	p.merged = p.open()
	return p
}

// open returns the outcome that the pass starts from.
func (p *Pass) open() Outcome {
	w := p.waiter
	if err := w.unusable(); err != nil {
		return misuse(err)
	}
	if isNil(p.owner) || p.owner.GetName() == "" {
		return misuse(errors.New("waitfor: the owner is nil or has no name: pass the object that Reconcile has read"))
	}
	record, err := w.Owners.RecordOf(p.owner)
	if err != nil {
		return failure(err)
	}
	p.record, p.versionRead = record, p.owner.GetResourceVersion()
	if w.store.IsStale(record, p.owner) {
		if w.watches == nil && w.isRecreated(p.owner) {
			w.Owners.Drop(record)
			return p.open()
		}
		return outdated()
	}
	if err := p.conditions.open(w, record, p.owner); err != nil {
		return misuse(err)
	}
	p.usable = true
	return p.nothingWaitedFor()
}

// nothingWaitedFor is the outcome of no waits, which merging starts from.
func (p *Pass) nothingWaitedFor() Outcome {
	return Outcome{proceed: !p.conditions.paused, met: !p.conditions.paused}
}

// isRecreated tells a stale owner from one that the fake client, which gives out no
// UIDs and counts versions per object, has made again.
func (w *Waiter) isRecreated(owner client.Object) bool {
	current := kube.Blank(owner)
	err := w.Kube.Get(context.Background(), client.ObjectKeyFromObject(owner), current)
	return err == nil && current.GetResourceVersion() == owner.GetResourceVersion()
}

// Until is documented in package waitfor.
func (p *Pass) Until(ctx context.Context, waits ...Wait) Outcome {
	out, active := p.until(ctx, waits)
	for i := range active {
		if active[i].condition.Type != "" {
			out.conditions = append(out.conditions, active[i].condition)
		}
	}
	return out
}

func (p *Pass) until(ctx context.Context, waits []Wait) (Outcome, []activeWait) {
	if !p.usable {
		return p.outcome(), nil
	}
	if err := p.conditions.reserve(waits); err != nil {
		refused := misuse(err)
		p.add(&refused)
		return refused, nil
	}
	active := make([]activeWait, len(waits))
	for i := range waits {
		active[i].Wait = &waits[i]
	}
	switch {
	case p.conditions.paused:
		for i := range active {
			active[i].condition = p.conditions.pause(ctx, active[i].Name, true)
		}
	case slices.ContainsFunc(waits, func(w Wait) bool { return w.Mode.kind == decide.Poll }):
		p.poll(ctx, active)
	default:
		for i := range active {
			p.start(ctx, &active[i])
		}
	}

	out := p.nothingWaitedFor()
	var wakeAt time.Time
	var recheck time.Duration
	for i := range active {
		out.merge(&active[i].outcome)
		wakeAt, recheck = decide.Earlier(wakeAt, active[i].wakeAt), decide.Sooner(recheck, active[i].recheck)
	}
	// An event consumes the queue's timer, and callers drop results.
	if !wakeAt.IsZero() {
		p.waiter.Queue.WakeAt(p.record.Key(), wakeAt)
		p.mu.Lock()
		p.wakeAt = decide.Earlier(p.wakeAt, wakeAt)
		p.mu.Unlock()
	}
	if recheck > 0 {
		p.waiter.Queue.Wake(p.record.Key(), recheck)
	}
	p.add(&out)
	return out, active
}

// Set is documented in package waitfor.
func (p *Pass) Set(c metav1.Condition) {
	if !p.usable {
		return
	}
	if err := p.conditions.set(c); err != nil {
		p.add(new(misuse(err)))
	}
}

// Remove is documented in package waitfor.
func (p *Pass) Remove(name string) {
	if p.usable {
		p.conditions.remove(name)
	}
}

// Observe is documented in package waitfor.
func (p *Pass) Observe() {
	p.conditions.mu.Lock()
	defer p.conditions.mu.Unlock()
	p.conditions.observe = true
}

// Condition is documented in package waitfor.
func (p *Pass) Condition(name string) (metav1.Condition, bool) {
	if !p.usable {
		return metav1.Condition{}, false
	}
	p.conditions.mu.Lock()
	defer p.conditions.mu.Unlock()
	c := p.conditions.current(name)
	return c, c.Type != ""
}

// Fail is documented in package waitfor.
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

func (p *Pass) outcome() Outcome {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.merged.snapshot()
}

// Reader is documented in package waitfor.
func (p *Pass) Reader() client.Reader {
	if !p.usable {
		return refusal{}
	}
	return p.reader()
}

func (p *Pass) reader() kube.Reader {
	return kube.Reader{Client: p.waiter.Kube, Watches: p.waiter.watches, Subscriber: &p.record.Subscriber}
}

// refusal is the reader of a pass that cannot be used.
type refusal struct{}

var errUnusablePass = errors.New("waitfor: this pass cannot read: return the result of its Commit, which says why")

// Get implements client.Reader.
func (refusal) Get(context.Context, client.ObjectKey, client.Object, ...client.GetOption) error {
	return errUnusablePass
}

// List implements client.Reader.
func (refusal) List(context.Context, client.ObjectList, ...client.ListOption) error {
	return errUnusablePass
}
