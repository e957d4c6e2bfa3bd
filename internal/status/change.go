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

// Reserve claims a wait's name for this pass. It reports false if another wait of the pass has that name.
func (d *Draft) Reserve(name string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	use := d.nameUses.at(d.waitKeyLocked(name))
	wasFree := !use.isReserved
	use.isReserved = true
	return wasFree
}

// Outdate sets [Prior.IsOutdated] for this pass.
func (d *Draft) Outdate(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.nameUses.at(d.waitKeyLocked(name)).isOutdated = true
}

// Decided is a wait's new state, and what goes with it.
type Decided struct {
	State *decide.State
	Note  Note
	// Rules and Verdict are nil unless the wait has been run.
	Rules   *decide.Rules
	Verdict *condition.Verdict
}

// PutWait records the decision on a wait, and returns its condition.
func (d *Draft) PutWait(ctx context.Context, name string, decided Decided, now time.Time) metav1.Condition {
	d.mu.Lock()
	defer d.mu.Unlock()
	k := d.waitKeyLocked(name)
	dec := d.lastDecisionLocked(ctx, k)
	if r := decided.Rules; r != nil {
		dec.expireOverwrite(decided.State, cmp.Or(r.KeyHash, strconv.FormatInt(r.Generation, 10)))
	}
	d.setConditionLocked(k, &dec, decided.State.Condition(name), now)
	// A transition that is still to be saved goes on from where the last one that was saved ended.
	decided.Note.Unreported = cmp.Or(dec.note.Unreported, decided.Note.Unreported)
	dec.isWait, dec.note = true, decided.Note
	switch {
	case dec.note.MayBeForeign:
	case decided.State.ClockRuns():
		dec.note.UnmetSince = decided.State.Since
	case decided.State.Reason == decide.Failed:
		dec.note.UnmetSince = dec.condition.LastTransitionTime.Time
	}
	d.memory.setDecision(k, &dec)

	use := d.nameUses.at(k)
	use.isDecided, use.isRemoved = true, false
	if decided.Verdict != nil {
		use.hasVerdict, use.verdict = true, *decided.Verdict
	}
	if decided.Rules != nil && decided.Rules.Timeout == decide.Forever {
		stored := decide.Parse(d.storedLocked(k), d.generation)
		use.ignoreAttempts = decided.Rules.HasSettledPace(&stored)
	}
	if dec.isInStatus {
		if old := d.nameUses.at(d.conditionKeyLocked(name)); !old.isDecided {
			old.isRemoved = true
		}
	}
	return dec.condition
}

// Set records a condition of the caller's own.
func (d *Draft) Set(own metav1.Condition, now time.Time) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	own.Message = text.Clip(own.Message, text.MaxMessage)
	if own.ObservedGeneration == 0 {
		own.ObservedGeneration = d.ownerGeneration
	}
	k := d.conditionKeyLocked(own.Type)
	dec := d.lastDecisionLocked(context.Background(), k)
	wasValid := own.Type != "" && Same(dec.condition, own)
	dec.expireOverwrite(&decide.State{}, strconv.FormatInt(d.generation, 10))
	d.setConditionLocked(k, &dec, own, now)
	if !wasValid {
		if err := Validate(dec.condition); err != nil {
			return fmt.Errorf("cannot set condition %.100q: %w", own.Type, err)
		}
	}
	dec.isWait, dec.note = false, Note{}
	d.memory.setDecision(k, &dec)
	use := d.nameUses.at(k)
	use.isDecided, use.isRemoved = true, false
	return nil
}

// setConditionLocked makes c the decision. Its LastTransitionTime follows the convention of meta.SetStatusCondition.
func (d *Draft) setConditionLocked(k key, dec *decision, c metav1.Condition, now time.Time) {
	switch prior := d.currentConditionLocked(k, dec); {
	case c.Status == prior.Status && !prior.LastTransitionTime.IsZero():
		c.LastTransitionTime = prior.LastTransitionTime
	case c.LastTransitionTime.IsZero():
		c.LastTransitionTime = metav1.NewTime(now.Truncate(time.Second))
	}
	dec.isSaved = dec.isSaved && Same(dec.condition, c)
	dec.condition, dec.isMemoryOnly = c, false
	dec.noteStored(d.storedLocked(k))
	if isAgreed := dec.storedInstead == nil; isAgreed && dec.overwrite != nil && dec.overwrite.written.Type == "" {
		dec.overwrite = nil
	}
}

// Remove records that the wait and the condition of this name are to go.
func (d *Draft) Remove(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.removeLocked(d.waitKeyLocked(name))
	d.removeLocked(d.conditionKeyLocked(name))
}

// RemoveWait is Remove, but spares a condition that only shares the wait's name.
func (d *Draft) RemoveWait(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	k := d.waitKeyLocked(name)
	if d.lastDecisionLocked(context.Background(), k).isInStatus {
		d.removeLocked(d.conditionKeyLocked(name))
	}
	d.removeLocked(k)
}

func (d *Draft) removeLocked(k key) {
	d.memory.deleteDecision(k)
	use := d.nameUses.at(k)
	use.isDecided, use.isRemoved = false, true
}

// KeepInMemory has the pass's decision on the named wait remembered, and not stored. It does nothing if the wait
// has failed, or if a restart would then change what becomes of it.
func (d *Draft) KeepInMemory(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	k := d.waitKeyLocked(name)
	use, _ := d.nameUses.get(k)
	dec, _ := d.memory.decision(k)
	state := decide.Parse(dec.condition, d.generation)
	if !use.isDecided || !dec.isWait || state.Reason == decide.Failed || state.MustOutlastRestart() {
		return
	}
	dec.isMemoryOnly, dec.isSaved, dec.overwrite = true, false, nil
	d.memory.setDecision(k, &dec)
}
