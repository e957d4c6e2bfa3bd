package waitfor

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/status"
	"github.com/kubewait/kubewait/reschedule"
)

// run is one wait in one call of Until.
type run struct {
	Wait
	state      state
	condition  metav1.Condition
	remembered *remembered
	outcome    Outcome
	standIn    time.Duration
}

// run is Until. It fills in out, unless that is nil.
func (p *Pass) run(ctx context.Context, waits []Wait, out *Outcome) {
	if refused := p.claim(waits); refused != nil {
		if out != nil {
			*out = *refused
		}
		return
	}
	var single [1]run // Most calls have one wait, which need not be on the heap.
	runs := single[:min(len(waits), 1)]
	if len(waits) > 1 {
		runs = make([]run, len(waits))
	}
	for i := range waits {
		runs[i].Wait = waits[i]
	}

	merged := allClear()
	if slices.ContainsFunc(waits, func(w Wait) bool { return w.Mode.kind == polling }) {
		p.poll(ctx, runs)
	} else {
		p.startAll(ctx, runs)
	}
	var timer time.Duration
	for i := range runs {
		merged.merge(&runs[i].outcome)
		timer = sooner(timer, runs[i].standIn)
	}
	// An event consumes the queue's timer, and callers drop results. Delays are
	// reported without the rounding of stored times, which the timer adds back.
	if timer = sooner(timer, merged.requeue); timer > 0 {
		p.waiter.Notify(p.memory.subscriber.Key, max(timer, timer+resolution))
	}
	p.add(&merged)
	if out != nil {
		*out = merged
		for i := range runs {
			if runs[i].condition.Type != "" {
				out.conditions = append(out.conditions, runs[i].condition)
			}
		}
	}
}

// claim reserves the waits' names, or returns why none of them may run.
func (p *Pass) claim(waits []Wait) *Outcome {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.memory == nil {
		return new(p.merged.snapshot())
	}
	for i := range waits {
		err := waits[i].Validate()
		if err == nil {
			l := p.sheet.line(waits[i].Name)
			if l.claimed {
				err = fmt.Errorf("wait %q is repeated in this pass: give each wait a name of its own, or join their subjects with waitfor.All", l.Type)
			}
			l.claimed = true
		}
		if err != nil {
			refused := misuse(err)
			p.merged.merge(&refused)
			return &refused
		}
	}
	return nil
}

// startAll resumes each wait and gives it its first step.
func (p *Pass) startAll(ctx context.Context, runs []run) {
	for i := range runs {
		r, now := &runs[i], time.Now()
		p.mu.Lock()
		p.recoverStored(ctx, r.Name)
		prior, n := p.prior(r.Name)
		p.mu.Unlock()
		r.condition, r.state = prior, r.resume(&prior, p.generation, now)
		if m := n.remembered; m != nil && m.key == r.Key && (r.Key != "" || n.generation == p.generation) {
			r.remembered = m
		}
		p.step(ctx, r, now)
	}
}

// prior returns the condition to go on from: the stored one, unless a decision
// has not reached it yet. It is called with mu held.
func (p *Pass) prior(name string) (metav1.Condition, note) {
	stored, n := p.stored.Find(name), p.memory.noteOf(name)
	if n.unsaved == nil {
		return stored, n
	}
	// A schema that prunes the other fields must not restart the clock with each write.
	if status.Same(stored, n.unsaved.over) || stored.Message == n.unsaved.decided.Message && stored.Message != "" {
		return n.unsaved.decided, n
	}
	have, _ := reschedule.ProgressOf(stored)
	want, _ := reschedule.ProgressOf(n.unsaved.decided)
	if have.Since.Equal(want.Since) && have.Attempt < want.Attempt {
		return n.unsaved.decided, n
	}
	return stored, n
}

// step checks the subject if that is due, decides, and records the decision.
func (p *Pass) step(ctx context.Context, r *run, now time.Time) {
	seen := observation{began: now, ended: now}
	checked := false
	switch {
	case r.remembered != nil && now.Sub(r.remembered.at) < r.Remember:
		seen.finding = finding{state: condition.Met, message: r.remembered.message}
		r.state = r.decide(&r.state, &seen)
	case r.due(&r.state, now):
		if !p.check(ctx, r, &seen) {
			r.outcome = Outcome{requeue: shortRequeue}
			return
		}
		checked, r.state, r.remembered = true, r.decide(&r.state, &seen), nil
		// A check that finds an ended wait as it was is no attempt.
		if r.Mode.paced() && (inProgress(r.state.reason) || r.state.reason != r.condition.Reason) {
			p.waiter.metrics.Attempted(r.Name)
		}
		if r.Remember > 0 && r.state.reason == ReasonMet {
			r.remembered = &remembered{key: r.Key, message: seen.message, at: seen.ended}
		}
	}
	checked = checked || r.outcome.checked
	r.outcome, r.standIn = r.Wait.outcome(&r.state, &seen)
	r.outcome.checked = checked
	if r.remembered != nil {
		r.outcome.requeue = r.Remember - max(seen.ended.Sub(r.remembered.at), 0)
	}
	p.record(r, seen.ended)
}

// record puts the run's state on the pass's sheet and in the owner's memory.
func (p *Pass) record(r *run, now time.Time) {
	prior := r.condition
	r.condition = r.state.condition(r.Name, p.generation)
	stampTransition(&r.condition, &prior, now)

	n := note{generation: p.generation, inProgress: inProgress(r.state.reason), remembered: r.remembered}
	switch {
	case clockRuns(r.state.reason):
		n.since = r.state.Since
	case r.state.reason == ReasonFailed:
		n.since = r.condition.LastTransitionTime.Time
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.sheet.line(r.Name)
	l.Change, l.decided = status.Change{Condition: r.condition}, true
	stored := p.stored.Find(r.Name)
	if !status.Same(stored, r.condition) {
		n.unsaved = &unsaved{decided: r.condition, over: stored}
	}
	if p.waiter.store == StoreStatus {
		prior = stored // A decision that was never saved was never announced.
	}
	if l.news == nil && !status.Same(prior, r.condition) {
		l.news = &news{before: prior, mode: r.Mode, timeout: r.Timeout}
	}
	p.memory.setNote(r.Name, n)
}
