package status

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubewait/kubewait/condition"
	"github.com/kubewait/kubewait/internal/decide"
	"github.com/kubewait/kubewait/internal/text"
)

// This file has the methods by which a pass decides. None of them writes.

// Reserve reports false if the pass has already reserved the name of this wait.
func (d *Draft) Reserve(name string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	m := d.mentions.at(d.waitKey(name))
	wasFree := !m.isReserved
	m.isReserved = true
	return wasFree
}

// Outdate sets [Prior.IsOutdated] for this pass.
func (d *Draft) Outdate(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.mentions.at(d.waitKey(name)).isOutdated = true
}

// Decided is a wait's new state, and what goes with it.
type Decided struct {
	State *decide.State
	Note  Note
	// Rules and Verdict are nil unless the wait has been run.
	Rules   *decide.Rules
	Verdict *condition.Verdict
}

// PutWait takes in the decision on a wait, and returns its condition.
func (d *Draft) PutWait(ctx context.Context, name string, decided Decided, now time.Time) metav1.Condition {
	d.mu.Lock()
	defer d.mu.Unlock()
	k := d.waitKey(name)
	l := d.last(ctx, k)
	if r := decided.Rules; r != nil {
		l.forgiveOverwrite(decided.State, cmp.Or(r.KeyHash, strconv.FormatInt(r.Generation, 10)))
	}
	d.revise(k, &l, decided.State.Condition(name), now)
	// A transition that is still to be saved goes on from where the last one that was saved ended.
	decided.Note.Unreported = cmp.Or(l.note.Unreported, decided.Note.Unreported)
	l.isWait, l.note = true, decided.Note
	switch {
	case l.note.IsBorrowed:
	case decided.State.ClockRuns():
		l.note.UnmetSince = decided.State.Since
	case decided.State.Reason == decide.Failed:
		l.note.UnmetSince = l.condition.LastTransitionTime.Time
	}
	d.memory.keep(k, &l)

	m := d.mentions.at(k)
	m.isDecided, m.isRemoved = true, false
	if decided.Verdict != nil {
		m.hasVerdict, m.verdict = true, *decided.Verdict
	}
	if decided.Rules != nil && decided.Rules.Timeout == decide.Forever {
		stored := decide.Parse(d.stored(k), d.generation)
		m.ignoreAttempts = decided.Rules.HasSettledPace(&stored)
	}
	if l.isInStatus {
		if old := d.mentions.at(d.conditionKey(name)); !old.isDecided {
			old.isRemoved = true
		}
	}
	return l.condition
}

// Set takes in a condition of the caller's own.
func (d *Draft) Set(own metav1.Condition, now time.Time) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	own.Message = text.Clip(own.Message, text.MaxMessage)
	if own.ObservedGeneration == 0 {
		own.ObservedGeneration = d.ownerGeneration
	}
	k := d.conditionKey(own.Type)
	l := d.last(context.Background(), k)
	wasValid := own.Type != "" && Same(l.condition, own)
	l.forgiveOverwrite(&decide.State{}, strconv.FormatInt(d.generation, 10))
	d.revise(k, &l, own, now)
	if !wasValid {
		if err := Validate(l.condition); err != nil {
			return fmt.Errorf("cannot set condition %.100q: %w", own.Type, err)
		}
	}
	l.isWait, l.note = false, Note{}
	d.memory.keep(k, &l)
	m := d.mentions.at(k)
	m.isDecided, m.isRemoved = true, false
	return nil
}

// revise makes c the decision. Its LastTransitionTime follows the convention of meta.SetStatusCondition.
func (d *Draft) revise(k key, l *decision, c metav1.Condition, now time.Time) {
	switch prior := d.current(k, l); {
	case c.Status == prior.Status && !prior.LastTransitionTime.IsZero():
		c.LastTransitionTime = prior.LastTransitionTime
	case c.LastTransitionTime.IsZero():
		c.LastTransitionTime = metav1.NewTime(now.Truncate(time.Second))
	}
	l.isSaved = l.isSaved && Same(l.condition, c)
	l.condition, l.isKept = c, false
	l.place(d.stored(k))
	if isAgreed := l.over == nil; isAgreed && l.overwrite != nil && l.overwrite.written.Type == "" {
		l.overwrite = nil
	}
}

// Remove takes in that the wait and the condition of this name are to go.
func (d *Draft) Remove(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.remove(d.waitKey(name))
	d.remove(d.conditionKey(name))
}

// RemoveWait is Remove, but spares a condition that only shares the wait's name.
func (d *Draft) RemoveWait(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	k := d.waitKey(name)
	if d.last(context.Background(), k).isInStatus {
		d.remove(d.conditionKey(name))
	}
	d.remove(k)
}

func (d *Draft) remove(k key) {
	d.memory.forget(k)
	m := d.mentions.at(k)
	m.isDecided, m.isRemoved = false, true
}

// KeepInMemory has the pass's decision on the named wait remembered, and not stored, unless
// the wait has not ended well or a restart would then change what becomes of it.
func (d *Draft) KeepInMemory(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	k := d.waitKey(name)
	m, _ := d.mentions.get(k)
	l, _ := d.memory.decisionOn(k)
	state := decide.Parse(l.condition, d.generation)
	if !m.isDecided || !l.isWait || state.Reason == decide.Failed || state.MustOutlastRestart() {
		return
	}
	l.isKept, l.isSaved, l.overwrite = true, false, nil
	d.memory.keep(k, &l)
}
