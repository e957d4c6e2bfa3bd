// Package policy has the rules that some steps add to how their objects are applied. Each is an [apply.Policy],
// with a hook that changes the body and one that holds a write:
//
//	jobs.go        A Job that has ended does not run again.
//	oneatatime.go  Ready objects change one by one.
//	restart.go     Pods restart when an input changes.
//	copiedmarks.go Pods keep the marks that were copied to them from their owner.
//	replace.go     An object is replaced to change an immutable field.
package policy

import (
	"cmp"
	"context"

	"github.com/kubewait/kubewait/dependent/internal/apply"
	"github.com/kubewait/kubewait/dependent/internal/kinds"
	"github.com/kubewait/kubewait/dependent/internal/record"
)

// Facts are what the policies need to know of the owner.
type Facts struct {
	JobEnds      record.JobEnds
	Replacements record.Replacements
	// AreReplacementsStored is false while the owner's status lacks some of the Replacements.
	AreReplacementsStored bool
	// IsOwnerMarked is set if the owner is the object of another workflow.
	IsOwnerMarked bool
}

// Apply takes a step's objects to their desired state, as far as its policies allow, and judges them.
func Apply(ctx context.Context, s *apply.Step, desired *apply.Desired, facts Facts, ask BeforeChange) apply.Result {
	replacement := &replace{step: s, replacements: facts.Replacements, areStored: facts.AreReplacementsStored}
	if !s.OneAtATime {
		return applyAtOnce(ctx, s, desired, policiesOf(s, desired, facts, nil, replacement))
	}
	sequence := &oneAtATime{step: s, beforeChange: ask}
	batch := apply.NewBatch(s, desired, policiesOf(s, desired, facts, sequence, replacement))
	batch.ApplyAll(ctx)
	effects, err := sequence.changeOneByOne(ctx, &batch)
	result := batch.Finish(cmp.Or(err, sequence.clearReactions(ctx, &batch)))
	result.Effects.Add(effects)
	return result
}

// PlanApply is Apply for a plan. It holds no write for what a later pass would have done: changing the next
// object of OneAtATime, or storing what it leaves to its successor.
func PlanApply(ctx context.Context, s *apply.Step, desired *apply.Desired, facts Facts, _ BeforeChange) apply.Result {
	replacement := &replace{step: s, replacements: facts.Replacements, needsNoStoring: true}
	sequence := withoutHolds{&oneAtATime{step: s}}
	return applyAtOnce(ctx, s, desired, policiesOf(s, desired, facts, sequence, replacement))
}

func applyAtOnce(ctx context.Context, s *apply.Step, desired *apply.Desired, policies []apply.Policy) apply.Result {
	batch := apply.NewBatch(s, desired, policies)
	batch.ApplyAll(ctx)
	return batch.Finish(nil)
}

// policiesOf lists the step's policies in the order in which they are asked. Two are every step's: an object keeps the
// mark of a RestartOn that has been dropped, and a change that cannot be made needs a verdict with or without Replace.
func policiesOf(s *apply.Step, desired *apply.Desired, facts Facts, sequence, replacement apply.Policy) []apply.Policy {
	const most = 4
	policies := make([]apply.Policy, 0, most)
	if s.Kind.Is(kinds.Job) {
		policies = append(policies, &jobs{step: s, ends: facts.JobEnds})
	}
	if s.OneAtATime {
		policies = append(policies, sequence)
	}
	if facts.IsOwnerMarked && kinds.RollsPods(s.Kind) {
		policies = append(policies, copiedMarks{})
	}
	policies = append(policies, &restart{step: s, inputs: desired.RestartOn, replacements: facts.Replacements})
	return append(policies, replacement) // It is last, as it holds every change to immutable fields.
}

// withoutHolds is a policy with only its first hook.
type withoutHolds struct{ apply.Policy }

// HoldWrite implements apply.Policy.
func (withoutHolds) HoldWrite(context.Context, *apply.Write) (*apply.Outcome, error) { return nil, nil }
